"""Moon and Carbonell's Table 4: accuracy against the shared layer's width, M_C."""

import numpy as np

from benchmarks.common.report import print_table, progress
from benchmarks.papers import _published, _setup
from benchmarks.papers._published import WIDTHS

# The paper's widths all exceed the number of classes. These show where it binds.
NARROW_WIDTHS = [2, 5]


def accuracies(source, width, quick):
    data = _setup.load_lsa("FR", quick)
    scores = []
    for seed in range(1 if quick else 10):
        rows = _setup.draw_rows("FR", quick, seed)
        model = _setup.published_model(
            source, "FR", quick, n_components=width, random_state=seed
        ).fit(data.X[rows], data.y[rows])
        scores.append(_setup.accuracy(model.predict(data.X_test), data.y_test))
    return scores


def run(quick):
    widths, rows = [2, 320] if quick else [*NARROW_WIDTHS, *WIDTHS], []
    with _setup.expected_warnings():
        for source, figures in _published.WIDTH_ACCURACY.items():
            published = {w: f" [{f}]" for w, f in zip(WIDTHS, figures, strict=True)}
            cells = [
                f"{np.mean(accuracies(source, width, quick)):.1f}"
                + published.get(width, "")
                for width in progress(widths, source)
            ]
            rows.append([f"{source} → FR", *cells])
    print_table(
        "Table 4: WWf:NN's accuracy in % by M_C [published]",
        ["Pair", *widths],
        rows,
        name="paper_table4",
    )
