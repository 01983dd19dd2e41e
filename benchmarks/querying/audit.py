"""How often the audit's interval holds the true accuracy on the pool."""

import numpy as np
from scipy.stats import binomtest
from sklearn.datasets import load_digits

from benchmarks.common.protocol import cache_folder
from benchmarks.common.report import print_table, progress
from benchmarks.querying._effort import accuracy, answer
from skhet import HeteroEmbeddingClassifier, ProactiveLearner

N_AUDITED = 50


def one_run(X, y, n_labels, draw):
    """The audit is drawn between two rounds, so the model goes on changing."""
    classifier = HeteroEmbeddingClassifier(memory=cache_folder().name)
    learner = ProactiveLearner(classifier, random_state=draw).fit(X)
    pool = answer(learner, y, n_labels // 2).pool_indices_
    audited, _ = learner.audit(N_AUDITED)
    answer(learner.label(audited, y[audited]), y, n_labels)
    estimate, low, high, n = learner.estimate_accuracy()
    truth = accuracy(learner, X[pool], y[pool]) / 100
    exact = binomtest(round(estimate * n), n).proportion_ci()
    return truth, estimate, low <= truth <= high, high - low, exact.high - exact.low


def run(quick):
    X, y = (part[:: 9 if quick else 2] for part in load_digits(return_X_y=True))
    rows = []
    for n_labels in (10, 30):
        draws = progress(range(1 if quick else 200), "runs")
        means = np.mean([one_run(X, y, n_labels, draw) for draw in draws], axis=0)
        rows.append([n_labels, *(f"{100 * mean:.1f}" for mean in means)])
    print_table(
        f"Audits of {N_AUDITED} digits, in %, as the mean of 200 runs",
        ["Labels", "True", "Estimate", "Covered", "Width", "Clopper-Pearson's width"],
        rows,
        name="query_audit",
    )
