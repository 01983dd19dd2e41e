"""Another model, held as a constructor parameter."""

import copy
import inspect
import os
import re
from collections.abc import Mapping, Set
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from numbers import Number
from types import CodeType
from typing import Any, Self

import joblib
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from skhet._persistence import read_state, stamp_state
from skhet.data._domain import Domain, check_label_terms

# A classifier is asked through the first of these that it has.
METHODS = ("predict_proba", "decision_function", "predict")


@dataclass(frozen=True, eq=False, repr=False)
class Teacher:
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

    model: Any
    _: KW_ONLY
    name: str | None = None
    label_terms: Mapping[Any, Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str | None):
            raise TypeError(f"A Teacher's name must be a string; got {self.name!r}.")
        # The instance is frozen, so assignments go through its dictionary.
        vars(self).update(
            model=_read_model(self.model),
            label_terms=check_label_terms(self.label_terms),
        )

    @cached_property
    def _answers(self) -> dict[str | None, dict[bytes, Any]]:
        """What it has said in this process, by the model's identity and the row."""
        return {}

    @cached_property
    def _identity(self) -> str | None:
        """What is the same in another process, unless the model cannot be told."""
        model = self.model
        with suppress(Exception):  # locks, sockets and C objects each raise their own
            if inspect.isfunction(model):
                model = _settings(model, model.__globals__)
            return joblib.hash([self.name, model])
        return None

    def __repr__(self) -> str:
        model = getattr(self.model, "__name__", type(self.model).__name__)
        model = repr(self.model) if isinstance(self.model, str) else model
        name = "" if self.name is None else f", name={self.name!r}"
        return f"Teacher({model}{name})"

    def __sklearn_clone__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return stamp_state({k: v for k, v in vars(self).items() if k[0] != "_"})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(read_state(state, self))


def _settings(value: Any, scope: dict[str, Any], outer: tuple[int, ...] = ()) -> Any:
    """Return the data, models and functions of the module `scope` behind a value.

    Other objects, such as a service's client, change with use and are left out.
    """
    if id(value) in outer:
        return None
    inner = partial(_settings, scope=scope, outer=(*outer, id(value)))
    if inspect.isfunction(value) and value.__globals__ is scope:
        source = inspect.getsource(value)
        # `getclosurevars` misses the globals that a comprehension reads.
        read = {name: scope[name] for name in _names(value.__code__) if name in scope}
        read |= inspect.getclosurevars(value).nonlocals
        return inner([source, value.__defaults__, value.__kwdefaults__, read])
    if inspect.ismethod(value):
        return [value.__name__, inner(value.__self__)]
    if isinstance(value, Mapping):
        return inner(list(value.items()))
    if isinstance(value, list | tuple):
        return list(map(inner, value))
    if isinstance(value, Set):
        return sorted(map(inner, value), key=str)
    is_model = any(hasattr(type(value), method) for method in (*METHODS, "fit"))
    is_data = isinstance(value, Number | str | bytes | re.Pattern | os.PathLike)
    # Each part is hashed alone, as a pickle also tells which parts are one object.
    is_read = is_model or is_data or hasattr(type(value), "__array__")
    return joblib.hash(value) if is_read else None


def _names(code: CodeType) -> list[str]:
    nested = filter(inspect.iscode, code.co_consts)
    return [*code.co_names, *(name for own in nested for name in _names(own))]


def _read_model(model: Any) -> Any:
    if isinstance(model, str | os.PathLike):
        if not os.fspath(model).strip():
            raise ValueError("A Teacher's model is an empty string. Name a model.")
        return os.fspath(model)
    is_classifier = any(hasattr(model, method) for method in METHODS)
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
    # Or a later refit would change the answers on which a classifier has come to rely.
    return copy.deepcopy(model)


def as_sources(source: Any) -> list[Domain | Teacher]:
    """Return the `source` parameter as a list."""
    if source is None:
        return []
    sources = list(source) if isinstance(source, list | tuple) else [source]
    if not all(isinstance(own, Domain | Teacher) for own in sources):
        raise TypeError(
            "source must be a Domain or a Teacher, or a list of them; got a bare "
            f"{type(source).__name__}. Write source=Domain(X, y) for data, or "
            "source=Teacher(model) for a model."
        )
    return sources


def source_domains(source: Any) -> list[Domain]:
    """Return the data sets in the `source` parameter."""
    return [own for own in as_sources(source) if isinstance(own, Domain)]
