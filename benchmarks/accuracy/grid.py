"""What M_C, the activation and the margin change."""

from itertools import product

from benchmarks.accuracy._tasks import TASKS
from benchmarks.common.protocol import accuracy
from benchmarks.common.report import print_table, progress

LAYERS = [("identity", 320), ("relu", 8), ("relu", 32), ("relu", 320)]
MARGINS = [0.1, 1]
LABELS_A_CLASS = {"digits": 50, "gnad": 5}


def run(quick):
    rows = []
    cases = list(product(LABELS_A_CLASS.items(), MARGINS))[: 1 if quick else None]
    for (name, count), margin in progress(cases, "rows"):
        data = TASKS[name].load(0, quick)
        classifier = TASKS[name].classifier(data, quick).set_params(source=None)
        rows.append([f"{name}, {count} a class", margin])
        for activation, n_units in LAYERS:
            classifier.set_params(
                activation=activation, n_components=n_units, margin=margin
            )
            scores = accuracy(classifier, data, count, range(1 if quick else 3))
            rows[-1].append(f"{scores.mean():.1f}")
    print_table(
        "Test accuracy in % over three draws, by activation and `n_components`",
        ["Task", "`margin`", *(f"{name}, {n_units}" for name, n_units in LAYERS)],
        rows,
        name="grid",
    )
