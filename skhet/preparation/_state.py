"""The form in which a FeatureMap is saved. The keys below are the file format."""

from typing import Any

from skhet.data._encoders import saved_encoder
from skhet.preparation._blocks import Block
from skhet.preparation._features import FeatureMap
from skhet.preparation._vectorizer import DefaultVectorizer

_BLOCK_FIELDS = ("name", "kind", "positions", "lsa_basis", "weight")


def feature_map_to_state(steps: FeatureMap) -> dict[str, Any]:
    """Return plain containers, and the user's own vectorizer and encoder."""
    is_default = isinstance(steps.vectorizer, DefaultVectorizer)
    return {
        "vectorizer": None if is_default else steps.vectorizer,
        "default_vectorizer": steps.vectorizer.to_state() if is_default else None,
        "blocks": [{f: getattr(b, f) for f in _BLOCK_FIELDS} for b in steps.blocks],
        "offset": steps.offset,
        "scale": steps.scale,
        "keeps_columns": steps.keeps_columns,
        "encoder": saved_encoder(steps.encoder),
        "encoded_columns": list(steps.encoded_columns),
    }


def feature_map_from_state(state: dict[str, Any]) -> FeatureMap:
    """Undo `feature_map_to_state`."""
    default = state["default_vectorizer"]
    return FeatureMap(
        vectorizer=DefaultVectorizer.from_state(default)
        if default
        else state["vectorizer"],
        blocks=[Block(*(block[f] for f in _BLOCK_FIELDS)) for block in state["blocks"]],
        offset=state["offset"],
        scale=state["scale"],
        keeps_columns=state["keeps_columns"],
        encoder=state["encoder"],
        encoded_columns=tuple(state["encoded_columns"]),
    )
