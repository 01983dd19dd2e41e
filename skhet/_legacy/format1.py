"""From format 1, which skhet 0.1.0 wrote, to format 2.

Format 1 names classes and functions by their private modules, and its state follows
the private attributes of that release.
"""

from collections.abc import Callable
from hashlib import sha256
from typing import Any

import numpy as np

State = dict[str, Any]


def _classifier(state: State) -> State:
    if "_network" not in state:
        return state
    old = state.pop("_network")
    target, *sources = map(_branch, old["branches"])
    # Format 1 paired the branches with the `source` parameter by position.
    given = state["source"]
    n_given = len(given) if isinstance(given, list | tuple) else int(given is not None)
    n_dimensions = target["label_vectors"].shape[1]
    *projections, shared = old["compact"]
    state["network"] = {
        "target": target,
        "sources": [{"position": i, **s} for i, s in enumerate(sources[:n_given])],
        # With no shared layer, the weights led straight into label space.
        "shared": np.eye(n_dimensions) if old["shared"] is None else old["shared"],
        "to_units": None,
        "has_shared_layer": old["shared"] is not None,
        "activation": "identity",
        "deviations": [
            *projections,
            shared - np.eye(*shared.shape, dtype=shared.dtype),
        ],
        "inverse_temperature": state.pop("_sharpness"),
    }
    del state["_n_features_out"]
    return state


def _branch(old: State) -> State:
    branch: State = old | {"are_tags": False}
    blocks = branch.pop("extra_maps")
    # The mean word vector came first and the prior last, and either could be absent.
    names = ["word_vectors", "prior"]
    if len(blocks) == 1 and blocks[0]["coef"].shape[1] == len(branch["classes"]):
        names = ["prior"]
    branch["extra_blocks"] = [
        {"name": name, **block} for name, block in zip(names, blocks, strict=False)
    ]
    branch["features"] = _feature_map(branch.pop("feature_map"))
    return branch


def _feature_map(old: State) -> State:
    """Return a feature map in format 2. In format 1 all columns were one block."""
    if old["is_sparse"]:
        kind = "words"
    elif old["unit_rows"]:
        kind = "embedding"
    else:
        kind = "numbers"
    block = {
        "name": kind,
        "kind": kind,
        "positions": np.arange(len(old["scale"])),
        "lsa_basis": old["lsa_basis"],
        "weight": 1.0,
    }
    kept = {key: old[key] for key in ("vectorizer", "offset", "scale", "keeps_columns")}
    added: State = {"default_vectorizer": None, "encoder": None, "encoded_columns": []}
    return {"blocks": [block], **kept, **added}


def _learner(state: State) -> State:
    """Turn format 1's ledger of present labels into a store of seeds and events."""
    if "_ledger" not in state:
        return state
    ledger = state.pop("_ledger")
    positions = ledger["is_labelled"].nonzero()[0]
    is_seed = ledger["is_labelled"].copy()
    events: list[tuple[Any, ...]] = []
    for number, entry in enumerate(ledger["history"]):
        is_seed[entry["indices"][~entry["corrected"]]] = False
        pairs = zip(entry["indices"].tolist(), entry["labels"].tolist(), strict=True)
        events += [("label", row, label, number) for row, label in pairs]
    skipped = ledger["is_skipped"].nonzero()[0].tolist()
    events += [("skip", row, None, "skip") for row in skipped]
    hidden = state.pop("_hidden_classes")
    seed = state.pop("_seed")
    # A journal knows an event by its batch, which must be the same at every loading.
    effort = sha256(repr((seed, events)).encode()).hexdigest()[:24]
    state["label_store"] = {
        "rows": state.pop("_rows"),
        "seed_positions": positions[is_seed[positions]],
        "seed_labels": ledger["labels"][is_seed[positions]].tolist(),
        "events": [
            [action, row, label, f"{effort}-{batch}", step]
            for step, (action, row, label, batch) in enumerate(events)
        ],
        "seed_classes": [] if hidden is None else hidden.tolist(),
        "multilabel": False,
        "is_simulated": hidden is not None,
    }
    state["model"] = {
        "fitted": state.pop("estimator_"),
        "classes": state.pop("classes_"),
        "columns": state.pop("_class_positions"),
        "is_current": not state.pop("_is_behind"),
        "seed": seed,
        "n_fitted": None,
    }
    return state


# The state of the classes that are not listed is the same in both formats.
MIGRATIONS: dict[str, Callable[[State], State]] = {
    "HeteroEmbeddingClassifier": _classifier,
    "ProactiveLearner": _learner,
}
