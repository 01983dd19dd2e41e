"""How soon the labelling page has the next row, while the model refits."""

import json
import subprocess
import sys
import tempfile
import time
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pandas as pd

from benchmarks.common.datasets import load_texts
from benchmarks.common.report import print_table, seconds
from skhet import ProactiveLearner

N_ROWS, N_ANSWERS, PAUSE = 10_000, 160, 0.5


def waits(url, labels, n_people, n_answers):
    """Return the time from sending each answer to having that person's next row."""
    link = urlsplit(url)
    connection = HTTPConnection(link.netloc)

    def call(action, **body):
        headers = {"Content-Type": "application/json"}
        connection.request(
            "POST", f"{link.path}api/{action}", json.dumps(body), headers
        )
        return json.load(connection.getresponse())["row"]["position"]

    names = [f"person {i}" for i in range(n_people)]
    rows, times = {name: call("row", name=name) for name in names}, []
    for name in names * (n_answers // n_people):
        time.sleep(PAUSE / n_people)
        start, row = time.perf_counter(), rows[name]
        rows[name] = call("label", name=name, row=row, labels=[labels[row]])
        times.append(time.perf_counter() - start)
    connection.close()
    return np.array(times)


def measure(texts, labels, n_people, n_answers):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "texts.csv")
        pd.DataFrame({"text": texts}).to_csv(path, index=False)
        options = ["--no-browser", "--classes", ",".join(sorted(set(labels)))]
        command = [sys.executable, "-m", "skhet.app", "label", path, *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                url = next(line for line in server.stdout if "http://" in line)
                return waits(url.split()[-1], labels, n_people, n_answers)
            finally:
                server.kill()


def run(quick):
    data = load_texts("banking77", quick)
    X, y = np.r_[data.X, data.X_test], np.r_[data.y, data.y_test]
    chosen = np.random.RandomState(0).permutation(len(y))[: 300 if quick else N_ROWS]
    texts, labels = X[chosen].tolist(), y[chosen].tolist()
    learner = (
        ProactiveLearner(random_state=0).fit(texts).label(range(100), labels[:100])
    )
    a_round = seconds(lambda: learner.label([100], [labels[100]]).query())
    table = []
    for n_people in [4] if quick else [1, 4]:
        times = 1000 * measure(texts, labels, n_people, 8 if quick else N_ANSWERS)
        figures = [*np.percentile(times, [50, 95, 100]), 1000 * a_round]
        table.append([n_people, *(f"{figure:,.0f}" for figure in figures)])
    print_table(
        f"Milliseconds from an answer to the next row, on {len(texts):,} texts",
        ["People", "Median", "95th percentile", "Slowest", "A refit and a query"],
        table,
        name="page_latency",
    )
