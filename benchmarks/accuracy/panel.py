"""News, intents and small arrays with equal labels, against tuned stock models.

To run a part, or to choose a default without looking at a test row, see
``python -m benchmarks.accuracy.panel --help``. Scores are kept on disk for as long as
the code that gave them stays the same, so a run can be stopped and resumed.
"""

import argparse
import ast
import warnings
from functools import cache, lru_cache
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.metrics import f1_score
from sklearn.utils import _safe_indexing

import skhet
from benchmarks.accuracy._baselines import Baselines
from benchmarks.accuracy._self_training import self_training_predictions
from benchmarks.accuracy._tasks import NEWS, TASKS
from benchmarks.common.datasets import cache_path
from benchmarks.common.folds import gate_without
from benchmarks.common.protocol import calibration_error
from benchmarks.common.report import print_table, progress
from skhet.model_selection import mask_labels

COUNTS = ["0", "2", "5", "10", "50", "all"]
# Five labels a class, chosen by the learner in five rounds. Only for calibration.
QUERIED = "queried"
QUICK_TASKS = ["sib200-spa+encoder", "airline-tweets", "wine"]
HERE = Path(__file__).parent
_BASELINES = [HERE / "_baselines.py", HERE.parent / "common" / "features.py"]
STOCK_CODE = {
    "stock_predictions": _BASELINES,
    "self_training": [*_BASELINES, HERE / "_self_training.py"],
}


def draw_labels(y, count, draw, hidden):
    """Return the labels that `fit` sees, and the training rows to score if `hidden`."""
    n_per_class = len(y) if count == "all" else int(count)
    labels = mask_labels(y, n_per_class, random_state=draw)
    unlabelled = np.equal(labels, None)
    if hidden and pd.Series(unlabelled).groupby(y).mean().min() < 0.2:
        # Too little of some class is left to score, so set a fifth of each aside.
        unlabelled = pd.Series(y).groupby(y).cumcount().to_numpy() % 5 == 0
        offered = np.where(unlabelled, None, y)
        labels = mask_labels(offered, n_per_class, random_state=draw)
    return labels, np.flatnonzero(unlabelled)


def score(task, y, predicted):
    if task.rare_class:
        return 100 * f1_score(y == task.rare_class, predicted == task.rare_class)
    return 100 * np.mean(predicted == y)


@cache
def code_digest(*places):
    """A hash of these Python files, and of those in these folders."""
    paths = [sorted(p.rglob("*.py")) if p.is_dir() else [p] for p in places]
    return joblib.hash([path.read_bytes() for group in paths for path in group])


def stored(function, *arguments, version, quick):
    """Return `function(*arguments, quick)`, from the disk if this version has run."""
    if quick:
        return function(*arguments, quick)
    path = cache_path("panel") / joblib.hash([function.__name__, arguments, version])
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        joblib.dump(function(*arguments, quick), path)
    return joblib.load(path)


@lru_cache(maxsize=1)
def stock_models(name, draw, quick):
    return Baselines(TASKS[name], TASKS[name].load(draw, quick), quick)


def stock_predictions(name, draw, labels, quick):
    return stock_models(name, draw, quick).predict(labels)


def self_training(name, draw, labels, quick):
    return self_training_predictions(stock_models(name, draw, quick), labels)


def best_setting(predict, name, count, draws, hidden, quick):
    """Return the score and the name of the setting that is best on the scored rows."""
    task, scores = TASKS[name], []
    for draw in draws:
        data = task.load(draw, quick)
        labels, rows = draw_labels(data.y, count, draw, hidden)
        truth = np.concatenate([data.y, data.y_test])
        rows = rows if hidden else np.arange(len(data.y), len(truth))
        predictions = stored(
            predict,
            name,
            draw if task.rare_class else 0,  # only its rows differ between draws
            labels.tolist(),
            version=code_digest(*STOCK_CODE[predict.__name__]),
            quick=quick,
        )
        scores.append(
            {k: score(task, truth[rows], v[rows]) for k, v in predictions.items()}
        )
    means = pd.DataFrame(scores).mean()
    return (means.max(), means.idxmax()) if len(means) else (np.nan, "")


def skhet_draw(name, count, draw, hidden, parameters, quick):
    """Return the score, the calibration error, and what chance alone makes of that."""
    task = TASKS[name]
    data = task.load(draw, quick)
    model = task.classifier(data, quick).set_params(random_state=draw, **parameters)
    with warnings.catch_warnings(), gate_without(name):
        # With no label, some names match no word. The score shows what that costs.
        warnings.simplefilter("ignore", UserWarning)
        if count == QUERIED:
            model, rows = ask_for_labels(model, data, draw)
        else:
            labels, rows = draw_labels(data.y, count, draw, hidden)
            model.fit(data.X, labels)
    X, y = data.X_test, data.y_test
    if hidden:
        X, y = _safe_indexing(data.X, rows), data.y[rows]
    proba = model.predict_proba(X)
    predicted = model.classes_[proba.argmax(axis=1)]
    as_promised = np.random.default_rng(draw).random(len(y)) < proba.max(axis=1)
    errors = [calibration_error(proba, hits) for hits in (predicted == y, as_promised)]
    return score(task, y, predicted), *errors


def ask_for_labels(classifier, data, draw):
    """Return the learner, and the rows that it did not ask for."""
    learner = skhet.ProactiveLearner(
        classifier, batch_size=len(set(data.y)), random_state=draw
    ).fit(data.X)
    for _ in range(5):
        rows, _ = learner.query()
        learner.label(rows, data.y[rows])
    return learner, np.setdiff1d(np.arange(len(data.y)), learner.queried_indices_)


def measure(
    tasks=TASKS,
    counts=(*COUNTS, QUERIED),
    *,
    hidden=False,
    max_draws=None,
    parameters=None,
    baselines_only=False,
    quick=False,
):
    """Return a DataFrame with a row for each task and number of labels."""
    cells = []
    version = code_digest(Path(skhet.__file__).parent, HERE / "_tasks.py")
    for name in progress(tasks, "tasks"):
        n_draws = dict(zip(COUNTS[1:], TASKS[name].draws, strict=True))
        for count in counts:
            if count == "0" and not TASKS[name].has_names:
                continue
            draws = range(n_draws.get(count, 1))[:max_draws]
            cell = {"task": name, "labels": count, "baseline": np.nan, "best": ""}
            same = name, count, draws, hidden, quick
            if count != QUERIED:
                cell["baseline"], cell["best"] = best_setting(stock_predictions, *same)
            if count in ("2", "5") and not hidden:
                other = best_setting(self_training, *same)[0]
                cell["peer"] = max(cell["baseline"], other)
            if not baselines_only:
                runs = [
                    stored(
                        skhet_draw,
                        *(name, count, draw, hidden, parameters or {}),
                        version=version,
                        quick=quick,
                    )
                    for draw in draws
                ]
                cell["skhet"], cell["error"], cell["chance"] = np.mean(runs, axis=0)
            cells.append(cell)
    return pd.DataFrame(cells)


def print_cells(cells, title, describe, name=None):
    cells = cells[cells["labels"] != QUERIED]
    counts = [count for count in COUNTS if count in set(cells["labels"])]
    shown = {(cell.task, cell.labels): describe(cell) for cell in cells.itertuples()}
    rows = [
        [task, *(shown.get((task, count), "") for count in counts)]
        for task in cells["task"].unique()
    ]
    print_table(title, ["Task", *counts], rows, name=name)


def report(cells):
    cells = cells.assign(gain=cells["skhet"] - cells["baseline"])
    print_cells(
        cells,
        "Score in % by labels a class, and the gain over the best stock model",
        lambda c: f"{c.skhet:.1f}" + f" ({c.gain:+z.1f})" * bool(np.isfinite(c.gain)),
        name="panel",
    )
    columns = {}
    for count in cells["labels"].unique():
        own = cells[cells["labels"] == count]
        compared, news = own.dropna(subset="gain"), own[own["task"].isin(NEWS)]
        column = columns["5, queried" if count == QUERIED else count] = {}
        if len(compared):
            worst = compared.loc[compared["gain"].idxmin()]
            column["Best stock model"] = f"{compared['baseline'].mean():.1f}"
            if "peer" in compared and compared["peer"].notna().all():
                column["The same, or self-training"] = f"{compared['peer'].mean():.1f}"
            column["skhet"] = f"{compared['skhet'].mean():.1f}"
            column["Tasks lost by over 1"] = (
                f"{(compared['gain'] < -1).sum()} of {len(compared)}"
            )
            column["Worst task"] = f"{worst['gain']:+z.1f}"
            if len(news) == len(NEWS):
                column["skhet, five news tasks"] = f"{news['skhet'].mean():.1f}"
        column["Calibration error"] = f"{own['error'].mean():.3f}"
        column["The same, if perfectly calibrated"] = f"{own['chance'].mean():.3f}"
    order = list(max(columns.values(), key=len))
    table = pd.DataFrame(columns, index=order).fillna("")
    print_table(
        "Means over the panel by labels a class",
        ["", *table.columns],
        table.itertuples(),
        name="panel_summary",
    )


def run(quick):
    if quick:
        report(measure(QUICK_TASKS, ["0", "2", QUERIED], max_draws=1, quick=True))
    else:
        report(measure())


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy.panel")
    counts = [*COUNTS, QUERIED]
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--labels", nargs="+", choices=counts, default=counts)
    parser.add_argument("--draws", type=int, help="at most this many in a cell")
    parser.add_argument(
        "--hidden",
        action="store_true",
        help="score the training rows whose labels are hidden, not the test rows",
    )
    parser.add_argument(
        "--set", nargs="+", default=[], metavar="NAME=VALUE", help="such as alpha=3"
    )
    parser.add_argument("--baselines", action="store_true", help="leave skhet out")
    arguments = parser.parse_args()
    settings = (setting.split("=", 1) for setting in arguments.set)
    cells = measure(
        arguments.tasks,
        arguments.labels,
        hidden=arguments.hidden,
        max_draws=arguments.draws,
        parameters={name: ast.literal_eval(value) for name, value in settings},
        baselines_only=arguments.baselines,
    )
    if arguments.baselines:
        print_cells(
            cells, "The best stock model", lambda c: f"{c.baseline:.1f} {c.best}"
        )
    else:
        report(cells)
        print_cells(cells, "Calibration error", lambda c: f"{c.error:.3f}")


if __name__ == "__main__":
    main()
