"""Refusing files that are too large or damaged."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MAX_BYTES = 200_000_000
MAX_ROWS = 200_000
MAX_CELLS = 10_000_000
# Empty rows are no data, but take memory too.
MAX_LINES = 2 * MAX_ROWS + 50
LIMITS = (
    f"the limit of {MAX_ROWS:,} rows, {MAX_CELLS:,} cells or "
    f"{MAX_BYTES // 10**6} MB unpacked"
)


class TooLargeError(ValueError):
    """A file is over the limits."""


def check_size(
    path: Path, *, n_bytes: int = 0, n_rows: int = 0, n_lines: int = 0, n_cells: int = 0
) -> None:
    is_too_long = n_rows > MAX_ROWS or n_lines > MAX_LINES
    if is_too_long or n_bytes > MAX_BYTES or n_cells > MAX_CELLS:
        raise TooLargeError(f"{path} is over {LIMITS}, so label a part of it.")


@contextmanager
def reading_as(path: Path, kind: str) -> Iterator[None]:
    """Give one message for the many errors that libraries raise for a damaged file."""
    try:
        yield
    except TooLargeError:
        raise
    except Exception as error:
        raise ValueError(
            f"{path} is damaged, has a password or is not {kind} ({error})."
        ) from error
