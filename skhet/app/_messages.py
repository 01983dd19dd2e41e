"""Errors and warnings, for people who write no Python."""

import sys

from skhet._exceptions import Explained

INSTALL_HINT = 'In the folder of skhet\'s source, run: pip install ".[app]"'


def without_python(problem: BaseException | str) -> str:
    """Return an error or a warning on one line, less any advice that needs Python.

    >>> from skhet import SkhetWarning
    >>> without_python(SkhetWarning("It is rare.", in_python="List it in classes=."))
    'It is rare.'
    """
    text = problem.message if isinstance(problem, Explained) else str(problem)
    return " ".join(text.split())


def tell(problem: BaseException | str) -> None:
    line = "".join(c if c.isprintable() else " " for c in without_python(problem))
    print("skhet:", line, file=sys.stderr, flush=True)
