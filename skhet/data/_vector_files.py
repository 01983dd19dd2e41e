"""Reading word vectors from a file or from gensim-data, once per process."""

import os
import re
import zlib
from collections import Counter
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

# Such as "glove-twitter-25" or "glove-wiki-gigaword-100".
_GENSIM_DATA_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)+")
_HEADER = re.compile(rb"(\xef\xbb\xbf)?\s*\d+\s+\d+\s*")
_WORD_AND_NUMBERS = re.compile(rb"\S+(\s+[-+.,\deE]+|\s+-?nan|\s+-?inf)+\s*")
_PICKLE_START = b"\x80"


def load_vectors(location: str | os.PathLike[str]) -> Any:
    """Return the `KeyedVectors` at a path, or those of a gensim-data name."""
    path = Path(location).expanduser()
    if path.is_file():
        status = path.stat()
        return _read_file(str(path.resolve()), status.st_mtime_ns, status.st_size)
    if isinstance(location, str) and _GENSIM_DATA_NAME.fullmatch(location):
        return _download(location)
    raise FileNotFoundError(
        f"label_embeddings: there is no vector file at {str(path)!r}. Give the path of "
        "a word2vec, GloVe, fastText .vec or gensim file."
    )


def _import_gensim() -> Any:
    try:
        import gensim.downloader
    except ImportError as error:
        raise ImportError(
            "Vector files and gensim-data names need gensim. Install it, or pass a "
            "mapping or an encoder as label_embeddings."
        ) from error
    return gensim


@lru_cache(maxsize=4)
def _read_file(path: str, modified: int, size: int) -> Any:
    """The last two arguments are there so that a changed file is read again."""
    gensim = _import_gensim()
    try:
        with gensim.utils.open(path, "rb") as file:
            first, second = file.readline(), file.readline()
            if first.startswith(_PICKLE_START):
                saved = gensim.models.KeyedVectors.load(path)
                return getattr(saved, "wv", saved)
            has_header = _HEADER.fullmatch(first) is not None
            binary = has_header and not _WORD_AND_NUMBERS.fullmatch(second)
            file.seek(len(first) if has_header else 0)
            n_lines = None if binary else _count_lines(file)
        return gensim.models.KeyedVectors.load_word2vec_format(
            path,
            binary=binary,
            no_header=not has_header,
            # Without a header, gensim would take blank lines at the end for words.
            limit=None if has_header else n_lines,
            encoding="utf-8-sig",
        )
    except (ValueError, TypeError, EOFError, OSError, UnpicklingError, zlib.error) as e:
        raise ValueError(
            f"label_embeddings: cannot read {path!r} ({e}). The file is cut off, holds "
            "vectors of mixed sizes, or is not a UTF-8 word2vec, GloVe, fastText .vec "
            "or gensim file. Download or export it again."
        ) from e


def _count_lines(file: Iterable[bytes]) -> int:
    """Count the vectors. gensim would repeat the one number of a line cut short."""
    sizes = Counter(len(line.split()) - 1 for line in file if not line.isspace())
    if len(sizes) != 1:
        raise ValueError(f"its lines hold {sorted(sizes)} numbers")
    return sizes.total()


@cache
def _download(name: str) -> Any:
    gensim = _import_gensim()
    try:
        vectors = gensim.downloader.load(name)
    except Exception as error:  # gensim raises a bare Exception on a bad checksum
        raise ValueError(
            f"label_embeddings: {name!r} is not a file, and gensim-data could not "
            f"download it ({error}). Check the name and the connection, or give the "
            "path of a vector file."
        ) from error
    if not isinstance(vectors, gensim.models.KeyedVectors):
        raise ValueError(f"label_embeddings: {name!r} is a corpus, not word vectors.")
    return vectors
