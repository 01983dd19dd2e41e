"""skhet's errors and warnings, and the one way to issue a warning."""

import sys
import traceback
import warnings

# The packages that stand between a user's line and a warning.
_LIBRARIES = {"skhet", "sklearn", "joblib", "modAL", "contextlib", "functools"}


class NoEvidenceError(ValueError):
    """No row has a label, and nothing else tells the classes apart."""


class SkhetWarning(UserWarning):
    """The base class of skhet's own warnings, by which they can be filtered.

    Examples
    --------
    >>> import warnings
    >>> from skhet import SkhetWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", SkhetWarning)
    """


class UnlabelledClassWarning(SkhetWarning):
    """Some classes have no labelled row, and nothing else can find their rows."""


def warn(message: str, category: type[Warning] = SkhetWarning) -> None:
    """Warn at the line of the user's code that led here."""
    level = 1
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES:
            break
        level += 1
    warnings.warn(message, category, stacklevel=level)
