"""The command's encoders: computing a sheet's vectors, and keeping them privately."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from skhet._exceptions import ModelUnavailableError, warn
from skhet.app._messages import without_python
from skhet.app._sheet import tidy
from skhet.columns._image import Image
from skhet.columns._kinds import IGNORED, KindNames
from skhet.columns._text import Text, column_texts
from skhet.data._encoders import FittedEncoder, encode
from skhet.data._pictures import is_blank_picture, sample_pictures
from skhet.data._table import ColumnName, Table
from skhet.pretrained._auto import AUTO
from skhet.pretrained._vision import FittedImageEncoder, PictureRowError
from skhet.reading._encoder_choice import resolve_encoders
from skhet.reading._featurizer import Featurizer

# Work is counted in characters of text. A step takes about a second of one core.
_STEP_WORK = 6_000
_WORK_OF_A_TEXT = 20
_WORK_OF_A_PICTURE = 600

# For each column, the work of encoding each row.
_Work: TypeAlias = dict[str, np.ndarray]
_Function = TypeVar("_Function")


@dataclass(frozen=True)
class PrivateFolder:
    """A classifier's `memory` that keeps only each row's vectors and scores.

    A `joblib.Memory` would also keep other results, as pickles, which the command
    must never load from beside a sheet. So `cache` leaves its function as it is.
    """

    location: Path

    @classmethod
    def create(cls, location: Path) -> Self | None:
        """Return the folder, or None if it cannot be made or closed to other users."""
        with suppress(OSError):
            location.mkdir(mode=0o700, exist_ok=True)
            location.chmod(0o700)
            return cls(location)
        return None

    def cache(self, function: _Function, **options: object) -> _Function:
        return function


@dataclass(frozen=True)
class _SheetPath(os.PathLike[str]):
    """A path that opens from the sheet's folder, but is spelt as in its cell.

    The journal knows a row by that spelling, so answers survive a move of the folder.
    """

    cell: str
    folder: Path

    def __fspath__(self) -> str:
        return os.path.join(self.folder, os.path.expanduser(self.cell.strip()))

    def __str__(self) -> str:
        return tidy(self.cell)


class ModelInput(NamedTuple):
    """A learner's rows, and the parameters with which its classifier reads them."""

    rows: pd.DataFrame
    column_kinds: KindNames
    encoder: str | None = None
    image_encoder: str | None = None

    @property
    def uses_encoder(self) -> bool:
        return bool(self.encoder or self.image_encoder)


@dataclass
class SheetVectors:
    """Encodes a sheet's texts and pictures ahead of the fit that will need them.

    Attributes
    ----------
    words : ModelInput
        What needs no encoder. A picture counts only by its file's name.
    best : ModelInput
        `words`, with the encoders whose vectors `compute` has finished.
    text_columns, paths : list
        The columns of texts, and those that name pictures.
    picture_columns : list
        The columns of pictures that are there.
    encoder : str or None
        None if nothing is to be encoded.
    problems : list of str
        Which models `compute` had to do without, and why.
    """

    words: ModelInput
    best: ModelInput
    text_columns: list[str]
    paths: list[str]
    picture_columns: list[str]
    encoder: str | None
    table: Table  # with the pictures' paths resolved
    numbers: np.ndarray  # each row's number in the sheet
    problems: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls, rows: pd.DataFrame, ids: list[str], option: str | None, folder: Path
    ) -> Self:
        """Find the columns to encode. `option` is the value of ``--encoder``.

        The index of `rows` holds their positions in the sheet's grid.
        """
        numbers = rows.index.to_numpy() + 1
        rows = rows.reset_index(drop=True)
        paths = [name for name in rows if name not in ids and _are_paths(rows[name])]
        resolved = rows.assign(**{name: _resolve(rows[name], folder) for name in paths})
        kinds: KindNames = dict.fromkeys(ids, IGNORED)
        featurizer = Featurizer(column_kinds=kinds, encoder=AUTO)
        table = featurizer.as_read(Table.of(resolved))
        inferred = featurizer.infer_kinds(table)
        texts = [name for name in rows if inferred.get(name) == Text.name]
        pictures = [name for name in rows if inferred.get(name) == Image.name]
        words = ModelInput(rows, kinds | _kinds_without_pictures(inferred, paths))
        encoder = _read_option(option)
        if encoder is not None and encoder != AUTO:
            _check_named_encoder(encoder, texts)
        return cls(words, words, texts, paths, pictures, encoder, table, numbers)

    def warn_of_absent_pictures(self) -> None:
        for name in self.paths:
            if self.encoder and name not in self.picture_columns:
                warn(
                    f"Column {name!r} names pictures that are not there, so none is "
                    "read. Give full paths, or paths from the sheet's folder."
                )

    @property
    def texts(self) -> list[str]:
        """The columns of texts to encode."""
        return self.text_columns if self.encoder else []

    @property
    def pictures(self) -> list[str]:
        """The columns of pictures to encode."""
        return self.picture_columns if self.encoder else []

    @property
    def subject(self) -> str:
        """What there is to encode, such as "texts". It is empty if there is nothing."""
        columns = {"texts": self.texts, "pictures": self.pictures}
        return " and ".join(name for name in columns if columns[name])

    def compute(self, memory: PrivateFolder | None) -> Iterator[float]:
        """Encode in short steps, and yield the share that is done after each.

        The first step fetches the models. Each step's vectors are in `memory` when it
        ends, so a caller can stop at any time.
        """
        work = {name: self._text_work(name) for name in self.texts}
        work |= dict.fromkeys(
            self.pictures, np.full(len(self.table), _WORK_OF_A_PICTURE)
        )
        total = sum(int(each.sum()) for each in work.values())
        done = 0
        for amount in chain(
            self._encode_texts(work, memory), self._encode_pictures(work, memory)
        ):
            done += amount
            yield done / total

    def _encode_texts(self, work: _Work, memory: PrivateFolder | None) -> Iterator[int]:
        """Yield the work of each step."""
        if not self.texts:
            return
        stated = self.words.column_kinds | dict.fromkeys(self.pictures, Image.name)
        try:
            chosen = resolve_encoders(self.encoder, None, [self.table], stated)
            encoders = [FittedEncoder.of(encoder) for encoder in chosen.encoder]
        except (ModelUnavailableError, ImportError) as error:
            self.problems.append(_unavailable("texts", "words alone", error))
            return
        for column in self.texts:
            texts = column_texts(self.table, column)
            for rows in _steps(work[column]):
                for encoder in encoders:
                    encode(encoder, [texts[row] for row in rows], memory=memory)
                yield int(work[column][rows].sum())
        self.best = self.best._replace(encoder=self.encoder)

    def _encode_pictures(
        self, work: _Work, memory: PrivateFolder | None
    ) -> Iterator[int]:
        """Yield the work of each step."""
        if not self.pictures:
            return
        try:
            encoder = FittedImageEncoder.of(AUTO)
        except (ModelUnavailableError, ImportError) as error:
            self.problems.append(_unavailable("pictures", "their names", error))
            return
        for column in self.pictures:
            cells = self.table.objects(column)
            for rows in _steps(work[column]):
                try:
                    encoder.vectors(cells[rows], memory, verbose=0)
                except PictureRowError as error:
                    raise ValueError(
                        f"The picture in row {self.numbers[rows[error.row]]} of column "
                        f"{column!r} {error.fault}. Replace it or empty that cell, "
                        "and run the command again."
                    ) from error
                yield int(work[column][rows].sum())
        self._take_up_pictures()

    def _text_work(self, column: ColumnName) -> np.ndarray:
        lengths = np.array([len(text) for text in column_texts(self.table, column)])
        return lengths + _WORK_OF_A_TEXT

    def _take_up_pictures(self) -> None:
        rows = self.words.rows.copy()
        for column in rows.columns.intersection(self.pictures):
            rows[column] = self.table.objects(column)
        kinds = self.words.column_kinds | dict.fromkeys(self.pictures, Image.name)
        self.best = ModelInput(rows, kinds, self.best.encoder, AUTO)


def _kinds_without_pictures(inferred: KindNames, paths: list[str]) -> KindNames:
    """Return how to read the columns of paths and pictures until they are encoded."""
    kinds: KindNames = {}
    for name, kind in inferred.items():
        if kind == Image.name:
            # Ignored paths would not tell rows apart, as their pictures will.
            kinds[name] = Text.name if name in paths else IGNORED
        elif name in paths:
            kinds[name] = kind
    return kinds


def _read_option(option: str | None) -> str | None:
    word = (option or "").strip().casefold()
    if word == "none":
        return None
    return AUTO if word in ("", AUTO) else option


def _check_named_encoder(name: str, texts: list[str]) -> None:
    """Load the model now, as a wrong name must fail before anyone answers."""
    if not texts:
        raise ValueError(
            f"No column holds texts for the encoder {name!r}, so give --encoder auto."
        )
    FittedEncoder.of(name)


def _are_paths(cells: pd.Series) -> bool:
    """Tell whether most cells are pictures' names, whether or not the files exist."""
    sample = sample_pictures(cells.to_numpy(dtype=object))
    return bool(sample) and all(isinstance(cell, str) for cell in sample)


def _resolve(cells: pd.Series, folder: Path) -> list[object]:
    folder = folder.absolute()
    resolved: list[object] = []
    for cell in cells:
        is_path = isinstance(cell, str) and not is_blank_picture(cell)
        resolved.append(_SheetPath(cell, folder) if is_path else cell)
    return resolved


def _steps(work: np.ndarray) -> list[np.ndarray]:
    """Split the rows into steps of equal work. Like lengths are quickest together."""
    order = np.argsort(work, kind="stable")
    step_of_row = work[order].cumsum() // _STEP_WORK
    return np.split(order, np.flatnonzero(np.diff(step_of_row)) + 1)


def _unavailable(subject: str, fallback: str, error: Exception) -> str:
    return (
        f"The models for {subject} are not available, so skhet goes on with "
        f"{fallback}. {without_python(error)}"
    )
