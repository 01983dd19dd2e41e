"""How soon the labelling page has the next row, while the model refits."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pandas as pd

from benchmarks.common.datasets import load_texts
from benchmarks.common.report import print_table, seconds
from skhet import ProactiveLearner

N_ROWS, N_ANSWERS, PAUSE = 10_000, 160, 0.5
N_ENCODED_ROWS = 2_000


def request(url, action, **body):
    """Return the server's reply. With no `body`, the request is a GET."""
    link = urlsplit(url)
    path = f"{link.path}api/{action}"
    with closing(HTTPConnection(link.netloc)) as connection:
        if body:
            headers = {"Content-Type": "application/json"}
            connection.request("POST", path, json.dumps(body), headers)
        else:
            connection.request("GET", path)
        return json.load(connection.getresponse())


def waits(url, labels, n_people):
    """Yield the time from sending each answer to having that person's next row."""
    names = [f"person {i}" for i in range(n_people)]
    rows = {name: request(url, "row", name=name)["row"]["position"] for name in names}
    for name in cycle(names):
        time.sleep(PAUSE / n_people)
        start = time.perf_counter()
        row = rows[name]
        reply = request(url, "label", name=name, row=row, labels=[labels[row]])
        rows[name] = reply["row"]["position"]
        yield time.perf_counter() - start


@contextmanager
def serving(folder, texts, labels, encoder):
    """Run the command on the texts, and yield its link."""
    path = Path(folder, "texts.csv")
    pd.DataFrame({"text": texts}).to_csv(path, index=False)
    options = ["--no-browser", "--classes", ",".join(sorted(set(labels)))]
    options += ["--encoder", encoder]
    command = [sys.executable, "-m", "skhet.app", "label", path, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield next(line for line in server.stdout if "http://" in line).split()[-1]
        finally:
            server.kill()


def measure(texts, labels, n_people, n_answers):
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(folder, texts, labels, "none") as url,
    ):
        return np.fromiter(waits(url, labels, n_people), float, n_answers)


def measure_encoding(folder, texts, labels):
    """Return the figures of one run, in which one person answers until the vectors."""
    start = time.perf_counter()
    with serving(folder, texts, labels, "auto") as url:
        request(url, "row", name="person 0")
        first_row = time.perf_counter() - start
        times = []
        for wait in waits(url, labels, 1):
            times.append(1000 * wait)
            notice = request(url, "notice")
            if not notice["is_busy"]:
                break
        in_use = time.perf_counter() - start
    if "now uses" not in notice["text"]:
        raise RuntimeError(notice["text"])
    latencies = [f"{figure:,.0f}" for figure in np.percentile(times, [50, 95, 100])]
    return [f"{first_row:.0f}", f"{in_use:.0f}", *latencies]


def report_encoding(texts, labels):
    with tempfile.TemporaryDirectory() as folder:
        runs = ["First", "Second"]
        table = [[run, *measure_encoding(folder, texts, labels)] for run in runs]
    latencies = ["Next row: median, ms", "95th percentile", "Slowest"]
    print_table(
        f"The page during the encoding of {len(texts):,} texts",
        ["Run", "First row, s", "Vectors in use, s", *latencies],
        table,
        name="page_encoding",
    )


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
    if not quick:  # it needs the models
        report_encoding(texts[:N_ENCODED_ROWS], labels[:N_ENCODED_ROWS])
