"""A hundred rows of NLU++ banking, chosen by the learner or at random."""

import numpy as np
from sklearn.preprocessing import MultiLabelBinarizer

from benchmarks.common import datasets
from benchmarks.common.encoder import MINILM
from benchmarks.common.folds import gate_without
from benchmarks.common.protocol import named_classifier
from benchmarks.common.report import print_table, spread
from skhet import ProactiveLearner
from skhet.model_selection import query_curve

STRATEGIES = ["random", "coverage"]


def run(quick):
    frame = datasets.read_frame("nlupp-banking")[:: 14 if quick else 1]
    binarizer = MultiLabelBinarizer()
    y, fifth = binarizer.fit_transform(frame["labels"]), frame["fold"].to_numpy() % 5
    splits = [
        (np.flatnonzero(fifth != k), np.flatnonzero(fifth == k)) for k in range(5)
    ]
    learner = ProactiveLearner(
        named_classifier(binarizer.classes_, MINILM, quick),
        budget=20 if quick else 100,
        batch_size=20,
        random_state=0,
    )
    splits = splits[: 1 if quick else 3]
    with gate_without("nlupp-banking"):
        curve = query_curve(
            learner,
            frame["text"].tolist(),
            y,
            strategies=STRATEGIES,
            cv=splits,
            scoring="f1_micro",
        )
    scores = np.transpose([curve[f"split{i}_test_score"] for i in range(len(splits))])
    print_table(
        "Micro-F1 in % on the held-out fifth, by number of labelled rows",
        ["Strategy", *np.unique(curve["n_labels"])],
        [[s, *map(spread, 100 * scores[curve["strategy"] == s])] for s in STRATEGIES],
        name="query_tags",
    )
