"""The parameter `image_encoder`: loading a model, and turning pictures into vectors."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Protocol, Self, cast

import joblib
import numpy as np
from numpy.typing import ArrayLike

from skhet._records import saved_as
from skhet.data._cache import MemoryLike, compute_once
from skhet.data._pictures import (
    UnreadablePictureError,
    import_pillow,
    is_blank_picture,
    open_picture,
    picture_digest,
)
from skhet.pretrained._auto import is_auto
from skhet.pretrained._hub import locate
from skhet.pretrained._shared import VECTOR_CODEC, ByIdentity, is_same_probe
from skhet.pretrained._vision_graph import AUTO_IMAGE_MODEL, DinoGraph, PinnedImageModel
from skhet.pretrained._vision_torch import TransformersImageModel

if TYPE_CHECKING:
    from PIL.Image import Image as PILImage

# An encoder gets pictures whose shorter side has at most this many pixels.
MAX_PICTURE_SIDE = 1024
# The most vectors that one loaded encoder keeps in memory.
_MAX_KEPT_PICTURES = 250_000
_UNEQUAL_LENGTHS = (
    "image_encoder.encode must return vectors of one length, whatever a picture's "
    "size. Resize the pictures inside it."
)
_BATCH_PICTURES = 16
# The relative change in a probe that another processor's rounding may make.
_PROBE_TOLERANCE = 0.02


class ImageEncoder(Protocol):
    """What turns RGB images into one vector each."""

    def encode(self, images: list["PILImage"], /) -> ArrayLike: ...


class PictureRowError(ValueError):
    """The picture in `row` has a `fault`, which completes "The picture ..."."""

    def __init__(self, row: int, fault: str) -> None:
        super().__init__(row, fault)
        self.row = row
        self.fault = fault


def check_image_encoder(parameter: object) -> None:
    """Refuse anything but None, "auto", a name, a folder or an object with `encode`."""
    has_method = callable(getattr(parameter, "encode", None))
    is_object = has_method and not isinstance(parameter, type)
    if not (is_object or isinstance(parameter, os.PathLike | None)):
        raise TypeError(
            "image_encoder must be a Hugging Face name or folder, an object with "
            f"encode(images), or None; got {parameter!r}."
        )
    if isinstance(parameter, str) and not parameter.strip():
        raise ValueError(
            "image_encoder is an empty string. Name a model, or pass None."
        )


def saved_image_encoder(parameter: object) -> object:
    """Return the parameter with a folder as a string, which any format can save."""
    return os.fspath(parameter) if isinstance(parameter, os.PathLike) else parameter


@saved_as("image encoder", "encoder", "probe", "revision")
@dataclass(frozen=True, eq=False)
class FittedImageEncoder:
    """The model of a fit, and what tells later whether it is still that model."""

    encoder: object  # a PinnedImageModel, a name, a folder or the user's object
    probe: np.ndarray  # its vector of a made-up picture
    revision: str | None = None  # of a model that was named

    @classmethod
    def of(cls, parameter: object) -> Self:
        """Describe the encoder as it is now."""
        encoder = AUTO_IMAGE_MODEL if is_auto(parameter) else parameter
        loaded = _open_image_model(encoder, None)
        revision = None
        if isinstance(loaded.model, TransformersImageModel):
            revision = loaded.model.revision
        return cls(encoder, loaded.probe, revision)

    def for_saving(self) -> Self:
        return replace(self, encoder=saved_image_encoder(self.encoder))

    def vectors(self, cells: np.ndarray, memory: object, verbose: int) -> np.ndarray:
        """Return the float32 vector of each picture, and zeros for a blank cell.

        A content is encoded once in a process, and once for good with a `memory`.
        """
        rows = [row for row, cell in enumerate(cells) if not is_blank_picture(cell)]
        vectors = np.zeros((len(cells), len(self.probe)), dtype=np.float32)
        if rows:
            vectors[rows] = self._open().read(cells, rows, memory, verbose)
        return vectors

    def _open(self) -> "_LoadedImageModel":
        loaded = _open_image_model(self.encoder, self.revision)
        if not is_same_probe(loaded.probe, self.probe, _PROBE_TOLERANCE):
            raise ValueError(
                f"The image_encoder {str(self.encoder)[:100]!r} no longer gives the "
                "vectors that it gave when this model was fitted, so its weights have "
                "changed. Restore them, or fit again."
            )
        return loaded


@dataclass(eq=False)
class _LoadedImageModel:
    """An encoder in this process, and the vectors that it has given."""

    model: ImageEncoder
    name: Callable[[], object]  # what tells it from others in any process
    side: int = MAX_PICTURE_SIDE
    kept: dict[bytes, np.ndarray] = field(default_factory=dict)

    @cached_property
    def probe(self) -> np.ndarray:
        # Saved models hold the vector of this picture, so it may never change.
        y, x = np.mgrid[:224, :224]
        pixels = np.dstack([x, y, 255 * ((x // 32 + y // 32) % 2)]).astype(np.uint8)
        return np.nan_to_num(self._encode([import_pillow().fromarray(pixels)])[0])

    @cached_property
    def identity(self) -> str | None:
        with suppress(Exception):  # locks, sockets and C objects each raise their own
            return joblib.hash(["pictures", self.name(), self.probe, self.side])
        return None

    def read(
        self, cells: np.ndarray, rows: list[int], memory: object, verbose: int
    ) -> list[np.ndarray]:
        """Return the vectors of these rows' pictures."""
        digests = _digests(cells, rows)
        # Of the copies of a broken picture, the first is named.
        first_rows = dict(zip(reversed(digests), reversed(rows), strict=True))

        def compute(batch: list[int]) -> list[np.ndarray]:
            batch_rows = [first_rows[digests[position]] for position in batch]
            images = []
            for row in batch_rows:
                with _in_row(row):
                    images.append(open_picture(cells[row], self.side))
            vectors = self._encode(images)
            if vectors.shape[1] != len(self.probe):
                raise ValueError(_UNEQUAL_LENGTHS)
            is_finite = np.isfinite(vectors).all(axis=1)
            if not is_finite.all():
                row = batch_rows[is_finite.argmin()]
                raise PictureRowError(row, "gets NaN or infinity from the encoder")
            return list(vectors)

        if len(self.kept) > _MAX_KEPT_PICTURES + len(rows):
            self.kept = {}
        return compute_once(
            digests,
            compute,
            self.kept,
            codec=VECTOR_CODEC,
            batch_size=_BATCH_PICTURES,
            memory=cast(MemoryLike, memory),
            identity=lambda: self.identity,
            activity="Encoding pictures",
            verbose=verbose,
        )

    def _encode(self, images: list["PILImage"]) -> np.ndarray:
        encoded = self.model.encode(images)
        if isinstance(encoded, list) and len(set(map(np.shape, encoded))) > 1:
            raise ValueError(_UNEQUAL_LENGTHS)
        vectors = np.asarray(encoded, dtype=np.float32).copy()
        if vectors.ndim != 2 or len(vectors) != len(images) or not vectors.size:
            raise ValueError(
                "image_encoder.encode must return one vector for each image; got shape "
                f"{vectors.shape} for {len(images)} image(s)."
            )
        return vectors


def _digests(cells: np.ndarray, rows: Sequence[int]) -> list[bytes]:
    """Hash each row's picture. `explain` repeats cells, which are read only once."""
    by_cell: dict[int, bytes] = {}
    for row in rows:
        if id(cells[row]) not in by_cell:
            with _in_row(row):
                by_cell[id(cells[row])] = picture_digest(cells[row])
    return [by_cell[id(cells[row])] for row in rows]


@contextmanager
def _in_row(row: int) -> Iterator[None]:
    try:
        yield
    except UnreadablePictureError as error:
        raise PictureRowError(row, str(error)) from error.__cause__


def _open_image_model(encoder: object, revision: str | None) -> _LoadedImageModel:
    """Return the model, which is loaded once a process."""
    import_pillow()  # before a download
    if isinstance(encoder, PinnedImageModel):
        return _load_pinned(encoder)
    if not isinstance(encoder, str | os.PathLike):
        return _hold_object(ByIdentity(cast(ImageEncoder, encoder)))
    name, stamps = locate(encoder)
    if revision == _newest_revisions.get(name):
        revision = None  # which is loaded already
    return _load_named(name, revision, stamps)


# The revision that each name stood for, when this process loaded it.
_newest_revisions: dict[str, str | None] = {}


@lru_cache(maxsize=1)
def _load_pinned(pinned: PinnedImageModel) -> _LoadedImageModel:
    return _LoadedImageModel(DinoGraph(pinned), lambda: repr(pinned), 2 * pinned.side)


@lru_cache(maxsize=2)
def _load_named(name: str, revision: str | None, stamps: object) -> _LoadedImageModel:
    """Load a name or a folder. `stamps` makes the cache notice rewritten files."""
    model = TransformersImageModel(name, revision)
    if revision is None:
        _newest_revisions[name] = model.revision
    return _LoadedImageModel(model, lambda: [name, model.revision, stamps])


@lru_cache(maxsize=2)
def _hold_object(key: ByIdentity[ImageEncoder]) -> _LoadedImageModel:
    return _LoadedImageModel(key.model, lambda: key.model)
