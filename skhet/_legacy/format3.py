"""From format 3, which skhet 0.3.0 wrote, to format 4."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from skhet._legacy import augmenter3, learner, models3
from skhet._records import RECORD_KEY, saved_as

State = dict[str, Any]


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
    """The helpers lay among the attributes, and are now one record."""
    if "network" not in state:
        return state
    network = state.pop("network")
    target = network["target"]
    # The offset of 0 leaves the tags' probabilities, and their threshold, as they were.
    calibration = _record(
        "calibration", inverse_temperature=network["inverse_temperature"], offset=0.0
    )
    state["_reference_rows"] = state.pop("reference_rows", None)
    state["model"] = _record(
        "classifier",
        family=_family(target),
        inputs=_inputs(target),
        network=_network(network),
        calibration=calibration,
        sources=[_source(position, old) for position, old in network["sources"]],
        teachers=[models3.teacher(old) for old in state.pop("teachers", [])],
        tuning=_tuning(state.pop("tuned_encoder", None)),
        confusions=state.pop("_confusions", None),
        row_summary=_row_summary(state.pop("row_summary", None)),
    )
    return state


def _family(branch: State) -> State:
    return _record("tags" if branch["are_tags"] else "one class a row")


def _inputs(branch: State) -> State:
    return _record(
        "network inputs",
        featurizer=branch["featurizer"],
        word_scores=branch["word_scores"],
    )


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


def _source(position: int, old: State) -> State:
    return _record(
        "source",
        position=position,
        inputs=_inputs(old),
        branch=_branch(old),
        classes=old["classes"],
        family=_family(old),
        reference_rows=old.get("reference_rows"),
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
    "RBMFeatureAugmenter": augmenter3.migrate,
}
