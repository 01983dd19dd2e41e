"""The files that the command keeps beside a sheet, and the options in them."""

import json
import os
import re
from argparse import Namespace
from collections.abc import Collection
from hashlib import blake2b
from pathlib import Path
from typing import cast

from skhet._persistence import replacing
from skhet.app._messages import report
from skhet.app._sheet import folded

REMEMBERED = {
    **dict.fromkeys(["classes", "use", "ignore", "weak_labels", "source"], list),
    **dict.fromkeys(["id_column", "encoder", "teacher", "sheet", "encoding"], str),
    "tags": bool,
    "header_row": int,
}
# These describe the task, and so hold for a copy of the sheet in any format.
OF_THE_TASK = REMEMBERED.keys() - {"sheet", "encoding", "header_row"}
# These also hold for next month's sheet.
OF_THE_COLUMNS = OF_THE_TASK - {"classes", "source"}
_NAMING_COLUMNS = ("use", "ignore", "weak_labels", "id_column")


def beside(file: Path, column: str, suffix: str, title: str = "") -> Path:
    """Return the path of a file that belongs to one column of a sheet."""
    parts = [short_name(part) for part in (title, column) if part]
    return file.with_name(".".join([file.name, *parts, "skhet"]) + suffix)


def short_name(name: str) -> str:
    """Return a part of a file's name that no other sheet or column has."""
    whole = folded(name)
    short = re.sub(r"\W+", "-", whole)[:30]
    digest = blake2b(whole.encode(errors="replace"), digest_size=4).hexdigest()
    return short if short == whole else f"{short}-{digest}"


def remember(options: Namespace) -> None:
    """Keep the options for later commands on the same column."""
    kept = {key: value for key in REMEMBERED if (value := getattr(options, key))}
    if options.source:
        folder = options.file.parent
        kept["source"] = [
            os.path.relpath(path, folder) for path in options.source if path
        ]
    with replacing(beside(options.file, options.column, ".json")) as draft:
        draft.write_text(json.dumps(kept))


def remembered(file: Path, column: str) -> dict[str, object]:
    """Return the options of the last ``skhet label`` for this column, if any."""
    path = beside(file, column, ".json")
    if not path.exists():
        return {}
    try:
        saved = json.loads(path.read_bytes())
        kept = {key: REMEMBERED[key](value) for key, value in saved.items()}
        if "source" in kept:
            kept["source"] = [str(file.parent / name) for name in saved["source"]]
    except (ValueError, TypeError, KeyError, AttributeError):
        raise ValueError(
            f"{path} is damaged: delete it, and give the options."
        ) from None
    return kept


def remembered_sources(file: Path, column: str) -> set[Path]:
    """Return the files that the last ``skhet label`` was given as ``--source``."""
    names = cast(list[str], remembered(file, column).get("source", []))
    return {Path(name).resolve() for name in names}


def fill_in(options: Namespace, kept: dict[str, object], reason: str) -> None:
    """Set the options that are not given, and say so."""
    for key, value in kept.items():
        if getattr(options, key) is None:
            setattr(options, key, value)
            shown = ",".join(map(str, value)) if type(value) is list else value
            shown = "" if value is True else shown
            report(f"{reason}: --{key.replace('_', '-')} {shown}")


def inherit(
    options: Namespace, file: Path, keys: Collection[str], names: list[str]
) -> None:
    """Fill in options from another file's, as far as its columns are among `names`."""
    if beside(options.file, options.column, ".json").exists():
        return  # an option that this file lacks was taken back
    present = set(map(folded, names))
    kept = {}
    for key, value in remembered(file, options.column).items():
        if key in _NAMING_COLUMNS and isinstance(value, list):
            value = [name for name in value if folded(name) in present]
        elif key in _NAMING_COLUMNS and folded(value) not in present:
            continue
        if value and key in keys:
            kept[key] = value
    fill_in(options, kept, f"As for {file.name}")
