"""A job: a sheet as the command's options describe it, and its learner."""

import textwrap
from argparse import Namespace
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier

from skhet import Domain, HeteroEmbeddingClassifier, Teacher
from skhet.active._journal import Journal
from skhet.active._log import all_members
from skhet.app._folder import read_folder
from skhet.app._journals import find_journal
from skhet.app._labels import (
    SheetLabel,
    added_names,
    labels_of_people,
    marked_lines,
    read_label_cells,
    with_leading_zeros,
)
from skhet.app._messages import report, without_python
from skhet.app._options import (
    OF_THE_COLUMNS,
    OF_THE_TASK,
    REMEMBERED,
    beside,
    fill_in,
    inherit,
    remembered,
)
from skhet.app._sheet import Sheet, folded, read_sheet, tidy
from skhet.app._sheet_learner import SheetLearner
from skhet.app._source import Source
from skhet.app._task import ReadFile, SheetTask
from skhet.app._vectors import ModelInput, PrivateFolder, SheetVectors
from skhet.data._text_classifier import open_classifier
from skhet.target._reading import read_later_target


@dataclass(frozen=True)
class Job:
    """A sheet as the options describe it, before any model is fitted."""

    options: Namespace
    file: ReadFile
    sheet: Sheet
    lines: np.ndarray  # each row's position in the grid
    column: str
    id_column: str | None
    hidden: list[str]  # the columns that the page does not show
    classes: list[str]  # those of --classes, or else of the sources
    given: dict[int, SheetLabel]  # the labels in the sheet, by line
    marked: list[int]  # the lines that an earlier export marked for review
    guesses: dict[str, list[SheetLabel | None]]
    journal: Path | None
    vectors: SheetVectors  # of the sheet's rows, and then of any borrowed ones
    memory: PrivateFolder | None = None
    borrowed: list[SheetLabel] = field(default_factory=list)  # those rows' labels
    sources: list[Source] = field(default_factory=list)  # whose rows are not borrowed

    def fit_learner(self, reading: ModelInput) -> SheetLearner:
        """Fit a learner on the sheet's labels, the journal and the sources."""
        domains = (source.domain(reading) for source in self.sources)
        sources: list[Domain | Teacher] = list(filter(None, domains))
        if self.options.teacher:
            sources.append(Teacher(self.options.teacher))
        classifier = HeteroEmbeddingClassifier(
            encoder=reading.encoder,
            image_encoder=reading.image_encoder,
            column_kinds=reading.column_kinds or None,
            source=sources[0] if len(sources) == 1 else sources or None,
            multilabel=bool(self.options.tags),
        ).set_params(memory=self.memory)
        gaps = [None] * len(self.borrowed)
        guesses = {name: own + gaps for name, own in self.guesses.items()}
        return self._fit(classifier, reading.rows, guesses)

    def as_source(self, unread: Collection[str]) -> Source:
        """Return the rows that people have labelled, less the `unread` columns."""
        learner = self._fit(DummyClassifier(), self.vectors.words.rows, {})
        labels = {
            row: tuple(label) if isinstance(label, list) else label
            for answers in (learner.labels_, learner.audit_labels_)
            for row, label in enumerate(answers)
            if isinstance(label, str | list)
        }
        if not labels:
            raise ValueError(
                f"The source {self.options.file} has no label by a person in column "
                f"{self.column!r}. Its column of labels must have that name too."
            )
        ids = [self.id_column] if self.id_column else []
        dropped = set(map(folded, unread)) - set(map(folded, ids))
        rows = self.vectors.words.rows.set_axis(self.lines)
        rows = rows[[name for name in rows if folded(name) not in dropped]]
        if rows.shape[1] == len(ids):
            raise ValueError(
                f"The options leave out every column of the source {self.options.file}."
            )
        vectors = SheetVectors.of(rows, ids, "none", self.options.file.parent)
        return Source(self.options.file, vectors, labels, self.id_column)

    def _fit(
        self,
        classifier: BaseEstimator,
        rows: pd.DataFrame,
        guesses: dict[str, list[SheetLabel | None]],
    ) -> SheetLearner:
        learner = SheetLearner(
            classifier,
            journal=self.journal,
            id_column=self.id_column,
            # The sheet's marks are settled by now, so a -1 that is left is a class.
            missing_label=np.nan,
            random_state=0,
        )
        known = Journal(self.journal).classes() if self.journal else set()
        given = with_leading_zeros(self.given, known.union(self.classes))
        found = sorted(set(all_members([*given.values(), *self.borrowed])))
        if not read_later_target(found, missing_label=np.nan).is_labelled.all():
            # The learner takes a label such as "N/A" for a gap, unless it is listed.
            learner.set_params(classes=found)
        y = [*map(given.get, self.lines), *self.borrowed] if found else None
        learner.fit(rows, y, weak_labels=guesses or None)
        learner.keep_to_first(len(self.lines))
        learner.take_up_typed_labels()
        return learner

    def start(self, reading: ModelInput) -> SheetTask:
        """Fit the first learner, and say how each column is read."""
        sheet = self.sheet
        is_folder = self.file.path.is_dir()
        place = f" in sheet {sheet.title!r}" if sheet.title else ""
        rows = "pictures" if is_folder else f"rows{place}, below row {sheet.header + 1}"
        report(f"Preparing {len(self.lines):,} {rows} ...")
        learner = self.fit_learner(reading)
        if self.classes or self.options.classes is not None:
            learner.follow_classes(self.classes)
        self._report_columns(learner)
        if self.journal:
            n_answers = len(learner.answers())
            report(f"{n_answers:,} answers so far, kept in {self.journal}")
        table = self.vectors.table
        return SheetTask(
            learner,
            sheet,
            lines=self.lines.tolist(),
            numbers=(self.lines + 1).tolist(),
            column=self.column,
            name=self.file.path.name + (".csv" if is_folder else ""),
            hidden=self.hidden,
            given=self.given,
            pictures={
                name: table.objects(name)[: len(self.lines)].tolist()
                for name in self.vectors.picture_columns
            },
            marked=self.marked,
            file=self.file,
        )

    def _report_columns(self, learner: SheetLearner) -> None:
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
            report(f"  {name:<{min(max(map(len, kinds)), 30)}}  {kind}")


def open_job(options: Namespace) -> Job:
    """Read the sheet and its sources, and check the options against them."""
    job = _read_job(options)
    read = set(job.vectors.words.rows) - {job.id_column}
    unread = set(job.sheet.names()) - read
    for name in filter(None, options.source or []):
        job = _with_source(job, _read_source(Path(name), options).as_source(unread))
    job.vectors.warn_of_absent_pictures()
    if options.teacher:
        open_classifier(options.teacher)  # a wrong name must fail before anyone answers
    if not (job.vectors.subject or options.teacher):
        return job
    # All of a file's columns share the folder of vectors and scores.
    folder = options.file.with_name(f"{options.file.name}.skhet-cache")
    return replace(job, memory=PrivateFolder.create(folder))


def _read_source(file: Path, options: Namespace) -> Job:
    """Read another sheet with its own remembered options, and without its sources.

    If it remembers no encoding or classes, those of the command hold for it too.
    """
    if file.resolve() == options.file.resolve():
        raise ValueError(f"{file} cannot be its own --source.")
    own = Namespace(**dict.fromkeys(REMEMBERED), file=file, column=options.column)
    vars(own).update(command="export", tags=options.tags, encoder="none", source=[])
    for key in {"encoding", "classes"} - remembered(file, options.column).keys():
        setattr(own, key, getattr(options, key))
    try:
        return _read_job(own)
    except ValueError as error:
        raise ValueError(
            f"{without_python(error)} To give the source {file} options of its own, "
            "run skhet label on it once."
        ) from error


def _with_source(job: Job, source: Source) -> Job:
    """Put a source's rows below the sheet's if they fit there, or else beside them."""
    options = job.options
    labelled = sorted(set(all_members(job.given.values())))
    classes = job.classes
    is_other_task = labelled and set(map(folded, labelled)).isdisjoint(
        map(folded, source.classes)
    )
    if not (options.classes or is_other_task):
        classes = [*classes, *source.classes]
    # Of a class's spellings, the last counts.
    classes = list({folded(name): name for name in [*classes, *labelled]}.values())
    folder = options.file.parent
    borrowed = source.borrow(job.vectors, job.id_column, classes, folder)
    if borrowed is None:
        report(
            f"Learning from {len(source.labels):,} labels of {source.file}, which has "
            "other columns or classes. If they were only renamed, the same names in "
            "both files give better labels."
        )
        return replace(job, classes=classes, sources=[*job.sources, source])
    rows, labels = borrowed
    report(f"Learning from {len(labels):,} labels of {source.file}.")
    for name, heir in sorted((source.heirs(classes) or {}).items()):
        if folded(name) != folded(heir):
            report(f"  Its class {name!r} is gone, so those rows count as {heir!r}.")
    own = job.vectors.words.rows.set_axis(job.vectors.numbers - 1)
    rows = pd.concat([own.astype(object), rows.astype(object)]).infer_objects()
    ids = [job.id_column] if job.id_column else []
    return replace(
        job,
        classes=classes,
        vectors=SheetVectors.of(rows, ids, options.encoder, folder),
        borrowed=[*job.borrowed, *labels],
    )


def _read_sheet(options: Namespace) -> Sheet:
    report(f"Reading {options.file} ...")
    if options.file.is_dir():
        return read_folder(options.file)
    return read_sheet(
        options.file,
        title=options.sheet,
        encoding=options.encoding,
        header_row=options.header_row,
        column=options.column,
    )


def _read_job(options: Namespace) -> Job:
    """Read the sheet, find its journal, and fill in the options that are not given."""
    if options.file.is_dir():
        options.file = options.file.resolve()  # "." has no name
    file = ReadFile.of(options.file)
    fill_in(options, remembered(options.file, options.column), "As before")
    sheet = _read_sheet(options)
    table = sheet.table()
    names = sheet.names()
    column = tidy(options.column)
    if not column:
        raise ValueError("--column needs a name.")
    if folded(column) in map(folded, names):
        column = _find_column(column, names)
    added = added_names(sheet, column)
    content = table.drop(columns=[column, *added], errors="ignore").infer_objects()
    journal = find_journal(options.file, options.column, sheet, content)
    if journal.path != beside(options.file, options.column, ".db", sheet.title):
        report(f"These rows have answers in {journal.path.name}, which go on here.")
        inherit(options, journal.file, OF_THE_TASK, names)
    for name in filter(None, options.source or []):
        inherit(options, Path(name), OF_THE_COLUMNS, names)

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
    rows = table[list(dict.fromkeys(ids + used))].infer_objects()
    keeps_answers = options.command == "label" or journal.path.exists()
    return Job(
        options=options,
        file=file,
        sheet=sheet,
        lines=table.index.to_numpy(),
        column=column,
        id_column=ids[0] if ids else None,
        hidden=hidden,
        classes=classes,
        given=given,
        marked=marked_lines(table, added),
        guesses=guesses,
        journal=journal.path if keeps_answers else None,
        vectors=SheetVectors.of(rows, ids, options.encoder, options.file.parent),
    )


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


def _check_new_column(column: str, names: list[str]) -> None:
    """Refuse a slip, with which the model would read the labels as a feature."""
    spelled = {folded(name): name for name in names}
    near = get_close_matches(folded(column), spelled, n=1, cutoff=0.8)
    if near:
        raise ValueError(
            f"There is no column {column!r}; did you mean {spelled[near[0]]!r}? To "
            "start a new one of that name, add it to the sheet, or --ignore the other."
        )
