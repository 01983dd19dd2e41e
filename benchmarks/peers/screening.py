"""Ranking abstracts from the same labels with skhet and with ASReview, and the time."""

import time

import numpy as np
import pandas as pd

from benchmarks.common import datasets
from benchmarks.common.report import print_table, progress
from skhet import ProactiveLearner

N_WANTED, N_OTHERS, N_READ = 3, 20, 100


def asreview(texts):
    """Return a function from the labels so far to the other rows, best first."""
    from asreview import ActiveLearningCycle
    from asreview.models.models import get_ai_config

    cycle = ActiveLearningCycle.from_meta(get_ai_config()["value"])
    X = cycle.transform(pd.DataFrame({"title": "", "abstract": texts}))

    def rank(known, labels):
        unread = np.setdiff1d(np.arange(len(texts)), known)
        return unread[cycle.fit(X[known], labels).rank(X[unread])]

    return rank


def skhet(texts):
    learner = ProactiveLearner(None, "search", pos_label=1, random_state=0).fit(texts)

    def rank(known, labels):
        return learner.label(known, labels).query(n_instances=N_READ)[0]

    return rank


def one_draw(tool, texts, y, seed):
    """Return the wanted rows among the best, and the time of two rankings."""
    random = np.random.RandomState(seed)
    wanted, others = (random.permutation(np.flatnonzero(y == c)) for c in (1, 0))
    known = np.r_[wanted[:N_WANTED], others[:N_OTHERS]]
    start = time.process_time()
    rank = tool(texts)
    best = rank(known, y[known])[:N_READ]
    first = time.process_time()
    known = np.r_[known, best[:10]]
    rank(known, y[known])
    return y[best].sum(), first - start, time.process_time() - first


def run(quick):
    tools = {"skhet": skhet} if quick else {"ASReview": asreview, "skhet": skhet}
    rows = []
    for name in progress(["adhd"] if quick else ["adhd", "ppi", "triptans"], "reviews"):
        frame = datasets.read_frame(f"screening-{name}").drop_duplicates("text")
        frame = frame.groupby("label").head(30) if quick else frame
        texts, y = frame["text"].tolist(), np.int64(frame["label"] == "include")
        for label, tool in tools.items():
            draws = [one_draw(tool, texts, y, s) for s in range(1 if quick else 5)]
            found, times = np.mean(draws, axis=0)[0], np.median(draws, axis=0)[1:]
            title = f"{name}, {y.sum()} of {len(y):,}"
            rows.append([title, label, f"{found:.1f}", *(f"{t:.3f}" for t in times)])
    print_table(
        f"Wanted papers among the first {N_READ} offered, and the time in seconds",
        ["Review", "Tool", "Found", "First ranking", "Next ranking"],
        rows,
        name="peers_screening",
    )
