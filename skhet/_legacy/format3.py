"""From format 3, which skhet 0.3.0 wrote, to format 4."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol, runtime_checkable

import numpy as np

from skhet._legacy import augmenter3, learner, models3, reading3
from skhet._records import RECORD_KEY, saved_as

State = dict[str, Any]


@runtime_checkable
class _SavedDomain(Protocol):
    """What is read of a loaded Domain. Importing the class would be circular."""

    X: np.ndarray
    feature_names: np.ndarray | None


@saved_as("no row summary")
@dataclass(frozen=True)
class MissingRowSummary:
    """Stands for the summary of the training rows, which format 1 did not keep."""

    def closeness(self, featurizer: object, features: object) -> NoReturn:
        raise ValueError(
            "This model was saved by skhet 0.1.0, which kept nothing of its "
            "training rows. Fit it again to use score_samples."
        )


def _record(name: str, **keys: object) -> State:
    return {RECORD_KEY: name, **keys}


def _classifier(state: State) -> State:
    """Gather the helpers, which were separate attributes, into one record."""
    if "network" not in state:
        return state
    network = state.pop("network")
    target = network["target"]
    # The offset of 0 leaves the tags' probabilities, and their threshold, as they were.
    calibration = _record(
        "calibration", inverse_temperature=network["inverse_temperature"], offset=0.0
    )
    columns = _columns(state.get("feature_names_in_"), state.get("n_features_in_"))
    reference_rows = state.pop("reference_rows", None)
    domains = _domains(state["source"])
    state["model"] = _record(
        "classifier",
        family=_family(target),
        inputs=_inputs(target, columns, reference_rows),
        network=_network(network),
        calibration=calibration,
        sources=[
            _source(position, old, domains[position])
            for position, old in network["sources"]
        ],
        teachers=[models3.teacher(old) for old in state.pop("teachers", [])],
        tuning=_tuning(state.pop("tuned_encoder", None)),
        confusions=state.pop("_confusions", None),
        row_summary=_row_summary(state.pop("row_summary", None)),
        score_shifts=None,
    )
    return state


def _family(branch: State) -> State:
    return _record("tags" if branch["are_tags"] else "one class a row")


def _domains(source: object) -> list[_SavedDomain]:
    """Return the data sets in the `source` parameter, without the teachers."""
    sources = source if isinstance(source, list | tuple) else [source]
    return [candidate for candidate in sources if isinstance(candidate, _SavedDomain)]


def _columns(names: np.ndarray | None, n_columns: int | None) -> reading3.Columns:
    if names is not None:
        return list(names)
    if n_columns is not None:
        return range(n_columns)
    return None


def _inputs(branch: State, columns: reading3.Columns, reference_rows: object) -> State:
    featurizer = reading3.featurizer(branch["featurizer"], columns, reference_rows)
    word_scores = branch["word_scores"]
    if word_scores is not None:
        word_scores = _record("linear map", **word_scores)
    return _record("network inputs", featurizer=featurizer, word_scores=word_scores)


def _network(old: State) -> State:
    kept = ("shared", "to_units", "has_shared_layer", "activation", "deviations")
    return _record(
        "network", target=_branch(old["target"]), **{key: old[key] for key in kept}
    )


def _branch(old: State) -> State:
    softmax_layer = None
    if old.get("head_coef") is not None:
        softmax_layer = _record(
            "softmax layer", coef=old["head_coef"], intercept=old["head_intercept"]
        )
    return _record(
        "branch",
        weights=old["weights"],
        intercept=old["intercept"],
        label_vectors=old["label_vectors"],
        softmax_layer=softmax_layer,
    )


def _source(position: int, old: State, domain: _SavedDomain) -> State:
    n_columns = domain.X.shape[1] if domain.X.ndim == 2 else None
    columns = _columns(domain.feature_names, n_columns)
    return _record(
        "source",
        position=position,
        inputs=_inputs(old, columns, old.get("reference_rows")),
        branch=_branch(old),
        classes=old["classes"],
        family=_family(old),
    )


def _tuning(old: State | None) -> State | None:
    if old is None:
        return None
    return _record("tuning", encoder=models3.tuned_encoder(old))


def _row_summary(old: State | None) -> State:
    if old is None:
        return _record("no row summary")
    return _record("row summary", **old)


# The state of the classes that are not listed is the same in both formats.
MIGRATIONS: dict[str, Callable[[State], State]] = {
    "HeteroEmbeddingClassifier": _classifier,
    "ProactiveLearner": learner.migrate3,
    "RBMFeatureAugmenter": augmenter3.migrate_augmenter,
}
