"""The form in which a fitted network is saved: dicts, lists and arrays.

The keys below are the file format, whatever the classes call their fields. After a
change, raise FORMAT_VERSION and migrate the older files.
"""

from typing import Any

from skhet.data._domain import Domain
from skhet.embedding._network import Branch, Network
from skhet.preparation._columns import ColumnMap
from skhet.preparation._features import FeatureMap

State = dict[str, Any]


def network_to_state(network: Network, domains: list[Domain]) -> State:
    """Return plain containers. `domains` is the classifier's `source` parameter.

    A source's vocabulary is its data too, and is left out once the source is unset.
    """
    return {
        "target": _branch_to_state(network.target),
        "sources": [
            {"position": domains.index(branch.domain), **_branch_to_state(branch)}
            for branch in network.sources
            if branch.domain is not None and branch.domain in domains
        ],
        "shared_weights": network.shared,
        "solver_parameters": network.solver_parameters,
        "inverse_temperature": network.inverse_temperature,
    }


def network_from_state(state: State, domains: list[Domain]) -> Network:
    """Undo `network_to_state`."""
    return Network(
        target=_branch_from_state(state["target"], None),
        sources=[
            _branch_from_state(saved, domains[saved["position"]])
            for saved in state["sources"]
        ],
        shared=state["shared_weights"],
        solver_parameters=state["solver_parameters"],
        inverse_temperature=state["inverse_temperature"],
    )


def _branch_to_state(branch: Branch) -> State:
    steps = branch.feature_map
    return {
        "features": {
            "vectorizer": steps.vectorizer,
            "is_sparse": steps.is_sparse,
            "unit_rows": steps.unit_rows,
            "offset": steps.offset,
            "scale": steps.scale,
            "lsa_basis": steps.lsa_basis,
            "keeps_columns": steps.keeps_columns,
        },
        "extra_blocks": [
            {
                "name": name,
                "positions": block.positions,
                "coef": block.coef,
                "intercept": block.intercept,
            }
            for name, block in branch.extra_blocks.items()
        ],
        "weights": branch.weights,
        "intercept": branch.intercept,
        "classes": branch.classes,
        "label_vectors": branch.label_vectors,
        "head_coef": branch.head_coef,
        "head_intercept": branch.head_intercept,
    }


def _branch_from_state(state: State, domain: Domain | None) -> Branch:
    return Branch(
        domain=domain,
        feature_map=FeatureMap(**state["features"]),
        extra_blocks={
            block["name"]: ColumnMap(
                block["positions"], block["coef"], block["intercept"]
            )
            for block in state["extra_blocks"]
        },
        weights=state["weights"],
        intercept=state["intercept"],
        classes=state["classes"],
        label_vectors=state["label_vectors"],
        head_coef=state["head_coef"],
        head_intercept=state["head_intercept"],
    )
