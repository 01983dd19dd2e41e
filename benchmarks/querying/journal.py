"""The time of one answer, by the length of the journal."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.dummy import DummyClassifier

from benchmarks.common.report import print_table, seconds
from skhet import ProactiveLearner


def milliseconds(n_events, n_rows):
    """The journal's events are answers for as many rows."""
    X, y = np.random.RandomState(0).rand(n_rows, 5), np.arange(n_rows) % 3
    with tempfile.TemporaryDirectory() as folder:
        learner = ProactiveLearner(DummyClassifier(), journal=Path(folder) / "a.db")
        learner.fit(X).label(range(n_events), y[:n_events])
        rows = range(n_events, n_events + 50)
        times = [seconds(learner.label, row, y[row], refit=False) for row in rows]
        return 1000 * np.median(times), 1000 * seconds(learner.fit, X)


def run(quick):
    lengths = [20, 200] if quick else [200, 2_000, 20_000]
    times = [milliseconds(length, lengths[-1] + 50) for length in lengths]
    print_table(
        "Median milliseconds of `label(refit=False)`, and those of resuming",
        ["Events", "An answer", "Against the shortest journal", "`fit`"],
        [
            [f"{length:,}", f"{one:.1f}", f"{one / times[0][0]:.2f}", f"{fit:.0f}"]
            for length, (one, fit) in zip(lengths, times, strict=True)
        ],
        name="query_journal",
    )
