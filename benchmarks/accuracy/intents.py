"""The published few-shot splits of Banking77 and CLINC150."""

import numpy as np
from sklearn.utils import Bunch

from benchmarks.common import datasets
from benchmarks.common.encoder import AUTO, MINILM
from benchmarks.common.protocol import held_out_accuracy, named_classifier
from benchmarks.common.report import print_table, progress

SETS = {"banking77": "Banking77", "clinc150": "CLINC150"}
SHOTS = [0, 5, 10]
# Not measured here. From the READMEs of github.com/jianguoz/Few-Shot-Intent-Detection
# and of FastFit, which draws its own five rows a class.
PUBLISHED = [
    ["CPFT, published", "", 80.86, 87.20, "", 92.34, 94.18],
    ["FastFit, published", "", 82.4, "", "", "", ""],
]


def load(name, quick):
    frame = datasets.read_frame(name)
    outside = frame.loc[frame["split"] == "oos", "text"].to_numpy(dtype=object)
    if quick:
        frame = frame[frame["label"].isin(frame["label"].unique()[:3])]
    train, test = (frame[frame["split"] == split] for split in ("train", "test"))
    y = train["label"].to_numpy(dtype=object)
    return Bunch(
        name=name,
        X=train["text"].to_numpy(dtype=object),
        y=y,
        X_test=test["text"].to_numpy(dtype=object),
        y_test=test["label"].to_numpy(dtype=object),
        labels={k: np.where(train[f"shot{k}"], y, None) if k else None for k in SHOTS},
        outside=outside,
    )


def run(quick):
    rows = []
    for model in progress([MINILM] if quick else [None, MINILM, AUTO], "encoders"):
        rows.append([f"skhet, {model or 'no encoder'}"])
        for name in SETS:
            data = load(name, quick)
            for labels in data.labels.values():
                classifier = named_classifier(data.y, model, quick)
                rows[-1].append(f"{held_out_accuracy(classifier, data, labels):.1f}")
    print_table(
        "Test accuracy in %, by labels a class",
        ["Model", *(f"{title}, {k}" for title in SETS.values() for k in SHOTS)],
        rows + PUBLISHED,
        name="intents",
    )
