"""Reading word vectors from a file or from gensim-data, once per process."""

import bz2
import gzip
import lzma
import os
import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any
from zipfile import ZipFile

import numpy as np

# Such as "glove-twitter-25" or "glove-wiki-gigaword-100".
_GENSIM_DATA_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)+")
_OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_GENSIM_SUFFIXES = (".kv", ".model", ".wordvectors", ".gensim")
_FASTTEXT_START = b"\xba\x16\x4f\x2f"


def load_vectors(location: str | os.PathLike[str]) -> Any:
    """Return the table of vectors at a path, or that of a gensim-data name."""
    path = Path(location).expanduser()
    if path.is_file():
        status = path.stat()
        return _read_once(path.absolute(), status.st_mtime_ns, status.st_size)
    if isinstance(location, str) and _GENSIM_DATA_NAME.fullmatch(location):
        return _download(location)
    raise FileNotFoundError(
        f"label_embeddings: there is no vector file at {str(path)!r}. Give the path of "
        "a word2vec, GloVe, fastText or gensim file."
    )


@lru_cache(maxsize=4)
def _read_once(path: Path, modified: int, size: int) -> Any:
    """The last two arguments are there so that a changed file is read again."""
    try:
        return _read(path)
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # each format and each compression has its own
        raise ValueError(
            f"label_embeddings: cannot read {str(path)!r}: {error} Check that the file "
            "is not cut off, and that its suffix tells its format: .bin for word2vec's "
            "and fastText's binary files, .kv or .model for gensim's, and any other "
            "for text, followed by .gz, .bz2, .xz or .zip if it is compressed."
        ) from error


def _read(path: Path) -> Any:
    if path.suffix == ".zip":
        with ZipFile(path) as archive, TemporaryDirectory() as folder:
            names = [n for n in archive.namelist() if not re.search("^__MACOSX|/$", n)]
            if len(names) != 1:
                raise ValueError(f"It holds the files {names}. Extract one.")
            return _read(Path(archive.extract(names[0], folder)))
    suffix = Path(path.stem).suffix if path.suffix in _OPENERS else path.suffix
    with _OPENERS.get(path.suffix, open)(path, "rb") as file:
        if suffix not in (".bin", *_GENSIM_SUFFIXES):
            return _read_text(file)
        is_fasttext = file.read(4) == _FASTTEXT_START  # both formats end in .bin
    from gensim.models import KeyedVectors, fasttext

    if suffix != ".bin":
        saved = KeyedVectors.load(str(path))
        return getattr(saved, "wv", saved)
    if is_fasttext:
        return fasttext.load_facebook_vectors(str(path))
    return KeyedVectors.load_word2vec_format(
        path, binary=True, unicode_errors="replace"
    )


def _read_text(file: IO[bytes]) -> dict[str, np.ndarray]:
    """gensim's reader fails on keys with spaces, which GloVe's own files have."""
    lines: Iterator[bytes]
    lines = (line.removeprefix(b"\xef\xbb\xbf") for line in file if line.strip())
    first = next(lines, b"")
    if header := re.fullmatch(rb"(\d+)\s+(\d+)\s*", first):
        n_announced, size = map(int, header.groups())
    else:
        n_announced, size, lines = 1, len(first.split()) - 1, chain([first], lines)
    vectors: dict[str, np.ndarray] = {}
    for line in lines:
        key, *numbers = (b"|" + line).rsplit(None, size)  # the key may be a space
        try:
            if size < 1 or len(numbers) != size or re.search(rb"\s-?\d+\.\d+$", key):
                raise ValueError
            vector = np.array(numbers, dtype=np.float32)
        except ValueError:
            raise ValueError(
                f"The line {line[:60]!r} is not a word and as many numbers as the "
                "first, with decimal points and a line feed."
            ) from None
        vectors.setdefault(key[1:].decode(errors="replace"), vector)
        n_announced -= 1
    if n_announced > 0:
        raise EOFError(f"It lacks {n_announced} of the words that it announces.")
    return vectors


@cache
def _download(name: str) -> Any:
    from gensim import downloader

    try:
        if name in downloader.info()["corpora"]:
            raise ValueError(f"{name!r} is a corpus, not word vectors")
        return downloader.load(name)
    except Exception as error:  # gensim raises a bare Exception on a bad checksum
        raise ValueError(
            f"label_embeddings: {name!r} is not a file, and gensim-data could not "
            f"download it ({error}). Check the name and the connection, or give the "
            "path of a vector file."
        ) from error
