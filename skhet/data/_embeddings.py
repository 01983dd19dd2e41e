"""Word vectors: reading them, and placing labels and column names in label space."""

import bz2
import gzip
import lzma
import os
import re
import unicodedata
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
from sklearn.preprocessing import normalize

from skhet._exceptions import warn

# Listing separators, not letters, keeps scripts with combining marks in one piece.
_SEPARATORS = re.compile(r"[\s!-/:-@\[-`{-~\u2010-\u2027\u3001\u3002]+")
_CAMEL_CASE_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])")


def resolve_embeddings(label_embeddings: Any) -> Any:
    """Return None, an encoder, or a table of vectors that supports `in` and `[]`."""
    if isinstance(label_embeddings, str | os.PathLike):
        return load_vectors(label_embeddings)
    if isinstance(label_embeddings, Mapping):
        shapes = {np.shape(vector) for vector in label_embeddings.values()}
        if len(shapes) != 1 or len(next(iter(shapes))) != 1:
            raise ValueError(
                "label_embeddings must map words to 1-d vectors of one size, but it "
                f"is empty or holds vectors of mixed sizes: {sorted(shapes)}."
            )
    elif label_embeddings is not None and not (
        hasattr(label_embeddings, "key_to_index") or hasattr(label_embeddings, "encode")
    ):
        raise TypeError(
            "label_embeddings must be gensim KeyedVectors (a model's .wv), a path, a "
            "gensim-data name, a mapping, an object with encode(texts), or None; got "
            f"{type(label_embeddings).__name__}."
        )
    return label_embeddings


def embed_phrases(embeddings: Any, phrases: Sequence[Any]) -> tuple[np.ndarray, ...]:
    """Return the positions of the phrases that have a vector, and the unit vectors."""
    if hasattr(embeddings, "encode"):
        vectors = np.asarray(embeddings.encode(list(phrases)), dtype=np.float32)
        if vectors.ndim != 2 or len(vectors) != len(phrases):
            raise ValueError(
                "label_embeddings.encode must return one vector for each text; got "
                f"shape {vectors.shape} for {len(phrases)} texts."
            )
        known = np.flatnonzero(vectors.any(axis=1))
        vectors = vectors[known]
    else:
        found = {i: _phrase_vector(embeddings, text) for i, text in enumerate(phrases)}
        known = np.array([i for i in found if found[i] is not None], dtype=int)
        vectors = np.array([found[i] for i in known.tolist()], dtype=np.float32)
    if not np.isfinite(vectors).all():
        raise ValueError("label_embeddings holds NaN or infinity. Remove such vectors.")
    return known, normalize(vectors) if known.size else np.empty((0, 0), np.float32)


def _word_vector(table: Any, word: Any) -> np.ndarray | None:
    """Return the unit vector of the word's first spelling that is known, or None."""
    spellings = [word]
    if isinstance(word, str):
        plain = unicodedata.normalize("NFC", word)
        spellings += [plain, plain.lower(), plain.capitalize(), plain.upper()]
        if not plain.isascii():
            spellings += [unicodedata.normalize("NFD", s) for s in spellings[1:]]
    # fastText's vectors claim to contain every string.
    vocabulary = getattr(table, "key_to_index", table)
    for spelling in spellings:
        if spelling in vocabulary and (vector := _unit(table[spelling])) is not None:
            return vector
    return None


def _unit(vector: Any) -> np.ndarray | None:
    """Return the vector at length 1, or None for zeros, which have no direction."""
    vector = np.asarray(vector, dtype=np.float32)
    return vector / length if (length := np.linalg.norm(vector)) else None


def _phrase_vector(table: Any, phrase: Any) -> np.ndarray | None:
    """Look the phrase up whole, or else average its known words."""
    vector = _word_vector(table, phrase)
    if vector is not None or not isinstance(phrase, str):
        return vector
    words = _SEPARATORS.split(phrase)
    if len(words) == 1:
        words = _CAMEL_CASE_JOINT.split(phrase)
    if len(words) == 1:
        # Only now may fastText make a vector up from the word's character n-grams.
        return _unit(table[phrase.lower()]) if phrase.lower() in table else None
    found = [_phrase_vector(table, word) for word in words if word]
    known = [vector for vector in found if vector is not None]
    return np.mean(known, axis=0) if known else None


def embed_labels(
    embeddings: Any, labels: Sequence[Any], terms: Mapping[Any, str], owner: str
) -> np.ndarray:
    """Return a unit vector for each label, or name the labels that have none."""
    phrases = [terms.get(label, label) for label in labels]
    # KeyedVectors would take an integer for a position in its vocabulary.
    own_keys = embeddings if isinstance(embeddings, Mapping) else ()
    if nameless := [p for p in phrases if not isinstance(p, str) and p not in own_keys]:
        raise ValueError(
            f"The {owner} has integer labels that nothing names, {nameless}, so they "
            "cannot be looked up in label_embeddings. Name them with label_terms. If "
            "cross_val_predict or an ensemble recoded string labels, pass those "
            "strings, sorted, as classes."
        )
    known, vectors = embed_phrases(embeddings, phrases)
    if unknown := [labels[i] for i in np.setdiff1d(range(len(labels)), known)]:
        raise ValueError(
            f"label_embeddings knows no word of these labels of the {owner}: {unknown}."
            f" Describe them with label_terms, such as {{{unknown[0]!r}: 'some word'}}."
        )
    return _set_apart(labels, vectors.astype(float), owner)


def _set_apart(labels: Sequence[Any], vectors: np.ndarray, owner: str) -> np.ndarray:
    """Add noise to equal label vectors, as no model could tell their classes apart."""
    shared = np.flatnonzero(np.sum(vectors @ vectors.T > 1 - 1e-5, axis=1) > 1).tolist()
    if not shared:
        return vectors
    for i in shared:
        random = np.random.RandomState(zlib.crc32(ascii(labels[i]).encode()))
        vectors[i] += 0.5 * normalize(random.randn(1, vectors.shape[1]))[0]
    warn(
        f"These classes of the {owner} get the same vector from label_embeddings, so "
        f"only labelled rows can tell them apart: {[labels[i] for i in shared]}. Give "
        "them different words with label_terms."
    )
    return normalize(vectors)


def orthogonal_codes(label_sets: Sequence[Sequence[Any]]) -> list[np.ndarray]:
    """Give each distinct label its own axis, and return the vectors of each set."""
    axes: dict[Any, int] = {}
    positions = [
        [axes.setdefault(label, len(axes)) for label in labels] for labels in label_sets
    ]
    codes = np.eye(len(axes))
    return [codes[rows] for rows in positions]


# Files of vectors

# Such as "glove-twitter-25" or "glove-wiki-gigaword-100".
_GENSIM_DATA_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)+")
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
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
    """Read a file of vectors. `modified` and `size` make the cache notice an edit."""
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
    """Read vectors in the text format of word2vec or GloVe.

    gensim's reader fails on keys with spaces, which GloVe's own files have.
    """
    lines: Iterator[bytes]
    lines = (line.removeprefix(b"\xef\xbb\xbf") for line in file if line.strip())
    first = next(lines, b"")
    if header := re.fullmatch(rb"(\d+)\s+(\d+)\s*", first):
        n_announced, size = map(int, header.groups())
    else:
        # With no header, the first line is a word and its vector.
        n_announced = 1
        size = len(first.split()) - 1
        lines = chain([first], lines)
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
