"""What ``skhet label`` and ``skhet export`` do."""

import json
import re
import shutil
import textwrap
from argparse import Namespace
from dataclasses import dataclass
from difflib import get_close_matches
from hashlib import blake2b
from itertools import count
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from tqdm import tqdm

from skhet import HeteroEmbeddingClassifier, ProactiveLearner, Teacher
from skhet._exceptions import warn
from skhet._persistence import replacing
from skhet.app._handover import Handover
from skhet.app._protocol import ClassOrTags
from skhet.app._server import Server
from skhet.app._sheet import Sheet, file_format, folded, read_sheet, tidy
from skhet.app._task import SheetTask, added_names, labels_of_people, read_label_cells
from skhet.app._vectors import ModelInput, PrivateFolder, SheetVectors
from skhet.data._text_classifier import open_classifier
from skhet.target._reading import read_later_target

_REMEMBERED = {
    **dict.fromkeys(["classes", "use", "ignore", "weak_labels"], list),
    **dict.fromkeys(["id_column", "encoder", "teacher", "sheet", "encoding"], str),
    "tags": bool,
    "header_row": int,
}
_SECONDS_BEFORE_BAR = 1


@dataclass(frozen=True)
class Job:
    """A sheet as the options describe it, before any model is fitted."""

    options: Namespace
    sheet: Sheet
    lines: np.ndarray  # each row's position in the grid
    column: str
    id_column: str | None
    hidden: list[str]  # the columns that the page does not show
    classes: list[str]  # those of --classes
    given: dict[int, ClassOrTags]  # the labels in the sheet, by line
    guesses: dict[str, list[ClassOrTags]]
    journal: Path | None
    vectors: SheetVectors
    memory: PrivateFolder | None

    def fit_learner(self, reading: ModelInput) -> ProactiveLearner:
        """Fit a learner on the sheet's labels and on the journal."""
        tags = bool(self.options.tags)
        classifier = HeteroEmbeddingClassifier(
            encoder=reading.encoder,
            image_encoder=reading.image_encoder,
            column_kinds=reading.column_kinds or None,
            source=Teacher(self.options.teacher) if self.options.teacher else None,
            multilabel=tags,
        ).set_params(memory=self.memory)
        learner = ProactiveLearner(
            classifier,
            journal=self.journal,
            id_column=self.id_column,
            # The sheet's marks are settled by now, so a -1 that is left is a class.
            missing_label=np.nan,
            random_state=0,
        )
        labels = self.given.values()
        found = sorted(set().union(*labels) if tags else set(labels))
        if not read_later_target(found, missing_label=np.nan).is_labelled.all():
            # The learner takes a label such as "N/A" for a gap, unless it is listed.
            learner.set_params(classes=found)
        y = list(map(self.given.get, self.lines)) if self.given else None
        return learner.fit(reading.rows, y, weak_labels=self.guesses or None)

    def start(self, reading: ModelInput) -> SheetTask:
        """Fit the first learner, and say how each column is read."""
        sheet = self.sheet
        place = f" in sheet {sheet.title!r}" if sheet.title else ""
        below = f"below row {sheet.header + 1}"
        _report(f"Preparing {len(self.lines):,} rows{place}, {below} ...")
        learner = self.fit_learner(reading)
        known = {folded(name) for name in learner.classes_}
        for name in self.classes:
            if folded(name) not in known:
                learner.add_class(name, refit=False)
        self._report_columns(learner)
        if self.journal:
            n_answers = len(learner.answers())
            _report(f"{n_answers:,} answers so far, kept in {self.journal}")
        return SheetTask(
            learner,
            sheet,
            self.lines.tolist(),
            (self.lines + 1).tolist(),
            self.column,
            self.options.file.name,
            self.hidden,
            self.given,
        )

    def _report_columns(self, learner: ProactiveLearner) -> None:
        names = self.sheet.names()
        kinds = dict.fromkeys(names, "ignored")
        kinds |= {str(name): kind for name, kind in learner.column_kinds_.items()}
        kinds |= dict.fromkeys(map(str, self.vectors.pictures), "image")
        kinds |= dict.fromkeys(self.guesses, "guesses")
        if self.id_column:
            kinds[self.id_column] = "identifier"
        listed = textwrap.shorten(", ".join(map(str, learner.classes_)), 60)
        is_new = self.column not in names
        state = "a new column" if is_new else f"{len(self.given):,} labels"
        kinds[self.column] = f"{state}; classes: {listed or 'none yet'}"
        for name, kind in kinds.items():
            _report(f"  {name:<{min(max(map(len, kinds)), 30)}}  {kind}")


def label(options: Namespace) -> None:
    """Remember the options, and serve the page until Ctrl-C."""
    job = open_job(options)
    task = job.start(job.vectors.words)
    kept = {key: value for key in _REMEMBERED if (value := getattr(options, key))}
    with replacing(_beside(options, ".json")) as draft:
        draft.write_text(json.dumps(kept))
    server = Server(task, options.host, options.port)
    handover = None
    if job.vectors.subject:
        _report(f"The {job.vectors.subject} are encoded while you label.")
        handover = Handover(server, job.vectors, job.memory, job.fit_learner)
    server.announce(open_browser=not options.no_browser)
    if handover:
        handover.start()
    server.wait()
    if handover:
        handover.cancel()


def export(options: Namespace) -> None:
    """Write the sheet with every row labelled."""
    suffix = file_format(options.out)
    _check_target(options.out, options.file, options.model)
    if options.model:
        _check_target(options.model, options.file)
    job = open_job(options)
    no_labels = ValueError(
        f"No row has a label in column {job.column!r} yet: check the name, or give "
        "some with skhet label."
    )
    if not (job.given or job.journal or job.classes):
        raise no_labels
    if job.vectors.subject:
        _encode_with_bar(job)
    task = job.start(job.vectors.best)
    learner = task.learner
    if not (job.given or len(learner.answers()) or len(learner.classes_)):
        raise no_labels
    _report("Labelling every row ...")
    data, summary = task.result(suffix, options.accuracy)
    if options.out.exists() and options.out.read_bytes() != data:
        _back_up(options.out)
    # The result is no more readable than the sheet that it comes from.
    with replacing(options.out, options.file.stat().st_mode & 0o666) as draft:
        draft.write_bytes(data)
    _report(f"Wrote {options.out}. {summary}")
    if options.model:
        if options.model.exists():
            _back_up(options.model)
        with replacing(options.model) as draft, draft.open("wb") as file:
            joblib.dump(learner.estimator_.set_params(memory=None), file)
        _report(f"Wrote the model to {options.model}.")


def _encode_with_bar(job: Job) -> None:
    _report(f"Encoding the {job.vectors.subject} ...")
    layout = "{percentage:3.0f}%|{bar}| {elapsed}, {remaining} to go"
    # The delay keeps it clear of a download's own bar, as it appears with a step.
    with tqdm(total=100, bar_format=layout, delay=_SECONDS_BEFORE_BAR) as bar:
        for share in job.vectors.compute(job.memory):
            bar.update(int(100 * share) - bar.n)
    for problem in job.vectors.problems:
        warn(problem)


def open_job(options: Namespace) -> Job:
    """Read the sheet, and check the options against it."""
    _recall(options)
    _report(f"Reading {options.file} ...")
    sheet = read_sheet(
        options.file,
        title=options.sheet,
        encoding=options.encoding,
        header_row=options.header_row,
        column=options.column,
    )
    table = sheet.table()
    names = sheet.names()
    column = tidy(options.column)
    if not column:
        raise ValueError("--column needs a name.")
    if folded(column) in map(folded, names):
        column = _find_column(column, names)
    ids, guessers, ignored, used = (
        [_find_column(name, names) for name in wanted or [] if name]
        for wanted in (
            [options.id_column],
            options.weak_labels,
            options.ignore,
            options.use,
        )
    )
    if column in guessers:
        raise ValueError(f"{column!r} holds the labels, so it cannot hold guesses too.")
    added = added_names(sheet, column)
    # A guess that people saw would sway their answers, and so the audit.
    hidden = [column, *added, *guessers, *ignored]
    if column not in names:
        _check_new_column(column, [name for name in names if name not in hidden])
    used = [n for n in used or names if n not in hidden and table[n].notna().any()]
    if not set(used) - set(ids):
        raise ValueError(f"Apart from {column!r}, no column is left to learn from.")
    if ids:
        _check_id_cells(table[ids[0]])

    classes = [tidy(name) for name in options.classes or []]
    tags = bool(options.tags)
    given = labels_of_people(table, column, added, classes, tags)
    guesses = {
        name: list(map(read_label_cells(table[name], classes, tags).get, table.index))
        for name in guessers
    }
    journal = _find_journal(options, sheet)
    if options.teacher:
        open_classifier(options.teacher)  # a wrong name must fail before anyone answers
    rows = table[list(dict.fromkeys(ids + used))].infer_objects()
    vectors = SheetVectors.of(rows, ids, options.encoder, options.file.parent)
    return Job(
        options=options,
        sheet=sheet,
        lines=table.index.to_numpy(),
        column=column,
        id_column=ids[0] if ids else None,
        hidden=hidden,
        classes=classes,
        given=given,
        guesses=guesses,
        journal=journal if options.command == "label" or journal.exists() else None,
        vectors=vectors,
        memory=_open_cache(options) if vectors.subject or options.teacher else None,
    )


def _open_cache(options: Namespace) -> PrivateFolder | None:
    """Return the folder of vectors and scores, which all of a file's columns share."""
    folder = options.file.with_name(f"{options.file.name}.skhet-cache")
    return PrivateFolder.create(folder)


def _find_column(name: str, names: list[str]) -> str:
    """Return the sheet's own spelling of a column's name."""
    alike = [name] if name in names else [n for n in names if folded(n) == folded(name)]
    if len(alike) != 1:
        raise ValueError(
            f"There is no column {name!r}; the columns are {', '.join(names)}."
        )
    return alike[0]


def _check_id_cells(cells: pd.Series) -> None:
    ids = cells.map(tidy)
    lines = cells.index[ids.duplicated() | (ids == "")]
    if lines.size:
        raise ValueError(
            f"Row {lines[0] + 1} has no {cells.name!r} of its own, so correct that or "
            "give another --id-column."
        )


def _beside(options: Namespace, suffix: str, title: str = "") -> Path:
    parts = [_short_name(part) for part in (title, options.column) if part]
    name = ".".join([options.file.name, *parts, "skhet"])
    return options.file.parent / (name + suffix)


def _short_name(name: str) -> str:
    """Return a part of a file's name that no other sheet or column has."""
    whole = folded(name)
    short = re.sub(r"\W+", "-", whole)[:30]
    digest = blake2b(whole.encode(errors="replace"), digest_size=4).hexdigest()
    return short if short == whole else f"{short}-{digest}"


def _find_journal(options: Namespace, sheet: Sheet) -> Path:
    """Return the journal's path, unless the answers are under a sheet's old name."""
    journal = _beside(options, ".db", sheet.title)
    if sheet.title and not journal.exists():
        start, _, *end = journal.name.rsplit(".", 4)
        present = set(map(_short_name, sheet.titles))
        for path in sorted(journal.parent.glob(".".join(["*.*", *end]))):
            file, title, *_ = path.name.rsplit(".", 4)
            if file == start and title not in present:
                raise ValueError(
                    f"{path} holds answers for a sheet that {options.file} no longer "
                    f"has: if that is now {sheet.title!r}, rename the file to "
                    f"{journal.name}, and otherwise move it to another folder."
                )
    return journal


def _check_new_column(column: str, names: list[str]) -> None:
    """Refuse a slip, with which the model would read the labels as a feature."""
    spelled = {folded(name): name for name in names}
    near = get_close_matches(folded(column), spelled, n=1, cutoff=0.8)
    if near:
        raise ValueError(
            f"There is no column {column!r}; did you mean {spelled[near[0]]!r}? To "
            "start a new one of that name, add it to the sheet, or --ignore the other."
        )


def _back_up(path: Path) -> None:
    """Keep a copy of an earlier result, which someone may have edited."""
    names = (path.with_stem(f"{path.stem}.backup{n}") for n in count(1))
    backup = next(name for name in names if not name.exists())
    shutil.copy2(path, backup)
    _report(f"Kept the earlier {path} as {backup}.")


def _recall(options: Namespace) -> None:
    """Fill in the options that are not given from the last ``skhet label``."""
    path = _beside(options, ".json")
    if not path.exists():
        return
    try:
        kept = json.loads(path.read_bytes()).items()
        kept = {key: _REMEMBERED[key](value) for key, value in kept}
    except (ValueError, TypeError, KeyError, AttributeError):
        raise ValueError(
            f"{path} is damaged: delete it, and give the options."
        ) from None
    for key, value in kept.items():
        if getattr(options, key) is None:
            setattr(options, key, value)
            shown = ",".join(map(str, value)) if type(value) is list else value
            shown = "" if value is True else shown
            _report(f"As before: --{key.replace('_', '-')} {shown}")


def _check_target(path: Path, *others: Path | None) -> None:
    for other in filter(None, others):
        both_exist = path.exists() and other.exists()
        if path.samefile(other) if both_exist else path.resolve() == other.resolve():
            raise ValueError(
                f"Writing {path} would replace {other}: choose a new name."
            )
    if path.resolve().name.endswith((".skhet.db", ".skhet.json")):
        raise ValueError(f"{path} is a name for skhet's own files: choose another.")
    if not path.parent.is_dir():
        raise ValueError(f"There is no folder {path.parent}.")


def _report(line: str) -> None:
    """Print without the control characters that a sheet may hold."""
    print("".join(c if c.isprintable() else " " for c in line).rstrip(), flush=True)
