"""Finding flipped labels in Banking77's 5-shot split, beside cleanlab."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import normalize

from benchmarks.accuracy.intents import load
from benchmarks.common.encoder import MINILM, encoder
from benchmarks.common.folds import gate_without
from benchmarks.common.protocol import named_classifier
from benchmarks.common.report import print_table, progress, spread
from skhet import ProactiveLearner


def cleanlab_rankings(vectors, codes):
    """Its three scores, on logistic regression's held-out probabilities."""
    from cleanlab.rank import get_label_quality_scores

    # Folds by position within a class, which may have fewer rows than there are folds.
    folds = np.argsort(np.argsort(codes, kind="stable")) % 10
    splits = [
        (np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(10)
    ]
    chances = cross_val_predict(
        LogisticRegression(C=30), vectors, codes, cv=splits, method="predict_proba"
    )
    methods = ["self_confidence", "normalized_margin", "confidence_weighted_entropy"]
    return {
        f"cleanlab, {method}": np.argsort(
            get_label_quality_scores(codes, chances, method=method)
        )
        for method in methods
    }


def one_draw(data, draw, quick):
    random, rows = np.random.RandomState(draw), np.flatnonzero(data.labels[5])
    classes, codes = np.unique(data.y[rows], return_inverse=True)
    flipped = random.permutation(len(rows))[: len(rows) // 10]
    shifts = random.randint(1, len(classes), len(flipped))
    codes[flipped] = (codes[flipped] + shifts) % len(classes)
    learner = ProactiveLearner(named_classifier(classes, MINILM, quick), random_state=0)
    suspects, _ = learner.fit(data.X).label(rows, classes[codes]).suspects(len(flipped))
    rankings = {"`suspects`": np.searchsorted(rows, suspects)}
    if not quick:
        rankings |= cleanlab_rankings(normalize(encoder().encode(data.X[rows])), codes)
    return {
        name: 100 * np.isin(ranking[: len(flipped)], flipped).mean()
        for name, ranking in rankings.items()
    }


def run(quick):
    data = load("banking77", quick)
    with gate_without("banking77"):
        seeds = progress(range(1 if quick else 3), "draws")
        draws = [one_draw(data, seed, quick) for seed in seeds]
    print_table(
        "Share in % of the 38 most suspect labels that are flipped ones",
        ["Method", "Flipped"],
        [[name, spread([draw[name] for draw in draws])] for name in draws[0]],
        name="query_suspects",
    )
