"""All that is needed to open the files of earlier releases.

Each module turns the state of one format into that of the next. Nothing here runs for
a file of the current format.
"""

from typing import Any

from skhet._legacy import format1, format2, format3

_MIGRATIONS = {1: format1.MIGRATIONS, 2: format2.MIGRATIONS, 3: format3.MIGRATIONS}


def migrate(state: dict[str, Any], cls: type, version: int) -> dict[str, Any]:
    """Return the `state` of an instance of `cls` in the current format."""
    names = [
        base.__name__ for base in cls.__mro__ if base.__module__.startswith("skhet")
    ]
    for source, migrations in _MIGRATIONS.items():
        for name in names:
            if source >= version and name in migrations:
                state = migrations[name](state)
    return state
