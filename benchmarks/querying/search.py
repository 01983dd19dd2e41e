"""Screening abstracts for three reviews, beside logistic regression and ASReview."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from benchmarks.common import datasets
from benchmarks.common.protocol import cache_folder
from benchmarks.common.report import print_table, progress, spread
from skhet import HeteroEmbeddingClassifier, ProactiveLearner

N_EARLY, RECALL = 100, 0.95


def batch_size(n_answers):
    return 10 if n_answers < 2 * N_EARLY else 30


def screen(best_first, y, seeds):
    """Return the rows in the order in which a peer has them read."""
    read = list(seeds)
    while len(read) < N_EARLY + 2 or y[read].sum() < RECALL * y.sum():
        unread = np.setdiff1d(np.arange(len(y)), read)
        order = best_first(read, unread)[: batch_size(len(read) - 2)]
        read += unread[order].tolist()
    return read, None


def logistic_regression(X, y):
    def best_first(read, unread):
        model = LogisticRegression(class_weight="balanced").fit(X[read], y[read] > 0)
        return np.argsort(-model.decision_function(X[unread]))

    return partial(screen, best_first, y)


def asreview(texts, y):
    from asreview import ActiveLearningCycle
    from asreview.models.models import get_ai_config

    cycle = ActiveLearningCycle.from_meta(get_ai_config()["value"])
    X = cycle.transform(pd.DataFrame({"title": "", "abstract": texts}))
    return partial(
        screen,
        lambda read, unread: cycle.fit(X[read], np.sign(y[read])).rank(X[unread]),
        y,
    )


def skhet(texts, y, seeds):
    """Also return how many rows had been read when `should_stop` first said so."""
    # These make the refits cheap, and do not change the ranking.
    classifier = HeteroEmbeddingClassifier(
        evidence=None, tol=0.5, memory=cache_folder().name
    )
    learner = ProactiveLearner(classifier, "search", pos_label=1, random_state=0)
    learner.fit(texts).label(seeds, np.sign(y[seeds]))
    read, stop = list(seeds), None
    while learner.pool_indices_.size and not (
        stop and y[read].sum() >= RECALL * y.sum()
    ):
        indices, _ = learner.query(n_instances=batch_size(len(read) - 2))
        read += indices.tolist()
        if learner.label(indices, np.sign(y[indices])).should_stop():
            stop = stop or len(read)
    return read, stop


def summary(method, y, n_draws):
    results = []
    for draw in progress(range(n_draws), "draws"):
        random = np.random.RandomState(draw)
        read, stop = method([random.choice(np.flatnonzero(y == c)) for c in (1, 0)])
        found = y[read].cumsum()
        is_enough = found >= RECALL * y.sum()
        results.append([found[: N_EARLY + 2][-1] - found[1], is_enough.argmax() + 1])
        results[-1] += [stop, is_enough[stop - 1]] if stop else []
    early, needed, *stops = np.transpose(results)
    cells = [spread(early), spread(needed, 0), "", ""]
    if stops:
        cells[2:] = spread(stops[0], 0), f"{stops[1].sum()} of {n_draws}"
    return cells


def run(quick):
    rows = []
    for name in ["adhd"] if quick else ["adhd", "ppi", "triptans"]:
        frame = datasets.read_frame(f"screening-{name}")
        frame = frame.groupby("label").head(30) if quick else frame
        # A paper that is listed twice is read once, and counts twice, for every method.
        counts = (frame["label"] == "include").groupby(frame["text"], sort=False).sum()
        texts, y = counts.index.tolist(), counts.to_numpy()
        methods = {"skhet": partial(skhet, texts, y)}
        if not quick:
            words = datasets.text_vectorizer().fit_transform(texts)
            methods["Logistic regression"] = logistic_regression(words, y)
            methods["ASReview"] = asreview(texts, y)
        title = f"{name}, {y.sum()} of {len(frame):,}"
        rows += [
            [title, label, *summary(method, y, 1 if quick else 5)]
            for label, method in methods.items()
        ]
    header = [f"Found in {N_EARLY} answers", "Read for 95% recall", "Read at the stop"]
    print_table(
        "Wanted papers found and papers read, over five draws",
        ["Review", "Method", *header, "Stops with 95% recall"],
        rows,
        name="query_search",
    )
