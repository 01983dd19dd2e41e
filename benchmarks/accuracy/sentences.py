"""Sentence embeddings as X. Needs sentence-transformers, so quick mode skips it."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.common import datasets
from benchmarks.common.encoder import MULTILINGUAL, encoder
from benchmarks.common.protocol import accuracy, baseline_accuracy
from benchmarks.common.report import print_table, progress, spread
from benchmarks.peers._shared import load_encoded
from skhet import HeteroEmbeddingClassifier


def run(quick):
    if quick:
        print("Skipped: it needs torch and a downloaded model.")
        return
    draws, results = range(10), {}
    for name in progress(["masakhanews-fra", "gnad", "sib200-spa"], "data sets"):
        data = load_encoded(name)
        classifier = HeteroEmbeddingClassifier(
            label_embeddings=encoder(MULTILINGUAL),
            label_terms=datasets.label_terms(),
            feature_embeddings="identity",
            classes=np.unique(data.y),
        )
        baseline = baseline_accuracy(data, 2, draws, LogisticRegression())
        ours = accuracy(classifier, data, 2, draws)
        results[name] = [
            accuracy(classifier, data, 0, [0]),
            baseline,
            ours,
            ours - baseline,
        ]
    results["mean"] = [np.mean(c, axis=0) for c in zip(*results.values(), strict=True)]
    rows = [
        [name, f"{zero_shot[0]:.1f}", *map(spread, columns)]
        for name, (zero_shot, *columns) in results.items()
    ]
    header = ["Data", "No label", "2: LogisticRegression", "2: skhet", "2: gain"]
    print_table("Accuracy % by labels per class", header, rows)
