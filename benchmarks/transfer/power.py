"""How often transfer_gain calls a real source informative, and a useless one."""

from functools import partial

import numpy as np

from benchmarks.common.report import print_table, progress
from benchmarks.transfer import sources
from skhet.model_selection import mask_labels
from skhet.model_selection._chance import fit_without_labels
from skhet.model_selection._statistics import permutation_p_value
from skhet.target._reading import read_target

FRENCH = partial(sources.reuters, "fr")
# The task's name, the task, what spoils its source, and how many sources to draw.
CASES = [
    ("French news from 20news", sources.newsgroups, None, 1),
    ("The same, labels shuffled", sources.newsgroups, sources.shuffled, 10),
    ("Reuters French, 150 pairs", FRENCH, None, 10),
    ("The same, labels shuffled", FRENCH, sources.shuffled, 10),
    ("The same, pairs shuffled", partial(FRENCH, mismatched=True), None, 10),
    ("Breast cancer, other units", sources.other_units, None, 10),
    ("The same, labels shuffled", sources.other_units, sources.shuffled, 10),
]


def p_values(classifier, data, n_per_class, draws):
    """transfer_gain's test. Its model sees no label, so one fit serves every draw."""
    target = read_target(data.y, classes=classifier.classes)
    model = fit_without_labels(classifier, "source", data.X, target)
    if model is None:
        return np.ones((len(n_per_class), len(draws)))
    proba = model.predict_proba(data.X)

    def p_value(k, draw):
        rows = read_target(mask_labels(data.y, k, random_state=draw)).labelled
        random_state = np.random.RandomState(draw)
        truth = target.indicators(rows)
        return permutation_p_value(proba[rows], truth, rows, random_state)

    return np.array([[p_value(k, draw) for draw in draws] for k in n_per_class])


def run(quick):
    n_per_class, rows = [2, 5], []
    for name, task, spoil, n_sources in progress(
        CASES[-2:] if quick else CASES, "tasks"
    ):
        found = []
        parts = [range(2)] if quick else np.split(np.arange(100), n_sources)
        for seed, draws in enumerate(parts):
            classifier, data = task(seed, quick)
            classifier.set_params(random_state=seed)
            if spoil:
                classifier.set_params(source=spoil(classifier.source, seed))
            found.append(p_values(classifier, data, n_per_class, draws))
        rows.append([name, *np.sum(np.hstack(found) <= 0.05, axis=1)])
    print_table(
        "Runs of 100 in which the source is `informative`, by labels a class",
        ["Source", *n_per_class],
        rows,
        name="informative",
    )
