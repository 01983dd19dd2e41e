"""Another data set, held as a constructor parameter."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from skhet._persistence import public, read_state, stamp_state
from skhet._validation import check_transformer
from skhet.data._labels import as_label_array
from skhet.data._rows import check_rows, frame_as_pandas, frame_columns


@public("skhet")
@dataclass(frozen=True, eq=False, repr=False)
class Domain:
    """A data set to transfer from, with its own features and labels.

    A `Domain` is a constructor parameter: clones share it, cross-validation never
    slices it, and earlier Pipeline steps never see it. It is saved with any
    estimator that holds it.

    Parameters
    ----------
    X : array-like, sparse matrix, DataFrame or list of str
        The rows. A DataFrame is stored as an array and its column names.
    y : array-like of shape (n_samples,), default=None
        The labels. A source needs them; auxiliary data does not.
    name : str, default=None
        How messages and `evidence_weights_` refer to this data set.
    label_terms : mapping, default=None
        Label to words, such as ``{"sci.med": "medicine"}``. Entries override
        the estimator's `label_terms` for this data set.
    feature_names : array-like of str of shape (n_features,), default=None
        Names of the columns of `X`; by default those of a DataFrame.
    vectorizer : transformer, default=None
        Turns this data set's rows into columns, in place of the estimator's.

    Examples
    --------
    >>> from skhet import Domain
    >>> Domain(["a late goal", "shares fell"], ["sport", "finance"], name="news")
    Domain(name='news', shape=(2,))
    """

    X: Any
    y: Any = None
    _: KW_ONLY
    name: str | None = None
    label_terms: Mapping[Any, Any] | None = None
    feature_names: Any = None
    vectorizer: Any = None
    _dtypes: list[str] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str | None):
            raise TypeError(f"A Domain's name must be a string; got {self.name!r}.")
        check_transformer(self.vectorizer, "A Domain's vectorizer")
        X = check_rows(self.X, "The Domain's X")
        y = None if self.y is None else as_label_array(self.y)
        if y is not None and len(y) != X.shape[0]:
            raise ValueError(
                f"The Domain's X has {X.shape[0]} rows, but its y has {len(y)} labels. "
                "They must have the same length."
            )
        names = frame_columns(X)
        if self.feature_names is not None:
            names = np.array([str(name) for name in self.feature_names], dtype=object)
            if X.shape[1:] != names.shape:
                raise ValueError(
                    f"The Domain has {len(names)} feature_names, but its X has shape "
                    f"{X.shape}. Give one name for each column."
                )
        dtypes = list(map(str, X.dtypes)) if isinstance(X, pd.DataFrame) else None
        # The instance is frozen, so assignments go through its dictionary.
        vars(self).update(
            X=_without_frame(X),
            y=y,
            label_terms=check_label_terms(self.label_terms),
            feature_names=names,
            _dtypes=dtypes,
        )

    def __repr__(self) -> str:
        name = "" if self.name is None else f"name={self.name!r}, "
        return f"Domain({name}shape={self.X.shape})"

    def __sklearn_clone__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return stamp_state(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(read_state(state, self))


def _without_frame(X: Any) -> Any:
    if sparse.issparse(X):
        return X.tocsr()
    array = frame_as_pandas(X).to_numpy() if hasattr(X, "columns") else X
    if array.dtype == object and array.ndim == 2:
        return np.where(pd.isna(array), np.nan, array)
    return array


def domain_rows(domain: Domain) -> Any:
    """Return the rows as a vectorizer expects them: a DataFrame if they have names."""
    if domain.feature_names is None or sparse.issparse(domain.X):
        return domain.X
    frame = pd.DataFrame(domain.X, columns=domain.feature_names).infer_objects()
    if domain._dtypes is None:
        return frame
    return frame.astype(dict(zip(frame.columns, domain._dtypes, strict=True)))


def as_domains(value: Any, name: str) -> list[Domain]:
    """Return the parameter `name`, which takes None, a Domain or a list, as a list."""
    if value is None:
        return []
    domains = list(value) if isinstance(value, list | tuple) else [value]
    if not all(isinstance(domain, Domain) for domain in domains):
        raise TypeError(
            f"{name} must be a Domain or a list of them; got a bare "
            f"{type(value).__name__}. Write {name}=Domain(X, y)."
        )
    return domains


def check_label_terms(label_terms: Any) -> dict[Any, str] | None:
    """Return `label_terms` as a dict of strings; a list of words is joined."""
    if label_terms is None:
        return None
    if not hasattr(label_terms, "items"):
        raise TypeError(
            "label_terms must map labels to words, such as {'sci.med': 'medicine'}; "
            f"got {type(label_terms).__name__}."
        )
    checked = {}
    for label, terms in label_terms.items():
        words = terms if isinstance(terms, list | tuple) else [terms]
        if not all(isinstance(word, str) for word in words):
            raise TypeError(
                f"label_terms[{label!r}] must be a string or a list of strings; "
                f"got {terms!r}."
            )
        checked[label] = " ".join(words)
    return checked
