"""Looking inside the user's fitted vectorizer: which step reads which column."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from skhet.data._rows import apply_vectorizer, reads_texts
from skhet.preparation._table import TEXT_COLUMN


class TextStep(NamedTuple):
    """A step that takes a list of texts, and where its output stands in the whole."""

    name: str
    step: Any
    outputs: slice


def text_steps(vectorizer: Any) -> list[TextStep]:
    """Return a text vectorizer itself, or those in a ColumnTransformer."""
    if reads_texts(vectorizer):
        return [TextStep(TEXT_COLUMN, vectorizer, slice(None))]
    if len(getattr(vectorizer, "steps", [])) == 1:
        return text_steps(vectorizer.steps[0][1])
    return [
        TextStep(name, step, vectorizer.output_indices_[name])
        for name, step, _ in getattr(vectorizer, "transformers_", [])
        if reads_texts(step)
    ]


def phrase_matrix(vectorizer: Any, phrases: Sequence[str], n_columns: int) -> Any:
    """Return the CSR output for rows with these texts, with zeros in other columns."""
    matrix, texts = sparse.csr_matrix((len(phrases), n_columns)), np.array(phrases, "O")
    for _, step, outputs in text_steps(vectorizer):
        own = sparse.coo_matrix(apply_vectorizer(step, texts))
        cells = own.row, own.col + (outputs.start or 0)
        matrix += sparse.csr_matrix((own.data, cells), matrix.shape)
    return matrix


def is_dropped(step: Any) -> bool:
    """Tell whether this is what `first_steps` gives for a column that none reads."""
    return isinstance(step, str) and step == "drop"


def first_steps(transformer: Any, names: list[Any]) -> dict[Any, tuple[Any, int]]:
    """Map each column to the step that first reads it, and its position there."""
    found = {name: (step, i) for name, step, i in _walk(transformer, names)}
    return {name: found.get(name, ("drop", 0)) for name in names}


def _walk(transformer: Any, names: list[Any]) -> Iterator[tuple[Any, Any, int]]:
    if hasattr(transformer, "steps"):
        yield from _walk(transformer.steps[0][1], names)
    elif hasattr(transformer, "transformers_"):
        fitted = pd.Index(getattr(transformer, "feature_names_in_", names))
        positions = pd.Series(range(len(fitted)), index=fitted)
        # In reverse, so that the first of two steps with one column has the last word.
        for _, step, key in reversed(transformer.transformers_):
            probe = (
                key.start or key.stop if isinstance(key, slice) else np.ravel(key)[:1]
            )
            by_name = any(isinstance(item, str) for item in np.ravel(probe))
            chosen = np.ravel((positions.loc if by_name else positions.iloc)[key])
            labels = fitted if isinstance(names[0], str) else pd.Index(names)
            yield from _walk(step, labels[chosen].tolist())
    else:
        yield from ((name, transformer, i) for i, name in enumerate(names))
