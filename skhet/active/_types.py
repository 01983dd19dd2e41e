"""Names for the values whose type is the user's choice."""

from typing import Any, TypeAlias

# An array, a CSR matrix, a frame of any library, a Series, or a list of texts or dicts.
HeldRows: TypeAlias = Any
# A class: a string, a number or a truth value. A row's tags are a sorted tuple of them.
RowLabel: TypeAlias = Any
# Labels, tags or guesses as a user gives them, in any container and not yet checked.
GivenLabels: TypeAlias = Any
# The labels of some held rows, by their positions.
RowLabels: TypeAlias = dict[int, RowLabel]
