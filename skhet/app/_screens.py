"""What the page shows of a task, as JSON. Nothing here changes the task or fits."""

import io
import os
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias, TypedDict

import pandas as pd

from skhet.app._sheet import folded, tidy
from skhet.app._task import SheetTask
from skhet.data._pictures import UnreadablePictureError, is_blank_picture, open_picture

Json: TypeAlias = dict[str, object]

_LONG_TEXT = 40
_EXCERPT_LENGTH = 140
_N_LISTED = 100
_PICTURE_SIDE = 900
_THUMBNAIL_SIDE = 96
_ROW_NUMBER = re.compile(r"\s*row\s*(\d{1,9})\s*", re.IGNORECASE)


class Entry(NamedTuple):
    """An answer, a skip, or a label that came with the sheet."""

    row: int
    name: str
    labels: list[str]
    kind: str  # "answer", "skip" or "given"

    def is_by(self, name: str) -> bool:
        """As for the learner, the case of a name does not count."""
        return self.kind != "given" and self.name.casefold() == name.casefold()


class Counts(NamedTuple):
    """The rows that are done and left, in each step."""

    n_rows: int
    n_labelled: int
    n_skipped: int
    n_in_audit: int
    n_to_audit: int
    n_to_review: int | None  # None if no review is under way


class MenuItem(TypedDict):
    """A class as the page offers it."""

    name: str
    description: str
    place: int


def shown_names(label: object) -> list[str]:
    """Return a label or a row's tags, as the page spells them."""
    if isinstance(label, list | tuple | set | frozenset):
        return sorted(map(str, label))
    return [str(label)]


def read_entries(task: SheetTask, rows: Sequence[int] | None = None) -> list[Entry]:
    """Return the entries of these rows or of all, oldest first."""
    entries = []
    for row, name, label, kind in task.learner.entries(rows).itertuples(index=False):
        if kind == "given":
            name = "(given at the start)"
        elif pd.isna(name):
            name = "(no name)"
        labels = [] if kind == "skip" else shown_names(label)
        entries.append(Entry(row, name, labels, kind))
    return entries


def own_answer(entries: list[Entry], name: str) -> Entry | None:
    """Return a person's answer among the entries of one row."""
    answers = (entry for entry in entries if entry.kind == "answer")
    return next((entry for entry in answers if entry.is_by(name)), None)


def job_counts(task: SheetTask) -> Counts:
    learner = task.learner
    return Counts(
        n_rows=len(task.lines),
        n_labelled=len(learner.given_labels_),
        n_skipped=len(learner.skipped_indices_),
        n_in_audit=len(learner.audit_indices_),
        n_to_audit=len(learner.open_audit_indices_),
        n_to_review=len(learner.review()[0]) if learner.in_review_ else None,
    )


def class_menu(task: SheetTask) -> list[MenuItem]:
    """Return the classes in their lasting places, from which their keys follow."""
    learner = task.learner
    descriptions = learner.class_descriptions_
    places = learner.class_places_
    menu: list[MenuItem] = [
        {
            "name": str(label),
            "description": descriptions.get(label) or "",
            "place": places.get(label, len(places)),
        }
        for label in learner.classes_.tolist()
    ]
    return sorted(menu, key=lambda each: each["place"])


def row_content(task: SheetTask, row: int, text_columns: set[str]) -> Json:
    """Sort a row's cells into pictures, texts to read, and short fields."""
    texts = []
    fields = []
    for column, text in _written_cells(task, row):
        is_prose = column in text_columns or len(text) > _LONG_TEXT
        if is_prose and column not in task.pictures:
            texts.append((column, text))
        else:
            fields.append((column, text))
    return row_summary(task, row) | {"texts": texts, "fields": fields}


def row_summary(task: SheetTask, row: int) -> Json:
    """Return what stands for a row in a list."""
    texts = [text for _, text in _written_cells(task, row)]
    longest = max(texts, key=len, default="")
    excerpt = tidy(longest[:500] if len(longest) > 20 else " · ".join(texts))
    if len(excerpt) > _EXCERPT_LENGTH:
        excerpt = excerpt[: _EXCERPT_LENGTH - 1] + "…"
    pictures = [
        {"name": column, "address": f"picture/{row}/{number}"}
        for number, column in enumerate(_picture_columns(task))
        if not is_blank_picture(task.pictures[column][row])
    ]
    return {
        "position": row,
        "number": int(task.numbers[row]),
        "excerpt": excerpt,
        "pictures": pictures,
    }


def picture_as_jpeg(task: SheetTask, row: int, column: int, is_small: bool) -> bytes:
    """Encode a cell's picture anew, so that no file is ever given out as it is."""
    columns = _picture_columns(task)
    if not (0 <= row < len(task.lines) and 0 <= column < len(columns)):
        raise ValueError("There is no such picture.")
    side = _THUMBNAIL_SIDE if is_small else _PICTURE_SIDE
    try:
        picture = open_picture(task.pictures[columns[column]][row], side)
    except UnreadablePictureError as error:
        raise ValueError(f"The picture {error}.") from None
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=90)
    return encoded.getvalue()


def entry_list(
    task: SheetTask,
    query: str,
    label: str | None,
    person: str | None,
    only_skips: bool,
    start: int,
) -> Json:
    """Return a page of the entries that pass all filters, the latest first."""
    entries = read_entries(task)[::-1]
    people = sorted({entry.name for entry in entries}, key=str.casefold)
    if label is not None:
        entries = [entry for entry in entries if label in entry.labels]
    if person is not None:
        entries = [e for e in entries if e.name.casefold() == person.casefold()]
    if only_skips:
        entries = [entry for entry in entries if entry.kind == "skip"]
    entries = _matching(task, entries, query)
    return {
        "entries": [
            row_summary(task, entry.row) | entry._asdict()
            for entry in entries[start : start + _N_LISTED]
        ],
        "n_found": len(entries),
        "people": people,
        "classes": class_menu(task),
    }


def tallies(task: SheetTask, disputed: list[int]) -> Json:
    """Count the labels by class and the answers by person; list the disputed rows."""
    labels = task.learner.given_labels_.values()
    sizes = Counter(name for label in labels for name in shown_names(label))
    entries = read_entries(task)
    people = Counter(entry.name for entry in entries if entry.kind == "answer")
    disputes: dict[int, list[Json]] = {row: [] for row in disputed}
    for entry in entries:
        if entry.row in disputes:
            disputes[entry.row].append(entry._asdict())
    return {
        "classes": [{**each, "n": sizes[each["name"]]} for each in class_menu(task)],
        "people": [{"name": name, "n": n} for name, n in people.most_common()],
        "disagreements": [
            row_summary(task, row) | {"said": said} for row, said in disputes.items()
        ],
    }


def _matching(task: SheetTask, entries: list[Entry], query: str) -> list[Entry]:
    """Keep the entries that hold every word. "Row 57" asks for that row alone."""
    if asked := _ROW_NUMBER.fullmatch(query):
        return [entry for entry in entries if task.numbers[entry.row] == int(asked[1])]
    words = [folded(word) for word in query.split()]
    if not words:
        return entries
    found = []
    for entry in entries:
        cells = [text for _, text in _written_cells(task, entry.row)]
        number = str(task.numbers[entry.row])
        text = folded(" ".join([number, entry.name, *entry.labels, *cells]))
        if all(word in text for word in words):
            found.append(entry)
    return found


def _picture_columns(task: SheetTask) -> list[str]:
    return [column for column in task.pictures if column not in task.hidden]


def _written_cells(task: SheetTask, row: int) -> list[tuple[str, str]]:
    """Return the cells that can be read as text. Of a picture, that is any path."""
    return [
        (column, text)
        for column, text in task.cells(row)
        if column not in task.pictures
        or isinstance(task.pictures[column][row], str | os.PathLike)
    ]
