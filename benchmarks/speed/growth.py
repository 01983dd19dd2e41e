"""The public calls and `skhet export`, at a usual size and at ten times that.

`querying.page` times the page. Peak memory comes from /proc, so this needs Linux.
"""

import io
import pickle
import re
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from sklearn.base import clone

from benchmarks.common.report import on_one_core, print_table, progress
from skhet import (
    Domain,
    Featurizer,
    HeteroEmbeddingClassifier,
    KernelAlignmentSelector,
    ProactiveLearner,
    RBMFeatureAugmenter,
    SkhetWarning,
    StackedRBM,
    active,
    kernel_alignment,
    model_selection,
    plotting,
)
from skhet.app.__main__ import main
from skhet.inspection import explain

FACTOR = 10
LABELS_PER_CLASS = 5
# Shorter times are mostly noise, so they count as this long in a ratio.
SHORTEST_SECONDS = 0.01


class Size(NamedTuple):
    rows: int
    classes: int
    columns: int
    words: int


USUAL = Size(rows=2000, classes=10, columns=10, words=20)
QUICK = Size(rows=150, classes=3, columns=2, words=5)


def messy_table(size, seed):
    """Return a text, numbers with gaps and categories that all hint at the class."""
    random = np.random.default_rng(seed)
    codes = random.permutation(np.arange(size.rows) % size.classes)
    letters = random.choice(list("abcdefghijklmnopqrstuvwxyz"), (20_000, 6))
    vocabulary = np.array(["".join(word) for word in letters])
    shape = (size.rows, size.words)
    common = random.zipf(1.3, shape) % len(vocabulary)
    topical = 100 + 20 * codes[:, None] + random.integers(20, size=shape)
    words = vocabulary[np.where(random.random(shape) < 0.15, topical, common)]
    columns = {"text": [" ".join(row) for row in words]}
    for number in range(size.columns):
        values = random.normal(size=size.classes)[codes] / 2
        values += random.normal(size=size.rows)
        if number % 2:
            kinds = np.array(["lowest", "low", "high", "highest"])
            columns[f"kind {number}"] = kinds[np.digitize(values, [-1, 0, 1])]
        else:
            is_gap = random.random(size.rows) < 0.05
            columns[f"amount {number}"] = np.where(is_gap, np.nan, values.round(3))
    return pd.DataFrame(columns), np.array([f"class {code}" for code in codes])


class Clock:
    """Calls a function, and keeps its processor time and peak memory by name."""

    def __init__(self):
        self.costs = {}

    def __call__(self, name, function, *args, **kwargs):
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        start = time.process_time()
        result = function(*args, **kwargs)
        seconds = time.process_time() - start
        kilobytes = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        self.costs[name] = (seconds, int(kilobytes[1]) / 1000)
        return result

    def method(self, owner, name, *args, **kwargs):
        title = f"{getattr(owner, '__name__', type(owner).__name__)}.{name}"
        title = title.replace("HeteroEmbeddingClassifier", "classifier")
        title = title.replace("ProactiveLearner", "learner").removeprefix("skhet.")
        return self(f"`{title}`", getattr(owner, name), *args, **kwargs)


def time_classifier(clock, X, y, few, source):
    classifier = HeteroEmbeddingClassifier(random_state=0)
    clock.method(classifier, "fit", X, few)
    clock.method(clone(classifier), "fit_predict", X, few)
    clock("`classifier.fit`, every row labelled", clone(classifier).fit, X, y)
    for name in ["predict", "predict_proba", "decision_function", "transform"]:
        clock.method(classifier, name, X)
    clock.method(classifier, "score_samples", X)
    clock.method(classifier, "score", X, y)
    clock("Saving and loading it", lambda: pickle.loads(pickle.dumps(classifier)))
    clock("`explain`, 10 rows", explain, classifier, X[:10], background=X)
    clock.method(plotting.ExplanationDisplay, "from_estimator", classifier, X)

    helped = clone(classifier).set_params(source=source)
    clock("`classifier.fit` with a source", helped.fit, X, few)
    clock.method(helped, "predict_source", source.X)
    clock.method(plotting.ProjectionDisplay, "from_estimator", helped, X, few)
    clock.method(plotting.LabelSimilarityDisplay, "from_estimator", helped)


def time_features(clock, X, y, few, source):
    featurizer = Featurizer()
    features = clock.method(featurizer, "fit_transform", X)
    clock.method(featurizer, "transform", X)
    clock("`kernel_alignment`", kernel_alignment, features, y)
    for step in [
        KernelAlignmentSelector(),
        StackedRBM(max_iter=5, random_state=0),
        RBMFeatureAugmenter(max_iter=5, random_state=0),
    ]:
        clock.method(step, "fit", features, few)
        clock.method(step, "transform", features)


def time_model_selection(clock, X, y, few, source):
    classifier = HeteroEmbeddingClassifier(random_state=0)
    clock.method(model_selection, "mask_labels", y, LABELS_PER_CLASS)
    clock("`LabeledKFold.split`", list, model_selection.LabeledKFold().split(X, few))
    clock.method(model_selection, "labeled_cross_val_predict", classifier, X, few, cv=2)
    helped = clone(classifier).set_params(source=source)
    halves = model_selection.LabeledKFold(2, random_state=0)
    gains = clock.method(model_selection, "transfer_gain", helped, X, few, cv=halves)
    clock.method(plotting.TransferGainDisplay, "from_results", gains)
    learner = ProactiveLearner(classifier, budget=20, random_state=0)
    options = {"strategies": ["coverage"], "cv": 2}
    curves = clock.method(model_selection, "query_curve", learner, X, y, **options)
    clock.method(plotting.QueryCurveDisplay, "from_results", curves)


def time_learner(clock, X, y, few, source):
    with tempfile.TemporaryDirectory() as folder:
        learner = ProactiveLearner(journal=Path(folder, "journal.db"), random_state=0)
        clock.method(learner, "fit", X, few)
        _time_labelling(clock, learner, X, y)
        _time_checking(clock, learner, y)
        clock.method(learner, "save", Path(folder, "learner.joblib"))
        clock("`learner.fit` from its journal", clone(learner).fit, X, few)
    helped = ProactiveLearner(HeteroEmbeddingClassifier(source=source), random_state=0)
    helped.fit(X, few)
    for name in ["density_overlap", "feature_entropy", "projection_entropy", "random"]:
        clock.method(active, name, helped, X, 10)


def _time_labelling(clock, learner, X, y):
    rows, _ = clock.method(learner, "query")
    clock.method(learner, "suggestions", rows)
    clock.method(learner, "label", rows[2:], y[rows[2:]])
    clock.method(learner, "skip", rows[:2])
    clock.method(learner, "unskip", rows[:2])
    clock.method(learner, "unlabel", rows[2:3])
    clock.method(learner, "undo")
    clock.method(learner, "add_class", "new")
    clock.method(learner, "rename_class", "new", "newer")
    clock.method(learner, "remove_class", "newer")
    for name in ["next_row", "utilities", "should_stop", "answers", "entries"]:
        clock.method(learner, name)
    clock.method(learner, "disagreements")
    clock.method(learner, "suspects", 10)
    clock.method(learner, "predict", X)
    clock.method(learner, "add_pool", X[: len(X) // 10].assign(text="new rows"))


def _time_checking(clock, learner, y):
    rows, _ = clock.method(learner, "audit", 40)
    learner.label(rows, y[rows % len(y)])
    clock.method(learner, "estimate_accuracy")
    clock.method(learner, "estimate_shares")
    clock.method(learner, "results", 0.9)
    clock.method(learner, "review", 0.9)
    clock.method(learner, "resume_labelling")


def time_command(clock, X, y, few, source):
    def export(sheet):
        out = sheet.with_stem("out")
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
            status = main(["export", str(sheet), "--encoder=none", f"--out={out}"])
        if status:
            raise RuntimeError(errors.getvalue())

    table = X.assign(label=few)
    for suffix, write in [("csv", table.to_csv), ("xlsx", table.to_excel)]:
        with tempfile.TemporaryDirectory() as folder:
            sheet = Path(folder, f"sheet.{suffix}")
            write(sheet, index=False)
            clock(f"`skhet export` of `.{suffix}`", export, sheet)


SUBJECTS = [
    time_classifier,
    time_features,
    time_model_selection,
    time_learner,
    time_command,
]


def measure(size):
    X, y = messy_table(size, seed=0)
    few = model_selection.mask_labels(y, LABELS_PER_CLASS, random_state=0)
    source = Domain(*messy_table(size, seed=1))
    clock = Clock()
    for subject in SUBJECTS:
        subject(clock, X, y, few, source)
    return clock.costs


@on_one_core
def measure_warm(size):
    matplotlib.use("Agg")
    # The invented source has nothing to teach, which skhet says.
    warnings.simplefilter("ignore", SkhetWarning)
    costs = measure(QUICK)  # so that no call pays for an import
    return costs if size == QUICK else measure(size)


def run(quick):
    usual = QUICK if quick else USUAL
    sizes = [usual]
    for way in Size._fields[-1:] if quick else Size._fields:
        sizes.append(usual._replace(**{way: FACTOR * getattr(usual, way)}))
    # A new process for each size, so that its memory is its own.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as executor:
        base, *larger = [
            executor.submit(measure_warm, size).result()
            for size in progress(sizes, "sizes")
        ]
    rows = []
    for name, (seconds, megabytes) in base.items():
        unit = max(seconds, SHORTEST_SECONDS)
        ratios = [max(costs[name][0], SHORTEST_SECONDS) / unit for costs in larger]
        most = max(costs[name][1] for costs in larger)
        rows.append(
            [name, f"{seconds:.2f}"]
            + [f"{ratio:.1f}" for ratio in ratios]
            + [f"{megabytes:.0f}", f"{most:.0f}"]
        )
    ways = [f"10 x {way}" for way in Size._fields[-len(larger) :]]
    print_table(
        f"Seconds on one core for {usual.rows:,} rows of {usual.classes} classes, with "
        f"{usual.columns} columns and a text of {usual.words} words; how many times as "
        "long ten times as much takes; and the process's peak megabytes",
        ["Call", "Seconds", *ways, "MB", "Most MB at 10 x"],
        rows,
        name="growth",
    )
