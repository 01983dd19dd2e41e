"""The labelling page and the ``skhet`` command, which need the ``app`` extra."""

import re

INSTALL_HINT = 'In the folder of skhet\'s source, run: pip install ".[app]"'
# Outside quotation marks: a parameter, a call, or a name such as label_terms.
_PYTHON = re.compile(r"\w=|\w\((?!s\))|[a-z]_[a-z]|\b[Cc]all ")


def without_python(message: object) -> str:
    """Return an error or a warning on one line, less any advice that needs Python.

    >>> without_python("'a_b' is rare. Correct it. Or list it in classes=.")
    "'a_b' is rare. Correct it."
    """
    line = " ".join(str(message).split())
    cause, *advice = re.split(r"(?<=\.) (?=[A-Z])", line)
    kept = [s for s in advice if not _PYTHON.search(re.sub(r"\B'.*?'\B", "", s))]
    return " ".join([cause, *kept])
