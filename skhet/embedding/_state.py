"""The form in which a fitted classifier is saved: dicts, lists and arrays.

The keys below are the file format, whatever the classes call their fields. After a
change, raise FORMAT_VERSION and migrate the older files.
"""

from typing import Any

from skhet.data._domain import Domain, as_domains
from skhet.data._encoders import saved_encoder
from skhet.embedding._network import Branch, Network
from skhet.embedding._novelty import SeenRows
from skhet.preparation._columns import ColumnMap
from skhet.preparation._state import feature_map_from_state, feature_map_to_state

State = dict[str, Any]
_BRANCH_ARRAYS = (
    *("weights", "intercept", "classes", "label_vectors"),
    *("head_coef", "head_intercept", "are_tags"),
)
_NETWORK_FIELDS = (
    *("shared", "to_units", "has_shared_layer", "activation"),
    *("deviations", "inverse_temperature"),
)
_SEEN_ROWS_ARRAYS = ("centre", "scales", "levels", "steps")
_BLOCK_ARRAYS = ("positions", "coef", "intercept")


def to_state(attributes: State) -> State:
    """Return the classifier's attributes with plain containers for its helpers.

    A source's vocabulary is its data too, and is left out once the source is unset.
    """
    state = attributes | {"encoder": saved_encoder(attributes["encoder"])}
    if (seen_rows := state.pop("_seen_rows", None)) is not None:
        state["seen_rows"] = _fields(seen_rows, _SEEN_ROWS_ARRAYS)
    if "_reference_rows" in state:
        state["reference_rows"] = state.pop("_reference_rows")
    if (network := state.pop("_network", None)) is not None:
        domains = as_domains(state["source"], "source")
        state["network"] = _fields(network, _NETWORK_FIELDS) | {
            "target": _branch_to_state(network.target),
            "sources": [
                {"position": domains.index(branch.domain), **_branch_to_state(branch)}
                for branch in network.sources
                if branch.domain in domains
            ],
        }
    return state


def from_state(state: State) -> State:
    """Undo `to_state`."""
    attributes = dict(state)
    if (saved := attributes.pop("seen_rows", None)) is not None:
        attributes["_seen_rows"] = SeenRows(**saved)
    if "reference_rows" in attributes:
        attributes["_reference_rows"] = attributes.pop("reference_rows")
    if (saved := attributes.pop("network", None)) is not None:
        domains = as_domains(state["source"], "source")
        attributes["_network"] = Network(
            target=_branch_from_state(saved["target"], None),
            sources=[
                _branch_from_state(branch, domains[branch["position"]])
                for branch in saved["sources"]
            ],
            **{name: saved[name] for name in _NETWORK_FIELDS},
        )
    return attributes


def _fields(helper: Any, names: tuple[str, ...]) -> State:
    return {name: getattr(helper, name) for name in names}


def _branch_to_state(branch: Branch) -> State:
    return _fields(branch, _BRANCH_ARRAYS) | {
        "features": feature_map_to_state(branch.feature_map),
        "extra_blocks": [
            {"name": name, **_fields(block, _BLOCK_ARRAYS)}
            for name, block in branch.extra_blocks.items()
        ],
    }


def _branch_from_state(state: State, domain: Domain | None) -> Branch:
    return Branch(
        domain=domain,
        feature_map=feature_map_from_state(state["features"]),
        extra_blocks={
            block["name"]: ColumnMap(*(block[name] for name in _BLOCK_ARRAYS))
            for block in state["extra_blocks"]
        },
        **{name: state[name] for name in _BRANCH_ARRAYS},
    )
