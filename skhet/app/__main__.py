"""The ``skhet`` command: its options, and errors as plain sentences."""

import argparse
import csv
import io
import os
import sqlite3
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn

from skhet import __version__
from skhet._exceptions import (
    OverruledLabelWarning,
    UnlabelledClassWarning,
    install_hint,
)
from skhet.app._messages import Warnings, tell


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"skhet: {message} (see {self.prog} --help).\n")


def _listed_names(text: str) -> list[str]:
    names = next(csv.reader([text], skipinitialspace=True), [])
    return [name.strip() for name in names if name.strip()]


def _accuracy(text: str) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = 0
    if not 0 < share < 1:
        raise argparse.ArgumentTypeError(f"{text} is no share such as 0.95 or 95%")
    return share


def _row_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text} is no row number")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="skhet", description="Label a spreadsheet with few answers.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    label = commands.add_parser("label", help="label rows in a browser")
    _add_sheet_options(label)
    add = label.add_argument
    add("--host", default="127.0.0.1", help="0.0.0.0 admits other machines")
    add("--port", type=int, default=0, help="by default, a free one")
    add("--no-browser", action="store_true", help="only print the link")

    export = commands.add_parser(
        "export", help="write the sheet with every row labelled"
    )
    _add_sheet_options(export)
    add = export.add_argument
    add("--out", type=Path, required=True, help="the file to write, in any format")
    add("--accuracy", type=_accuracy, help="mark the rows to review for this accuracy")
    add("--model", type=Path, metavar="FILE", help="also save the model, for joblib")
    return parser


def _add_sheet_options(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "file", type=Path, help="a spreadsheet, a Parquet file or a folder of pictures"
    )
    command.add_argument(
        "--column", default="label", help="the column of labels, which may be new"
    )
    add = command.add_argument_group(
        "options that label remembers", "An empty value takes one back."
    ).add_argument
    add_list = partial(add, type=_listed_names, action="extend", metavar="A,B")
    add_list("--classes", help="the classes, besides those in the column")
    add("--tags", action=argparse.BooleanOptionalAction, help="several labels a row")
    add_list("--use", help="the only columns that the model reads")
    add_list("--ignore", help="columns that neither the model nor the page gets")
    add("--id-column", metavar="NAME", help="a column that identifies each row")
    add(
        "--encoder",
        metavar="NAME",
        help="auto (the default) downloads small models once; none uses words alone; "
        "or a sentence-transformers model's name or folder",
    )
    add(
        "--source",
        action="append",
        metavar="FILE",
        help="a sheet to learn from, such as last month's",
    )
    add_list("--weak-labels", help="columns of guesses, such as a language model's")
    add("--teacher", metavar="NAME", help="a Hugging Face text classifier or NLI model")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--header-row", type=_row_number, metavar="N", help="the row of column names")
    add("--encoding", metavar="NAME", help="that of a text file, if it is not UTF-8")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        import skhet.app._commands as commands
        from skhet.app._handover import is_encoding
    except ModuleNotFoundError as error:
        tell(f"The command needs {error.name}. {install_hint('app')}")
        return 1
    status = _run(getattr(commands, options.command), options)
    if arguments is None and is_encoding():
        # Python's own exit would wait for a download, or abort inside an encoder. All
        # answers and vectors are on disk.
        sys.stdout.flush()
        os._exit(status)
    return status


def _run(
    command: Callable[[argparse.Namespace, Warnings], None], options: argparse.Namespace
) -> int:
    """Run a command, with each warning and any error as one line."""
    told = Warnings()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = told.show
            # It warns of each feature of Excel that it does not know.
            warnings.filterwarnings("ignore", module="openpyxl")
            # People are labelling already, so it would soon be untrue.
            warnings.simplefilter("ignore", UnlabelledClassWarning)
            # Such a label becomes a disagreement.
            warnings.simplefilter("ignore", OverruledLabelWarning)
            command(options, told)
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        named = error.filename2 or error.filename
        tell(f"{named}: {error.strerror}." if named else error)
        return 1
    except (ValueError, TypeError, ImportError, MemoryError, sqlite3.Error) as error:
        tell(error)
        return 1
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
