"""The word2vec formats, text and binary, which GloVe and fastText's .vec share.

gensim's reader trusts the header, and splits a line at every space. Published files
have keys with spaces, keys cut inside a character, and headers that count too few.
"""

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import IO

import numpy as np

_HEADER = re.compile(rb"\s*(\d+)\s+([1-9]\d*)\s*")
_NUMBER = re.compile(rb"[-+]?(\.?\d[\d.,]*([eE][-+]?\d+)?|nan|inf)")
_CHUNK_BYTES = 2**20

Record = tuple[bytes, bytes]  # a key, and its vector as little-endian float32


@dataclass(frozen=True, eq=False)
class WordVectors:
    """A table of vectors, with the part of `KeyedVectors` that skhet uses."""

    key_to_index: dict[str, int]
    vectors: np.ndarray

    def __contains__(self, word: object) -> bool:
        return word in self.key_to_index

    def __getitem__(self, word: str) -> np.ndarray:
        return self.vectors[self.key_to_index[word]]


def read_word2vec(file: IO[bytes]) -> WordVectors:
    """Read a file with or without a header. Raises EOFError if it is cut off."""
    sample = [line for _, line in islice(_lines(file), 100)]
    if not sample:
        raise EOFError("it is empty")
    if header := _HEADER.fullmatch(sample[0]):
        n_promised, size = map(int, header.groups())
        is_text = len(sample) > 1 and _count_numbers(sample[1]) >= min(size, 2)
    else:
        sizes = Counter(sorted(map(_count_numbers, sample)))
        n_promised, size, is_text = 0, sizes.most_common(1)[0][0], True
    lines = _lines(file)
    if header:
        next(lines)
    records = (
        _text_records(lines, size, header is not None)
        if is_text
        else _binary_records(file, size)
    )
    positions: dict[str, int] = {}
    values = bytearray()
    for position, (key, vector) in enumerate(records):
        # word2vec cuts a long key at a number of bytes, even inside a character.
        positions.setdefault(key.decode(errors="replace"), position)
        values += vector
    vectors = np.frombuffer(values, dtype="<f4").reshape(-1, size)
    if len(vectors) < n_promised:
        raise EOFError(f"it has {len(vectors)} of the {n_promised} words it announces")
    return WordVectors(positions, vectors)


def _lines(file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield the lines that are not blank, from the start, with their numbers."""
    file.seek(0)
    if file.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
        file.seek(0)
    return ((n, line) for n, line in enumerate(file, start=1) if not line.isspace())


def _count_numbers(line: bytes) -> int:
    """Count the numbers at the end of a line, short of its first field."""
    fields = line.split()[0 if line[:1].isspace() else 1 :]
    return len(list(takewhile(_NUMBER.fullmatch, reversed(fields))))


def _text_records(
    lines: Iterator[tuple[int, bytes]], size: int, has_header: bool
) -> Iterator[Record]:
    for number, line in lines:
        try:
            yield _text_record(line, size, has_header)
        except ValueError:
            if size and _count_numbers(line) < size and not line.endswith(b"\n"):
                raise EOFError(f"it ends inside line {number}") from None
            shown = line.decode(errors="replace").strip()
            raise ValueError(
                f"Line {number} ({shown[:60]!r}) is not a word and {size or 'some'} "
                "numbers. Expected UTF-8 lines of one size that end in a line feed, "
                "with decimal points, and spaces or tabs between the fields."
            ) from None


def _text_record(line: bytes, size: int, has_header: bool) -> Record:
    key, *numbers = line.rsplit(None, size)
    if line[:1].isspace() and len(numbers) == size - 1:
        key, numbers = b" ", [key, *numbers]
    # A carriage return alone would make one key of the whole file.
    if not numbers or len(numbers) != size or b"\r" in key.strip():
        raise ValueError
    key = key.strip()
    if n_spare := _count_numbers(key):
        # "route 66" is a key if a tab ends it or a header gives the size. Otherwise
        # the vector may be too long.
        is_marked = line.startswith(key + b"\t") and b"\t" not in key
        if not (is_marked or (has_header and n_spare == 1 and b"." not in key)):
            raise ValueError
    return key, np.array(list(map(float, numbers)), dtype="<f4").tobytes()


def _binary_records(file: IO[bytes], size: int) -> Iterator[Record]:
    rest = b""
    while chunk := file.read(_CHUNK_BYTES):
        data, start = rest + chunk, 0
        while 0 <= (space := data.find(b" ", start)) < len(data) - 4 * size:
            end = space + 1 + 4 * size
            yield data[start:space].lstrip(b"\r\n"), data[space + 1 : end]
            start = end
        rest = data[start:]
    if rest.strip():
        raise EOFError("it ends inside a vector")
