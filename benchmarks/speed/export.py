"""The time that `skhet export` takes for a workbook, against the same rows as CSV."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common.datasets import load_texts
from benchmarks.common.report import print_table, seconds

N_ROWS = 20_000
N_LABELS = 300
N_RUNS = 3


def tickets(n_rows, quick):
    """Return real questions with invented columns beside them, and a few labels."""
    data = load_texts("clinc150", quick)
    texts = np.r_[data.X, data.X_test]
    labels = np.r_[data.y, data.y_test]
    random = np.random.RandomState(0)
    # The data has 19,500 texts, so a few come twice.
    chosen = np.resize(random.permutation(len(texts)), n_rows)
    # Few classes make the fit quick, so that the files take a larger share of the time.
    topics = pd.Series([f"team {code % 5}" for code in pd.factorize(labels[chosen])[0]])
    days = pd.to_timedelta(random.randint(365, size=n_rows), "D")
    return pd.DataFrame(
        {
            "ticket": [f"T-{number:06}" for number in range(n_rows)],
            "opened": pd.Timestamp("2024-01-01") + days,
            "channel": random.choice(["mail", "chat", "phone"], n_rows),
            "amount": random.gamma(2, 40, n_rows).round(2),
            "text": texts[chosen],
            "label": topics.where(topics.index < N_LABELS),
        }
    )


def export(path):
    command = [sys.executable, "-m", "skhet.app", "export", path, "--encoder", "none"]
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, path.name)
        subprocess.run([*command, "--out", out], check=True, capture_output=True)


def run(quick):
    table = tickets(400 if quick else N_ROWS, quick)
    times = {".csv": [], ".xlsx": []}
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "tickets.csv"), index=False)
        table.to_excel(Path(folder, "tickets.xlsx"), index=False)
        for _ in range(1 if quick else N_RUNS):
            for suffix, runs in times.items():
                runs.append(seconds(export, Path(folder, f"tickets{suffix}")))
    best = {suffix: min(runs) for suffix, runs in times.items()}
    print_table(
        f"Exporting {len(table):,} rows of {table.shape[1]} columns with "
        f"`--encoder none`, at best in {len(times['.csv'])} runs",
        ["Sheet and result", "Seconds", "Against CSV"],
        [
            [f"`{suffix}`", f"{time:.1f}", f"{time / best['.csv']:.2f}"]
            for suffix, time in best.items()
        ],
        name="export_time",
    )
