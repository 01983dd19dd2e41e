"""skhet's defaults on Table 2's tasks, and with pairs, which the paper did not use."""

import numpy as np

from benchmarks.common.protocol import held_out_accuracy, keep_labels
from benchmarks.common.report import print_table, progress, spread
from benchmarks.papers import _published, _setup
from benchmarks.transfer._tasks import paired_reuters
from skhet import HeteroEmbeddingClassifier

PAIRS = [("FR", "20NEWS"), ("FR", "R8"), ("R8", "FR"), ("R8", "GR")]


def with_source(source, target, seed, quick):
    data = _setup.load(target, quick)
    labels = keep_labels(data.y, _setup.draw_rows(target, quick, seed))
    model = _setup.default_model(source, target, quick, random_state=seed)
    return held_out_accuracy(model, data, labels)


def with_pairs(target, seed):
    source, data = paired_reuters(_setup.REUTERS[target], seed)
    rows = np.random.RandomState(seed + 1000).permutation(len(data.y))
    model = HeteroEmbeddingClassifier(
        source=source, classes=np.unique(data.y), random_state=seed
    )
    labels = keep_labels(data.y, rows[: _setup.N_LABELS[target]])
    return held_out_accuracy(model, data, labels)


def run(quick):
    seeds = range(1 if quick else 5)
    rows = [
        [
            f"{source} → {target}",
            _setup.N_LABELS[target],
            spread([with_source(source, target, seed, quick) for seed in seeds])
            + f" [{_published.TARGET_ACCURACY[source, target][0]}]",
        ]
        for source, target in progress(PAIRS[1:2] if quick else PAIRS, "Pairs")
    ]
    rows += [
        [
            f"EN → {target} with 150 paired documents (more than the paper used)",
            _setup.N_LABELS[target],
            spread([with_pairs(target, seed) for seed in seeds]),
        ]
        for target in ["FR", "GR"][: 1 if quick else None]
    ]
    print_table(
        "Target accuracy in % [the published WWf:NN]",
        ["Pair", "Labels", "skhet's defaults"],
        rows,
        name="paper_defaults",
    )
