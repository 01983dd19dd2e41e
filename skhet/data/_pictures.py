"""Cells that hold pictures: recognising, hashing and decoding them.

A picture is a path, the bytes of a file, or a PIL image. Only decoding imports Pillow.
"""

import hashlib
import io
import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from math import ceil
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, TypeGuard

import numpy as np
import pandas as pd

from skhet.data._spelling import is_gap_mark, is_gap_word

if TYPE_CHECKING:
    from PIL.Image import Image as PILImage

# A larger picture is refused before it is decoded.
MAX_PICTURE_PIXELS = 80_000_000
MAX_PICTURE_BYTES = 100_000_000

_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".gif",
    ".bmp",
    ".tif",
    ".tiff",
    ".webp",
    ".avif",
    ".heic",
    ".heif",
    ".pgm",
    ".ppm",
)
# Not all that Pillow knows: it would hand PostScript to another program.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "AVIF", "HEIF", "PPM")
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|BM.{4}\0{4}|II[*+]\0|MM\0[*+]|RIFF.{4}WEBP"
    rb"|.{4}ftyp(avi[fs]|hei[cx]|mif1)|P[56]\s+\d+\s+\d+\s+\d+\s",
    re.DOTALL,
)
_URL = re.compile(r"\s*([a-z][a-z\d+.-]+:)?//", re.IGNORECASE)
_EXIF_ORIENTATION = 0x0112
_SAMPLE_CELLS = 100
_MAX_GAP_LENGTH = 30


class UnreadablePictureError(ValueError):
    """A picture cannot be decoded. The text completes "The picture ...".

    The caller adds the row and the column.
    """


def is_pil_image(cell: object) -> TypeGuard["PILImage"]:
    """Tell whether a cell is a PIL image, without importing Pillow."""
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(cell, module.Image)


def is_picture(cell: object) -> bool:
    """Recognise a picture by its type, first bytes or suffix. A URL does not count."""
    if isinstance(cell, str | os.PathLike):
        path = os.fsdecode(cell)
        return path.rstrip()[-5:].lower().endswith(_SUFFIXES) and not _URL.match(path)
    if isinstance(cell, bytes | bytearray):
        return bool(_SIGNATURE.match(cell))
    return is_pil_image(cell)


def is_blank_picture(cell: object) -> bool:
    """Tell whether a cell is empty, or holds a mark such as "n/a"."""
    if isinstance(cell, str):
        text = cell.strip()
        is_short = len(text) <= _MAX_GAP_LENGTH
        return not text or (is_short and (is_gap_mark(text) or is_gap_word(text)))
    if isinstance(cell, bytes | bytearray):
        return not cell
    return pd.isna(cell) is True


def sample_pictures(cells: np.ndarray) -> list[object]:
    """Return some of a column's pictures, or none unless most of its cells are such."""
    spread = chain(cells[:: len(cells) // _SAMPLE_CELLS + 1], cells)
    filled = (cell for cell in spread if not is_blank_picture(cell))
    sample = list(islice(filled, _SAMPLE_CELLS))
    pictures = [cell for cell in sample if is_picture(cell)]
    return pictures if 2 * len(pictures) > len(sample) else []


def holds_pictures(cells: np.ndarray) -> bool:
    """Tell whether a column holds pictures. File names count only if a file exists."""
    return any(
        not isinstance(cell, str | os.PathLike) or os.path.isfile(_as_path(cell))
        for cell in sample_pictures(cells)
    )


def describe_picture(cell: object) -> str:
    """Return a picture's path, or else a few words on it."""
    if isinstance(cell, str | os.PathLike):
        return os.fsdecode(cell)
    if isinstance(cell, bytes | bytearray):
        return f"<picture of {len(cell):,} bytes>"
    if is_pil_image(cell):
        name = os.fsdecode(getattr(cell, "filename", ""))
        return name or f"<picture of {cell.width} x {cell.height} pixels>"
    return f"<{type(cell).__name__}>"


def picture_digest(cell: object) -> bytes:
    """Return a hash of the picture's content, whatever its file is called."""
    if not is_pil_image(cell):
        return hashlib.sha256(_file_content(cell)).digest()
    with _decoding():
        _check_pixels(cell)
        pixels = cell.tobytes()
        looks = [cell.mode, cell.size, cell.getpalette("RGBA"), _orientation(cell)]
    looks += [cell.info.get("transparency"), cell.info.get("icc_profile")]
    digest = hashlib.sha256(repr(looks).encode())
    digest.update(pixels)
    return digest.digest()


def open_picture(cell: object, side: int) -> "PILImage":
    """Return a new RGB image, as a viewer shows it on white.

    It is shrunk, if need be, until its shorter side has `side` pixels.
    """
    pillow = import_pillow()
    with _decoding():
        if is_pil_image(cell):
            _check_pixels(cell)
            return _as_shown(cell, side)
        pillow.init()
        formats = [name for name in _FORMATS if name in pillow.OPEN]
        with pillow.open(io.BytesIO(_file_content(cell)), formats=formats) as image:
            _check_pixels(image)
            image.draft(None, (side, side))  # a JPEG can be decoded at a smaller size
            return _as_shown(image, side)


def import_pillow() -> ModuleType:
    """Return `PIL.Image`, or say how to install it."""
    try:
        from PIL import Image
    except ImportError as error:
        raise ImportError(
            "Pictures need Pillow. Install it with: pip install pillow"
        ) from error
    return Image


def _as_path(cell: str | os.PathLike[str]) -> str:
    return os.path.expanduser(cell.strip() if isinstance(cell, str) else cell)


def _file_content(cell: object) -> bytes | bytearray:
    if isinstance(cell, bytes | bytearray):
        _check_bytes(len(cell))
        return cell
    if not isinstance(cell, str | os.PathLike):
        raise UnreadablePictureError("is no path, bytes or PIL image")
    if _URL.match(os.fsdecode(cell)):
        raise UnreadablePictureError("is a URL, and skhet downloads no picture")
    path = Path(_as_path(cell))
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        where = "" if path.is_absolute() else f" from the folder {Path.cwd()}"
        raise UnreadablePictureError(f"is missing{where}") from None
    except OSError as error:
        raise UnreadablePictureError(f"cannot be read ({error.strerror})") from None
    if not stat.S_ISREG(status.st_mode):
        raise UnreadablePictureError("is not a file")
    _check_bytes(status.st_size)
    try:
        return path.read_bytes()
    except OSError as error:
        raise UnreadablePictureError(f"cannot be read ({error.strerror})") from None


def _check_bytes(n_bytes: int) -> None:
    if n_bytes > MAX_PICTURE_BYTES:
        raise UnreadablePictureError(
            f"has {n_bytes:,} bytes, and the limit is {MAX_PICTURE_BYTES:,}"
        )


def _check_pixels(image: "PILImage") -> None:
    n_pixels = image.width * image.height
    if n_pixels > MAX_PICTURE_PIXELS:
        raise UnreadablePictureError(
            f"has {n_pixels:,} pixels, and the limit is {MAX_PICTURE_PIXELS:,}"
        )
    if not n_pixels:
        raise UnreadablePictureError("has no pixels")


@contextmanager
def _decoding() -> Iterator[None]:
    """Turn Pillow's errors, of which each format has its own, into one."""
    pillow = import_pillow()
    try:
        yield
    except (UnreadablePictureError, MemoryError):
        raise
    except (pillow.DecompressionBombError, pillow.DecompressionBombWarning):
        limit = min(MAX_PICTURE_PIXELS, pillow.MAX_IMAGE_PIXELS)
        raise UnreadablePictureError(
            f"has too many pixels, as the limit is {limit:,}"
        ) from None
    except pillow.UnidentifiedImageError:
        raise UnreadablePictureError("is broken, or of an unknown format") from None
    except Exception as error:
        cause = f" ({error})" if str(error) else ""
        raise UnreadablePictureError(f"is broken or closed{cause}") from error


def _orientation(image: "PILImage") -> object:
    with suppress(Exception):  # a viewer shows a picture whose EXIF is damaged
        return image.getexif().get(_EXIF_ORIENTATION)
    return None


def _as_shown(image: "PILImage", side: int) -> "PILImage":
    """Return the image upright, opaque, in sRGB, and shrunk to the shorter `side`."""
    from PIL import ImageOps

    image.load()
    profile = image.info.get("icc_profile")
    if _orientation(image) not in (None, 1):
        with suppress(Exception):
            image = ImageOps.exif_transpose(image) or image
    shown = _opaque(_in_eight_bits(image))
    scale = side / min(shown.size)
    if scale < 1:
        shown.thumbnail((ceil(scale * shown.width), ceil(scale * shown.height)))
    shown = _in_srgb(shown, profile)
    shown.info.clear()  # or an encoder might turn it again
    return shown


def _in_eight_bits(image: "PILImage") -> "PILImage":
    """Scale grey of 16 or 32 bits to 8. Pillow's `convert` would clip it to white."""
    if not image.mode.startswith(("I", "F")):
        return image
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    brightest = float(values.max())
    white = 65535.0
    if not image.mode.startswith("I;16"):  # other modes have no fixed range
        whites = (1.0, 255.0, 65535.0, brightest)
        white = next(level for level in whites if brightest <= level)
    if "transparency" in image.info:
        values[values == image.info["transparency"]] = white
    grey = np.rint(values.clip(min=0) * (255 / white)).astype(np.uint8)
    return import_pillow().fromarray(grey)


def _opaque(image: "PILImage") -> "PILImage":
    """Return a copy in RGB or CMYK, with white behind what is transparent."""
    if not image.has_transparency_data:
        return image.convert("CMYK" if image.mode == "CMYK" else "RGB")
    layer = (image.convert("LA") if image.mode == "La" else image).convert("RGBA")
    page = import_pillow().new("RGB", image.size, "white")
    page.paste(layer, mask=layer)
    return page


def _in_srgb(image: "PILImage", profile: bytes | None) -> "PILImage":
    """Follow an embedded colour profile, unless it does not suit the picture."""
    if profile:
        with suppress(Exception):  # Pillow may also be built without colour management
            from PIL import ImageCms

            srgb = ImageCms.createProfile("sRGB")
            converted = ImageCms.profileToProfile(
                image, io.BytesIO(profile), srgb, outputMode="RGB"
            )
            image = converted or image
    return image if image.mode == "RGB" else image.convert("RGB")
