"""Errors and warnings, for people who write no Python."""

import sys
from collections.abc import Callable

from skhet._exceptions import Explained


def without_python(problem: BaseException | str) -> str:
    """Return an error or a warning on one line, less any advice that needs Python.

    >>> from skhet import SkhetWarning
    >>> without_python(SkhetWarning("It is rare.", in_python="List it in classes=."))
    'It is rare.'
    """
    text = problem.message if isinstance(problem, Explained) else str(problem)
    return " ".join(text.split())


def tell(problem: BaseException | str) -> None:
    """Print an error or a warning."""
    print("skhet:", _printable(without_python(problem)), file=sys.stderr, flush=True)


def report(line: str) -> None:
    """Print what the command is doing."""
    print(_printable(line).rstrip(), flush=True)


def _printable(text: str) -> str:
    """Drop the control characters that a sheet may hold."""
    return "".join(c if c.isprintable() else " " for c in text)


class Warnings:
    """Tells each warning once, as every refit repeats it, and passes it on."""

    def __init__(self) -> None:
        self._told: list[str] = []
        self._listeners: list[Callable[[str], None]] = [tell]

    def show(self, message: Warning | str, *_: object, **__: object) -> None:
        """Stand in for `warnings.showwarning`."""
        text = without_python(message)
        if text not in self._told:
            self._told.append(text)
            for listener in self._listeners:
                listener(text)

    def pass_to(self, listener: Callable[[str], None]) -> None:
        """Give `listener` the warnings so far, and all later ones."""
        self._listeners.append(listener)
        for text in self._told:
            listener(text)
