"""How often the audit's intervals hold as a job goes on, over the wide panel."""

import warnings

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from benchmarks.common import catalog
from benchmarks.common.folds import gate_without
from benchmarks.common.report import print_table, progress
from skhet import ProactiveLearner, SkhetWarning

PROBLEMS = catalog.TABLE_PROBLEMS | catalog.ENCODED_PROBLEMS
N_SEEDS = 3
MAX_ROWS = 900
N_LABELS = 60
N_AUDITED = 100


def first_and_later(y, random):
    """Split the rows. Half of the classes, rounded down, are rare among the first."""
    rows = random.permutation(len(y))[:MAX_ROWS]
    classes = random.permutation(np.unique(y))
    is_rare = np.isin(y[rows], classes[: len(classes) // 2])
    is_later = random.uniform(size=len(rows)) < np.where(is_rare, 0.7, 0.15)
    return rows[~is_later], rows[is_later]


def check(learner, y):
    """Compare the intervals with the truth about the rows that are held now."""
    results = learner.results()
    y = y[: len(results)]
    by_model = (results["labelled_by"] == "model").to_numpy()
    is_right = (results["label"] == y).to_numpy()[by_model]
    is_marked = results["review"].to_numpy()[by_model]
    estimate, low, high, _ = learner.estimate_accuracy()
    shares = learner.estimate_shares()
    true_shares = (y[:, None] == shares.index.to_numpy()).mean(axis=0)
    holds = (shares["low"] - 1e-9 <= true_shares) & (
        true_shares <= shares["high"] + 1e-9
    )
    return {
        "Accuracy covered": low <= is_right.mean() <= high,
        "Its width": high - low,
        "Its mean error": estimate - is_right.mean(),
        "Shares covered": holds.mean(),
        "Their width": (shares["high"] - shares["low"]).mean(),
        "Rows marked": is_marked.mean(),
        "Errors caught": pd.Series(is_marked[~is_right]).mean(),
        "Others right": pd.Series(is_right[~is_marked]).mean(),
    }


def one_job(classifier, data, seed):
    """Yield each case and its figures."""
    first, later = first_and_later(data.y, np.random.RandomState(seed))
    y = data.y[np.r_[first, later]]
    learner = ProactiveLearner(classifier, random_state=seed)
    learner.fit(_safe_indexing(data.X, first))

    def label_in_rounds():
        for _ in range(2):
            rows, _ = learner.query(n_instances=min(N_LABELS // 2, len(first) // 10))
            learner.label(rows, y[rows])

    def audit():
        rows, _ = learner.audit(min(N_AUDITED, len(learner.pool_indices_) // 3))
        learner.label(rows, y[rows])

    label_in_rounds()
    audit()
    yield "An audit drawn last", check(learner, y)
    label_in_rounds()
    yield "Then as many labels again", check(learner, y)
    learner.add_pool(_safe_indexing(data.X, later))
    audit()
    yield "Then other rows, and a second audit", check(learner, y)


def run(quick):
    records = []
    for name in progress(list(PROBLEMS)[: 1 if quick else None], "data sets"):
        classifier, data = PROBLEMS[name](quick)
        with warnings.catch_warnings(), gate_without(name):
            warnings.simplefilter("ignore", SkhetWarning)
            for seed in range(1 if quick else N_SEEDS):
                job = one_job(classifier, data, seed)
                records += [{"Case": case} | figures for case, figures in job]
    means = (100 * pd.DataFrame(records).groupby("Case", sort=False).mean()).round(1)
    intervals = means.iloc[:, :5]
    print_table(
        f"The audit's 95% intervals in {len(records) // 3} jobs, in %",
        ["Case", *intervals.columns],
        intervals.itertuples(),
        name="query_audit",
    )
    marks = means.iloc[:, 5:]
    print_table(
        "What `results()` marks of the model's rows, in %",
        ["Case", *marks.columns],
        marks.itertuples(),
        name="query_marks",
    )
