"""Target: `y`, read once. Nothing that takes a Target asks what `y` was."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from skhet.target._family import Family
from skhet.target._guess_table import Guesses
from skhet.target._guesses import guess_codes
from skhet.target._marks import Label
from skhet.target._shares import shares_of_classes
from skhet.target._weights import weights_of_classes

# In place of a class's code.
UNLABELLED = -1


@dataclass(frozen=True, eq=False)
class Target:
    """The classes or tags of some rows, of which any number may have no label.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        As `predict` returns them.
    names : list
        What the classes are called. They differ only where `y` holds codes for them.
    matrix : sparse boolean array of shape (n_rows, n_classes)
        Whether each row has each class. An unlabelled row has none.
    is_labelled : ndarray of shape (n_rows,)
    weights : ndarray of shape (n_rows,)
    family : Family
        ONE_CLASS or TAGS.
    guesses : mapping
        The weak labels of each guesser, in which a class goes by its name.
    """

    classes: np.ndarray
    names: list[Label]
    matrix: sparse.csr_array
    is_labelled: np.ndarray
    weights: np.ndarray
    family: Family
    guesses: Guesses = field(default_factory=dict)

    @property
    def n_rows(self) -> int:
        return len(self.is_labelled)

    @property
    def labelled(self) -> np.ndarray:
        """Positions of the labelled rows that carry weight."""
        return np.flatnonzero(self.is_labelled & (self.weights > 0))

    @property
    def is_pool(self) -> np.ndarray:
        """Mask of the unlabelled rows that carry weight."""
        return ~self.is_labelled & (self.weights > 0)

    @cached_property
    def codes(self) -> np.ndarray:
        """The position in `classes` of each row's class, or UNLABELLED.

        With tags the codes serve to stratify: a row has that of its rarest tag, or with
        no tag the code after the last.
        """
        n_classes = len(self.classes)
        rows, columns = self.matrix.nonzero()
        by_size = np.argsort(np.bincount(columns, minlength=n_classes), kind="stable")
        ranks = np.full(self.n_rows, n_classes)
        np.minimum.at(ranks, rows, np.argsort(by_size)[columns])
        rarest = np.append(by_size, n_classes)[ranks]
        return np.where(self.is_labelled, rarest, UNLABELLED)

    def indicators(self, rows: np.ndarray) -> np.ndarray:
        """Return whether each of these rows has each class, as a dense array."""
        return self.matrix[rows].toarray()

    def examples(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows in `labelled` and their codes, a row once for each class."""
        rows = self.labelled
        owners, codes = self.matrix[rows].nonzero()
        return rows[owners], codes.astype(int)

    def counts(self, rows: np.ndarray) -> np.ndarray:
        """Return each class's summed weight among these rows."""
        return self.weights[rows] @ self.matrix[rows]

    def truth(self, rows: np.ndarray) -> np.ndarray:
        """Return these labelled rows' classes or tags, as `predict` would."""
        if self.family.is_exclusive:
            return self.classes[self.codes[rows]]
        return self.indicators(rows).astype(int)

    def labels_by_row(self) -> dict[int, Label]:
        """Return each labelled row's class, or the sorted tuple of its tags."""
        rows = np.flatnonzero(self.is_labelled)
        if self.family.is_exclusive:
            return dict(zip(rows.tolist(), self.truth(rows).tolist(), strict=True))
        tags = np.split(self.classes[self.matrix.indices], self.matrix.indptr[1:-1])
        return {row: tuple(sorted(tags[row].tolist())) for row in rows.tolist()}

    def guess_codes(self) -> np.ndarray | None:
        """Return the guesses as the function `guess_codes` does, if there are any."""
        if not self.guesses:
            return None
        return guess_codes(self.guesses, self.names, self.family)

    def class_weights(self, class_weight: object) -> np.ndarray | str:
        """Return the parameter `class_weight` as "balanced", or a weight a class."""
        return weights_of_classes(class_weight, self.classes.tolist(), self.names)

    def class_shares(self, class_prior: object) -> np.ndarray:
        """Return the parameter `class_prior` as a share a class, or NaN if open."""
        classes = self.classes.tolist()
        return shares_of_classes(class_prior, classes, self.names, self.family)
