"""skhet's errors and warnings, and the one way to issue a warning."""

import sys
import traceback
import warnings

# The packages that stand between a user's line and a warning.
_LIBRARIES = {"skhet", "sklearn", "joblib", "modAL", "contextlib", "functools"}


class Explained(Exception):
    """An error or a warning that keeps apart the advice that only a programmer can use.

    Its text is `message` followed by `in_python`. The command and the labelling page
    show `message` alone, with any cure of their own.
    """

    def __init__(self, message: str = "", *, in_python: str = "") -> None:
        super().__init__(f"{message} {in_python}".rstrip())
        self.message = message


class InputError(Explained, ValueError):
    """Rows or labels are invalid, and the cure may name a parameter or a method."""


class AmbiguousLabelError(InputError):
    """The label `value`, such as -1 or "none", could be a class or mean "no label"."""

    def __init__(
        self, message: str = "", *, in_python: str = "", value: object = None
    ) -> None:
        super().__init__(message, in_python=in_python)
        self.value = value


class RowChangedError(InputError):
    """Someone settles a row that another person has changed since they saw it."""


class NoEvidenceError(InputError):
    """No row has a label, and nothing else tells the classes apart."""


class ModelUnavailableError(Explained, ValueError):
    """A pretrained model is not on this computer, and cannot be downloaded."""


class SkhetWarning(Explained, UserWarning):
    """The base class of skhet's own warnings, by which they can be filtered.

    Examples
    --------
    >>> import warnings
    >>> from skhet import SkhetWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", SkhetWarning)
    """


class UnlabelledClassWarning(SkhetWarning):
    """Some classes have no labelled row, and other evidence says little of them.

    The command hides it, as its users are labelling rows already.
    """


class UnfindableClassWarning(UnlabelledClassWarning):
    """Nothing at all can find some unlabelled classes. A learner hides it."""


class OverruledLabelWarning(SkhetWarning):
    """Some labels that `fit` was given differ from the journal's answers."""


def install_hint(extra: str) -> str:
    """Return the sentence that says how to install an extra. skhet is on no index."""
    return f'In the folder of skhet\'s source, run: pip install ".[{extra}]"'


def warn(
    message: str, category: type[Warning] = SkhetWarning, *, in_python: str = ""
) -> None:
    """Warn at the line of the user's code that led here.

    `in_python` is the advice that names a parameter or a method; see `Explained`.
    """
    level = 1
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES:
            break
        level += 1
    if issubclass(category, Explained):
        warning: Warning = category(message, in_python=in_python)
    else:
        warning = category(f"{message} {in_python}".rstrip())
    warnings.warn(warning, stacklevel=level)
