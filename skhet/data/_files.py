"""Replacing a file in one step."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a file to write, which replaces `path` unless the block raises."""
    # It keeps the suffix, by which joblib chooses the compression.
    draft = path.with_name(f".{uuid4().hex[:8]}.{path.name}")
    try:
        with draft.open("xb") as file:
            if path.exists():
                # Before the write, so that nobody else can read a private file's draft.
                draft.chmod(path.stat().st_mode | stat.S_IWUSR)
            yield draft
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
