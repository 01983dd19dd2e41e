"""From format 2, which skhet 0.2.0 wrote, to format 3."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skhet._legacy import learner

State = dict[str, Any]


def _classifier(state: State) -> State:
    seen_rows = state.pop("seen_rows", None)
    if seen_rows is not None:
        state["row_summary"] = seen_rows | {"n_neighbors": 5}
    network = state.get("network")
    if network is not None:
        sources = state["source"]
        sources = sources if isinstance(sources, list | tuple) else [sources]
        state["network"] = network | {
            "target": _branch(network["target"]),
            "sources": [
                [old["position"], _source_branch(old, sources)]
                for old in network["sources"]
            ],
        }
    return state


def _source_branch(old: State, sources: Any) -> State:
    """Return a source's branch, with the medians that fill a numeric one's gaps.

    Format 2 took them from the source's rows, which later formats do not save.
    """
    rows = sources[old["position"]].X
    features = old["features"]
    is_read = features["vectorizer"] is not None or features["default_vectorizer"]
    if is_read or not isinstance(rows, np.ndarray):
        return _branch(old)
    medians = np.quantile(rows.astype(float), [0.5], axis=0, method="higher")
    return _branch(old) | {"reference_rows": medians}


def _branch(old: State) -> State:
    changed = ("position", "features", "extra_blocks")
    return {key: value for key, value in old.items() if key not in changed} | {
        "featurizer": _featurizer(old["features"]),
        "word_scores": _joined(
            old["extra_blocks"], _columns(old["features"]["blocks"])
        ),
    }


def _featurizer(old: State) -> State:
    """Give each block its own part of the one offset and scale, with no clipping."""
    blocks = []
    for block in old["blocks"]:
        zeros = np.zeros(len(block["positions"]))
        scaler = {key: old[key][block["positions"]] for key in ("offset", "scale")}
        blocks.append(block | {"scaler": scaler | {"median": zeros, "softness": zeros}})
    kept = ("vectorizer", "default_vectorizer", "encoder", "encoded_columns")
    return {key: old[key] for key in kept} | {
        "blocks": blocks,
        "keeps_words": old["keeps_columns"],
        "word_pairs": [],
        "word_vectors": None,
    }


def _columns(blocks: list[State]) -> np.ndarray:
    """Return each position's column among the sparse, the LSA and the dense ones."""
    sparse = [block for block in blocks if block["lsa_basis"] is not None]
    words = [i for block in sparse for i in block["positions"].tolist()]
    columns = np.full(sum(len(block["positions"]) for block in blocks), -1)
    columns[words] = np.arange(len(words))
    n_lsa = sum(block["lsa_basis"].shape[1] for block in sparse)
    columns[columns < 0] = n_lsa + np.arange(len(words), len(columns))
    return columns


def _joined(maps: list[State], columns: np.ndarray) -> State | None:
    """Join the linear maps of the network's extra inputs into one, or return None."""
    if not maps:
        return None
    positions = np.unique(np.concatenate([old["positions"] for old in maps]))
    coefs = []
    for old in maps:
        coefs.append(
            np.zeros((len(positions), old["coef"].shape[1]), old["coef"].dtype)
        )
        np.add.at(coefs[-1], np.searchsorted(positions, old["positions"]), old["coef"])
    intercept = np.concatenate([old["intercept"] for old in maps])
    return {
        "columns": columns[positions],
        "coef": np.hstack(coefs),
        "intercept": intercept,
    }


# The state of the classes that are not listed is the same in both formats.
MIGRATIONS: dict[str, Callable[[State], State]] = {
    "HeteroEmbeddingClassifier": _classifier,
    "ProactiveLearner": learner.migrate2,
}
