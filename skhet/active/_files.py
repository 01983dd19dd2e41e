"""Replacing a saved file in one step."""

import os
import shutil
from pathlib import Path
from typing import Any
from uuid import uuid4

import joblib


def dump_atomically(value: Any, path: Any, *, spare: Any = None) -> None:
    """Write beside `path` and then rename. The file `spare` is never replaced."""
    target = Path(path).expanduser().resolve()
    if spare is not None and target == Path(spare).expanduser().resolve():
        raise ValueError(f"{path} is the journal. Save the learner to another file.")
    # joblib chooses the compression by the ending.
    draft = target.with_name(f".{uuid4().hex[:8]}.{target.name}")
    try:
        joblib.dump(value, draft)
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
