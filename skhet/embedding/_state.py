"""The form in which a fitted classifier is saved: dicts, lists and arrays.

The keys are the fields of the helpers' dataclasses. After a change to those, raise
FORMAT_VERSION and migrate the older files.
"""

from typing import Any

from skhet.data._domain import without_rows
from skhet.data._encoders import saved_encoder
from skhet.data._teacher import source_domains
from skhet.data._tuned_encoder import TunedEncoder
from skhet.embedding._models import Tuning
from skhet.embedding._network import Branch, Network
from skhet.embedding._novelty import RowSummary
from skhet.preparation._teachers import FittedTeacher

State = dict[str, Any]


def to_state(attributes: State) -> State:
    """Return the classifier's attributes with plain containers for its helpers.

    Once it is fitted, the sources' rows are left out. A source's vocabulary is its data
    too, and is left out once the source is unset.
    """
    state = attributes | {"encoder": saved_encoder(attributes["encoder"])}
    if (summary := state.pop("_row_summary", None)) is not None:
        state["row_summary"] = dict(vars(summary))
    if teachers := state.pop("_teachers", None):
        state["teachers"] = [dict(vars(teacher)) for teacher in teachers]
    if tuning := state.pop("_tuning", None):
        state["tuned_encoder"] = tuning.encoder.to_state()
    if "_reference_rows" in state:
        state["reference_rows"] = state.pop("_reference_rows")
    if (network := state.pop("_network", None)) is not None:
        domains = source_domains(state["source"])
        state["source"] = without_rows(state["source"])
        state["network"] = vars(network) | {
            "target": network.target.to_state(),
            "sources": [
                [domains.index(branch.domain), branch.to_state()]
                for branch in network.sources
                if branch.domain in domains
            ],
        }
    return state


def from_state(state: State) -> State:
    """Undo `to_state`."""
    attributes = dict(state)
    if (saved := attributes.pop("row_summary", None)) is not None:
        attributes["_row_summary"] = RowSummary(**saved)
    if teachers := attributes.pop("teachers", None):
        attributes["_teachers"] = [FittedTeacher(**saved) for saved in teachers]
    if saved := attributes.pop("tuned_encoder", None):
        attributes["_tuning"] = Tuning(TunedEncoder.from_state(saved))
    if "reference_rows" in attributes:
        attributes["_reference_rows"] = attributes.pop("reference_rows")
    if (saved := attributes.pop("network", None)) is not None:
        domains = source_domains(state["source"])
        branches = {
            "target": Branch.from_state(saved["target"], None),
            "sources": [Branch.from_state(b, domains[i]) for i, b in saved["sources"]],
        }
        attributes["_network"] = Network(**saved | branches)
    return attributes
