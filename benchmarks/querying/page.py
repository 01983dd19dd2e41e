"""How soon the labelling page has the next row, while the model refits."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pandas as pd

from benchmarks.common.datasets import load_texts
from benchmarks.common.report import print_table

N_ROWS = 10_000
N_ANSWERS = 80
PAUSE_SECONDS = 0.5  # between two answers of one person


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
        time.sleep(PAUSE_SECONDS / n_people)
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


def waits_until_encoded(url, labels):
    """Let one person answer until the model takes up the vectors."""
    times = []
    for wait in waits(url, labels, 1):
        times.append(wait)
        notice = request(url, "notice")
        if not notice["is_busy"]:
            break
    if notice["text"] and "now uses" not in notice["text"]:
        raise RuntimeError(notice["text"])
    return times


def in_milliseconds(times):
    return [f"{1000 * figure:,.0f}" for figure in np.percentile(times, [50, 95, 100])]


def run(quick):
    data = load_texts("banking77", quick)
    X = np.r_[data.X, data.X_test]
    y = np.r_[data.y, data.y_test]
    chosen = np.random.RandomState(0).permutation(len(y))[: 300 if quick else N_ROWS]
    texts = X[chosen].tolist()
    labels = y[chosen].tolist()
    encoder = "none" if quick else "auto"  # a quick run downloads no model
    n_answers = 4 if quick else N_ANSWERS

    starts = []
    latencies = []
    # The second run finds the first one's vectors and answers in the folder.
    runs = {"First": 1} if quick else {"First": 1, "Second": 4}
    with tempfile.TemporaryDirectory() as folder:
        for name, n_people in runs.items():
            start = time.perf_counter()
            with serving(folder, texts, labels, encoder) as url:
                request(url, "row", name="person 0")
                first_row = time.perf_counter() - start
                during = waits_until_encoded(url, labels)
                in_use = time.perf_counter() - start
                after = list(islice(waits(url, labels, n_people), n_people * n_answers))
            starts.append([name, f"{first_row:.0f}", f"{in_use:.0f}"])
            if name == "First":
                latencies.append(["During the encoding", 1, *in_milliseconds(during)])
            latencies.append(["With the vectors", n_people, *in_milliseconds(after)])

    setting = f"{len(texts):,} texts of Banking77, with `--encoder {encoder}`"
    print_table(
        f"Milliseconds from an answer to the next row, on {setting}. Each person "
        "answers every half second",
        ["When", "People", "Median", "95th percentile", "Slowest"],
        latencies,
        name="page_latency",
    )
    print_table(
        f"Seconds from the start of `skhet label`, on {setting}. The models are "
        "already downloaded, and the second run finds the vectors of the first",
        ["Run", "First row", "Vectors in use"],
        starts,
        name="page_encoding",
    )
