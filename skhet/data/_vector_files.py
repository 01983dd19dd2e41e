"""Reading word vectors from a file or from gensim-data, once per process."""

import bz2
import gzip
import lzma
import os
import re
import shutil
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, lru_cache
from pathlib import Path
from pickle import UnpicklingError
from tempfile import TemporaryDirectory
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from skhet.data._vector_formats import read_word2vec

# Such as "glove-twitter-25" or "glove-wiki-gigaword-100".
_GENSIM_DATA_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)+")
# Formats are told by their first bytes, as download caches drop a file's suffix.
_COMPRESSIONS: dict[str, tuple[bytes, Callable[..., Any]]] = {
    ".gz": (b"\x1f\x8b", gzip.open),
    ".bz2": (b"BZh", bz2.open),
    ".xz": (b"\xfd7zXZ", lzma.open),
}
_ZIP_START = b"PK\x03\x04"
_PICKLE_START = b"\x80"
_FASTTEXT_START = b"\xba\x16\x4f\x2f"
_DAMAGE = (EOFError, UnpicklingError, zlib.error, lzma.LZMAError, BadZipFile)


def load_vectors(location: str | os.PathLike[str]) -> Any:
    """Return the table of vectors at a path, or that of a gensim-data name."""
    path = Path(location).expanduser()
    if path.is_file():
        status = path.stat()
        return _read_file(path.absolute(), status.st_mtime_ns, status.st_size)
    if isinstance(location, str) and _GENSIM_DATA_NAME.fullmatch(location):
        return _download(location)
    raise FileNotFoundError(
        f"label_embeddings: there is no vector file at {str(path)!r}. Give the path of "
        "a word2vec, GloVe, fastText or gensim file."
    )


def _import_gensim() -> Any:
    try:
        import gensim.downloader
    except ImportError as error:
        raise ImportError(
            "gensim's files, fastText's .bin and gensim-data names need gensim. "
            "Install it, or give a word2vec, GloVe or fastText .vec file."
        ) from error
    return gensim


@lru_cache(maxsize=4)
def _read_file(path: Path, modified: int, size: int) -> Any:
    """The last two arguments are there so that a changed file is read again."""
    prefix = f"label_embeddings: cannot read {str(path)!r}."
    try:
        with ExitStack() as stack:
            file, suffixes = _unpack(stack.enter_context(path.open("rb")), stack)
            if _starts_with(file, _FASTTEXT_START) or _starts_with(file, _PICKLE_START):
                return _read_model(path, file, suffixes)
            return read_word2vec(file)
    except _DAMAGE as error:
        raise ValueError(
            f"{prefix} The file is cut off or damaged ({error}). Download or export "
            "it again."
        ) from error
    except (ValueError, OSError, NotImplementedError) as error:
        raise ValueError(f"{prefix} {error}") from error


def _starts_with(file: IO[bytes], start: bytes) -> bool:
    found = file.read(len(start))
    file.seek(0)
    return found == start


def _unpack(file: IO[bytes], stack: ExitStack) -> tuple[IO[bytes], list[str]]:
    """Return the plain content, and the usual suffix of each layer around it."""
    if _starts_with(file, _ZIP_START):
        archive = stack.enter_context(ZipFile(file))
        names = archive.namelist()
        names = [n for n in names if not (n.endswith("/") or n.startswith("__MACOSX/"))]
        if len(names) != 1:
            raise ValueError(
                f"The archive holds {len(names)} files: {names}. Extract the one that "
                "you want, and give its path."
            )
        inner, suffixes = _unpack(stack.enter_context(archive.open(names[0])), stack)
        return inner, [*suffixes, ".zip"]
    for suffix, (start, opener) in _COMPRESSIONS.items():
        if _starts_with(file, start):
            inner, suffixes = _unpack(stack.enter_context(opener(file)), stack)
            return inner, [*suffixes, suffix]
    return file, []


def _read_model(path: Path, file: IO[bytes], suffixes: list[str]) -> Any:
    """Read a model with gensim, which takes only a path, and trusts its suffix."""
    gensim = _import_gensim()
    is_fasttext = _starts_with(file, _FASTTEXT_START)
    # Large arrays lie in files of their own: beside a link, or beside its target.
    if not Path(f"{path}.vectors.npy").exists() and path.resolve().suffix:
        path = path.resolve()
    expected = [path.suffix] if path.suffix in _COMPRESSIONS else []
    with TemporaryDirectory() as folder:
        if suffixes != expected:
            path = Path(folder, "model")
            with path.open("wb") as copy:
                shutil.copyfileobj(file, copy)
        if is_fasttext:
            try:
                return gensim.models.fasttext.load_facebook_vectors(str(path))
            except (NotImplementedError, OSError):
                raise
            except Exception as error:  # of struct, of NumPy, or a failed assertion
                raise EOFError(error) from error
        return _load_saved(gensim, path)


def _load_saved(gensim: Any, path: Path) -> Any:
    with suppress(AttributeError):  # a pickle of anything else
        saved = gensim.models.KeyedVectors.load(str(path))
        if isinstance(
            vectors := getattr(saved, "wv", saved), gensim.models.KeyedVectors
        ):
            return vectors
    raise ValueError(
        "It is a pickle, but not of gensim's word vectors. Load it yourself, and pass "
        "a mapping from words to vectors."
    )


@cache
def _download(name: str) -> Any:
    gensim = _import_gensim()
    corpora = {}
    # With no catalogue, `load` fails too, and says why.
    with suppress(OSError, ValueError):
        corpora = gensim.downloader.info()["corpora"]
    if name in corpora:
        raise ValueError(f"label_embeddings: {name!r} is a corpus, not word vectors.")
    try:
        return gensim.downloader.load(name)
    except Exception as error:  # gensim raises a bare Exception on a bad checksum
        raise ValueError(
            f"label_embeddings: {name!r} is not a file, and gensim-data could not "
            f"download it ({error}). Check the name and the connection, or give the "
            "path of a vector file."
        ) from error
