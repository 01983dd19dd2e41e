"""Teacher: another model, the forms of its answers, and Hugging Face's classifiers."""

import copy
import inspect
import os
import re
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, lru_cache, partial
from numbers import Number, Real
from types import CodeType
from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from skhet._persistence import read_state, stamp_state
from skhet.data._domain import Domain, SharedByClones, check_label_terms
from skhet.data._encoders import locate
from skhet.data._labels import COLLECTIONS
from skhet.data._rows import frame_as_pandas, is_frame
from skhet.data._spelling import is_gap_mark, whole_characters

# A classifier is asked through the first of these that it has.
METHODS = ("predict_proba", "decision_function", "predict")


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

    model: Any
    _: KW_ONLY
    name: str | None = None
    label_terms: Mapping[Any, Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str | None):
            raise TypeError(f"A Teacher's name must be a string; got {self.name!r}.")
        # The instance is frozen, so assignments go through its dictionary.
        model, terms = _read_model(self.model), check_label_terms(self.label_terms)
        vars(self).update(model=model, label_terms=terms)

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
    # Copied, so that refitting the user's model does not change the teacher's answers.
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


# Some of the teacher's classes, and a score for each. A label has a score of 1, and an
# empty answer abstains.
Answer = tuple[tuple[Any, ...], np.ndarray]

# Scores that have no name are called so, with their position.
UNNAMED = "\0{}"


def read_answers(output: Any, n_rows: int, classes: Any = None) -> list[Answer]:
    """Read labels, tags or scores. The columns of a matrix may be `classes`."""
    if is_frame(output):
        output = frame_as_pandas(output)
        classes = None if isinstance(output.columns, pd.RangeIndex) else list(output)
    output = output.toarray() if sparse.issparse(output) else output
    if hasattr(output, "__array__"):
        output = np.asarray(output).tolist()
    is_sequence = np.iterable(output) and not isinstance(output, str | Mapping)
    cells = list(output) if is_sequence else []
    if len(cells) != n_rows:
        found = f"{len(cells)} answers" if is_sequence else repr(output)[:80]
        raise ValueError(
            f"A teacher must return one answer for each row; got {found} for {n_rows} "
            "rows. It is called with a batch of rows."
        )
    scores = [_read_scores(cell, classes) for cell in cells]
    return [(tuple(own), np.array([*own.values()], np.float32)) for own in scores]


def _read_scores(cell: Any, classes: Any = None) -> dict[Any, float]:
    cell = _plain(cell)
    if isinstance(cell, Mapping):
        # The forms of Hugging Face's pipelines.
        if cell.keys() == {"label", "score"}:
            cell = {cell["label"]: cell["score"]}
        elif cell.keys() >= {"labels", "scores"}:
            cell = dict(zip(cell["labels"], cell["scores"], strict=True))
        if not all(isinstance(_plain(score), Real) for score in cell.values()):
            raise ValueError(f"A teacher's scores must be numbers; got {cell!r:.80}.")
        return {_plain(label): score for label, score in cell.items()}
    if isinstance(cell, list | tuple) and cell and isinstance(cell[0], Real):
        names = map(UNNAMED.format, range(len(cell))) if classes is None else classes
        return _read_scores(dict(zip(names, cell, strict=True)))
    if isinstance(cell, COLLECTIONS):
        # The empty name tells "none of the tags" from an abstention.
        return {k: v for tag in cell for k, v in _read_scores(tag).items()} or {"": 0}
    if pd.isna(cell) or is_gap_mark(cell):
        return {}
    return {UNNAMED.format(0): cell} if isinstance(cell, float) else {cell: 1}


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


# Saved models hold the logits of these, so they may never change.
_PROBES = ["The quick brown fox jumps over the lazy dog.", "I want a refund, now!"]
_MAX_TOKENS = 512
# Spares the tokenizer what would be cut off anyway.
_MAX_CHARACTERS = 20 * _MAX_TOKENS


@dataclass(frozen=True, eq=False)
class TextClassifier:
    """A model for sequence classification, in this process."""

    tokenizer: Any
    network: Any

    @property
    def outputs(self) -> list[str]:
        """What each logit is called."""
        names = self.network.config.id2label
        return [names[i] for i in sorted(names)]

    @property
    def revision(self) -> str | None:
        return getattr(self.network.config, "_commit_hash", None)

    @cached_property
    def probe(self) -> np.ndarray:
        return self.logits(_PROBES)

    def matches(self, probe: np.ndarray | None) -> bool:
        """Allow for the rounding of another processor."""
        if probe is None or self.probe.shape != probe.shape:
            return probe is None
        return np.allclose(self.probe, probe, atol=1e-2)

    def logits(self, texts: Sequence[str], hypotheses: Any = ()) -> np.ndarray:
        """Return the logits of each text, as far as the model can read it."""
        import torch

        inputs = self.tokenizer(
            [whole_characters(text[:_MAX_CHARACTERS]) for text in texts],
            list(hypotheses) if any(hypotheses) else None,
            padding=True,
            truncation=True,
            max_length=min(self.tokenizer.model_max_length, _MAX_TOKENS),
            return_tensors="pt",
        )
        with torch.inference_mode():
            logits = self.network(**inputs.to(self.network.device)).logits
        return logits.float().cpu().numpy()


def entailment_output(outputs: Sequence[Any]) -> int | None:
    """Return the position of an NLI model's logit for entailment, or None."""
    is_it = [str(name).lower().startswith("entail") for name in outputs]
    return is_it.index(True) if any(is_it) else None


def open_classifier(
    name: str, probe: np.ndarray | None = None, revision: str | None = None
) -> TextClassifier:
    """Load a name or a folder once a process. With a `probe`, refuse another model."""
    model = _load(*locate(name))
    if revision and not model.matches(probe):
        model = _load(name, (), revision)
    if not model.matches(probe):
        raise ValueError(
            f"The teacher {name!r} no longer gives the scores that it gave when this "
            "model was fitted, so its weights have changed. Restore them, or fit again."
        )
    return model


@lru_cache(maxsize=4)
def _load(name: str, stamps: Any, revision: str | None = None) -> TextClassifier:
    try:
        from sentence_transformers.util import get_device_name
        from transformers import AutoModelForSequenceClassification, AutoTokenizer
    except ImportError as error:
        raise ImportError(
            f"Teacher({name!r}) needs sentence-transformers. Install it with: "
            'pip install "skhet[encoder]"'
        ) from error
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, revision=revision)
        network, report = AutoModelForSequenceClassification.from_pretrained(
            name, revision=revision, output_loading_info=True
        )
    except (OSError, ValueError) as error:
        raise ValueError(
            f"Teacher: cannot load {name!r}. Check the name and the connection, or "
            f"give the folder of a text classifier. The cause: {error}"
        ) from error
    if report["missing_keys"]:
        raise ValueError(
            f"Teacher: {name!r} was not trained to classify, so its scores would be "
            "random. Name a text classifier or an NLI model. A model of sentence "
            "embeddings belongs in encoder=."
        )
    return TextClassifier(tokenizer, network.to(get_device_name()).eval())
