"""Queries against random rows, and the promises of an audit, over the wide panel."""

import warnings

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from benchmarks.common import catalog
from benchmarks.common.folds import gate_without
from benchmarks.common.report import print_table, progress
from benchmarks.querying._effort import accuracy, answer
from skhet import ProactiveLearner, SkhetWarning

PANELS = {
    "26 tables": catalog.TABLE_PROBLEMS,
    "19 sets of texts, with all-MiniLM-L6-v2": catalog.ENCODED_PROBLEMS,
}
N_SEEDS = dict(zip(PANELS, [5, 3], strict=True))
MAX_POOL, N_AUDITED = 1_000, 200
ROUNDS, REPORTED, PROMISES = [10, 20, 40, 60], [20, 60], [0.8, 0.9, 0.95]


def one_effort(classifier, data, seed):
    """Label one pool at random and then by queries, and audit the second model."""
    random = np.random.RandomState(seed)
    pool = random.permutation(len(data.y))[: min(MAX_POOL, 4 * len(data.y) // 5)]
    X, y, found = _safe_indexing(data.X, pool), data.y[pool], {}
    learner = ProactiveLearner(classifier, random_state=seed).fit(X)
    first, _ = learner.query(n_instances=ROUNDS[0])
    drawn = random.permutation(learner.pool_indices_)
    for n in REPORTED:
        learner.label(drawn[:n], y[drawn[:n]])
        found[f"random {n}"] = accuracy(learner, data.X_test, data.y_test)
    learner.unlabel(drawn, refit=False).label(first, y[first])
    for n in ROUNDS[1:]:
        answer(learner, y, n)
        if n in REPORTED:
            found[f"coverage {n}"] = accuracy(learner, data.X_test, data.y_test)
    audited, _ = learner.audit(min(N_AUDITED, len(learner.pool_indices_) // 3))
    return found | promises(learner.label(audited, y[audited]), y)


def promises(learner, y):
    found = {}
    for promised in PROMISES:
        results = learner.results(accuracy=promised).assign(truth=y)
        by_model = results[results["labelled_by"] == "model"]
        accepted = by_model[~by_model["review"]]
        found[f"accepted {promised}"] = len(accepted) / len(by_model)
        n_right = (accepted["label"] == accepted["truth"]).sum()
        found[f"kept {promised}"] = n_right >= promised * len(accepted) - 1e-9
    return found


def one_set(panel, name, quick):
    classifier, data = PANELS[panel][name](quick)
    with warnings.catch_warnings(), gate_without(name):
        warnings.simplefilter("ignore", SkhetWarning)
        return [
            {"panel": panel, "set": name.removesuffix("+encoder")}
            | one_effort(classifier, data, seed)
            for seed in range(1 if quick else N_SEEDS[panel])
        ]


def lead_cells(runs):
    means = runs.groupby("set").mean(numeric_only=True)
    for n in REPORTED:
        ours, theirs = means[f"coverage {n}"], means[f"random {n}"]
        leads = ours - theirs
        yield [
            n,
            f"{theirs.mean():.1f}",
            f"{ours.mean():.1f}",
            f"{leads.mean():+.1f}",
            f"{(leads > 0).sum()} of {len(leads)}",
            (leads < -4).sum(),
            f"{leads.min():+.1f} ({leads.idxmin()})",
        ]


def promise_cells(runs, promised):
    accepted, kept = runs[f"accepted {promised}"], runs[f"kept {promised}"]
    return [
        f"{promised:.0%}",
        f"{kept.sum()} of {len(runs)}",
        f"{kept[accepted > 0].sum()} of {(accepted > 0).sum()}",
        f"{100 * accepted.mean():.0f}",
    ]


def run(quick):
    runs = pd.DataFrame(
        effort
        for panel, problems in PANELS.items()
        for name in progress(list(problems)[: 1 if quick else None], panel)
        for effort in one_set(panel, name, quick)
    )
    parts = [*runs.groupby("panel", sort=False), ("All", runs)]
    header = ["Random", "Coverage", "Lead", "Sets ahead", "Over 4 behind", "Worst lead"]
    print_table(
        "Test accuracy in %, by the choice of rows",
        ["Data", "Answers", *header],
        [[title, *cells] for title, own in parts for cells in lead_cells(own)],
        name="query_panel",
    )
    print_table(
        "Runs in which the accepted labels are as accurate as promised",
        ["`accuracy`", "All runs", "Runs that accept any", "Rows accepted, %"],
        [promise_cells(runs, promised) for promised in PROMISES],
        name="query_results",
    )
