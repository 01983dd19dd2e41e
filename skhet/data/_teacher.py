"""Teacher, and the `source` parameter, which holds Teachers and Domains."""

import copy
import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from skhet._persistence import read_state, stamp_state
from skhet.data._domain import Domain, SharedByClones, check_label_terms
from skhet.data._teacher_answers import SCORING_METHODS


@dataclass(frozen=True, eq=False, repr=False)
class Teacher(SharedByClones):
    """A model to transfer from, which may have other classes.

    Its scores are weighed like any other evidence, and the network reads them, so it
    runs in `predict` too. Clones share a `Teacher`, and it is asked about a row once.

    Parameters
    ----------
    model : fitted classifier, function, str or path
        A classifier or Pipeline is copied, and is given the columns that it was fitted
        on. A function takes a batch of rows, and returns a label or a score for each,
        or a table of scores. A string names a Hugging Face text classifier or NLI
        model, or its folder.
    name : str, default=None
        Give one to tell several sources apart in messages and `evidence_weights_`.
    label_terms : mapping, default=None
        Its labels to words, such as ``{"LABEL_1": "positive"}``. For an NLI model,
        your classes to what it is asked: words, or a whole sentence with a full stop.

    Examples
    --------
    >>> from skhet import HeteroEmbeddingClassifier, Teacher
    >>> def rule(texts):
    ...     return ["billing" if "charge" in text else "access" for text in texts]
    >>> classifier = HeteroEmbeddingClassifier(source=Teacher(rule, name="rule"))
    >>> texts = ["a double charge", "a lost password", "this charge", "no login"]
    >>> classifier = classifier.fit(texts, ["billing", "access", None, None])
    >>> classifier.predict(["an odd charge"]).tolist()
    ['billing']
    """

    model: object
    _: KW_ONLY
    name: str | None = None
    label_terms: Mapping[Any, Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str | None):
            raise TypeError(f"A Teacher's name must be a string; got {self.name!r}.")
        # The instance is frozen, so assignments go through its dictionary.
        vars(self).update(
            model=_checked_model(self.model),
            label_terms=check_label_terms(self.label_terms),
        )

    def __repr__(self) -> str:
        if isinstance(self.model, str):
            model = repr(self.model)
        else:
            model = getattr(self.model, "__name__", type(self.model).__name__)
        if self.name is None:
            return f"Teacher({model})"
        return f"Teacher({model}, name={self.name!r})"

    def __getstate__(self) -> dict[str, Any]:
        return stamp_state(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(read_state(state, self))


def _checked_model(model: object) -> object:
    """Return what a Teacher keeps of its `model`: a name, a copy or the function."""
    if isinstance(model, str | os.PathLike):
        if not os.fspath(model).strip():
            raise ValueError("A Teacher's model is an empty string. Name a model.")
        return os.fspath(model)
    is_classifier = any(hasattr(model, method) for method in SCORING_METHODS)
    if isinstance(model, type) or not (is_classifier or callable(model)):
        raise TypeError(
            "A Teacher's model must be a fitted classifier, a function of rows, or a "
            f"Hugging Face name; got {type(model).__name__}. Guesses that are already "
            "made belong in fit(X, y, weak_labels=...)."
        )
    if not hasattr(model, "__sklearn_tags__"):
        return model
    try:
        check_is_fitted(model)
    except NotFittedError:
        raise NotFittedError(
            f"The Teacher's {type(model).__name__} is not fitted. Fit it first."
        ) from None
    # Copied, so that refitting the user's model does not change the teacher's answers.
    return copy.deepcopy(model)


def as_sources(source: object) -> list[Domain | Teacher]:
    """Return the `source` parameter as a list."""
    if source is None:
        return []
    sources: list[Any] = list(source) if isinstance(source, list | tuple) else [source]
    if not all(isinstance(item, Domain | Teacher) for item in sources):
        raise TypeError(
            "source must be a Domain or a Teacher, or a list of them; got a bare "
            f"{type(source).__name__}. Write source=Domain(X, y) for data, or "
            "source=Teacher(model) for a model."
        )
    return sources


def source_domains(source: object) -> list[Domain]:
    """Return the data sets in the `source` parameter."""
    return [item for item in as_sources(source) if isinstance(item, Domain)]
