"""Labelling a new sheet from an earlier one's labels, with `--source`."""

import io
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.common import datasets
from benchmarks.common.folds import gate_without
from benchmarks.common.report import print_table, progress
from skhet.app.__main__ import main

NAMES = [
    "texts/ag-news",
    "texts/atis",
    "texts/product-titles",
    "texts/subj",
    "tables/dry-bean",
    "tables/penguins",
]
N_ROWS, N_LABELS = 400, 150


def two_sheets(name):
    """Return a partly labelled sheet, a later one without labels, and its classes."""
    load = datasets.load_texts if name.startswith("texts") else datasets.load_table
    data = load(name)
    earlier, later = (
        pd.DataFrame(X).rename(columns={0: "text"}).assign(label=y)
        for X, y in [(data.X, data.y), (data.X_test, data.y_test)]
    )
    earlier, later = (
        sheet.sample(frac=1, random_state=0).head(N_ROWS).reset_index(drop=True)
        for sheet in (earlier, later)
    )
    earlier.loc[N_LABELS:, "label"] = None
    return earlier, later.assign(label=None), later["label"]


def exported_labels(sheet, source=None, classes=()):
    with TemporaryDirectory() as folder:
        paths = [str(Path(folder, f"{name}.csv")) for name in ("in", "source", "out")]
        sheet.to_csv(paths[0], index=False)
        line = ["export", paths[0], "--out", paths[2], "--encoder", "none"]
        if source is not None:
            source.to_csv(paths[1], index=False)
            line += ["--source", paths[1]]
        line += [f'--classes="{name}"' for name in classes]
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
            status = main(line)
        assert status == 0, errors.getvalue()
        return pd.read_csv(paths[2], dtype=str)["label"].to_numpy()


def accuracies(name):
    earlier, later, truth = two_sheets(name)
    pasted = exported_labels(pd.concat([earlier, later]))[len(earlier) :]
    same = exported_labels(later, earlier)
    first = later.columns[0]
    other_columns = later.rename(columns={first: "renamed"}).assign(month="November")
    scores = [pasted == truth, same == truth]
    scores.append(exported_labels(other_columns, earlier) == truth)
    sizes = earlier["label"].value_counts()
    for new_names in (
        {sizes.index[0]: "something new"},
        {name: f"{name} cases" for name in sizes.index},
    ):
        labels = exported_labels(later, earlier, sizes.rename(new_names).index)
        scores.append(labels == truth.replace(new_names))
    return np.mean(scores, axis=1)


def run(quick):
    scores = {}
    for name in progress(NAMES[-1:] if quick else NAMES, "sheets"):
        with gate_without(name):
            scores[name.partition("/")[2]] = accuracies(name)
    scores["Mean"] = np.mean(list(scores.values()), axis=0)
    print_table(
        f"Accuracy on a new sheet with no label, from {N_LABELS} labels in an earlier "
        "one, with `--encoder none`",
        [
            "Data",
            "Both pasted together",
            "`--source`",
            "A column renamed, and one added",
            "The largest class renamed",
            "A word added to every class",
        ],
        [[name, *(f"{100 * s:.1f}" for s in row)] for name, row in scores.items()],
        name="next_sheet",
    )
