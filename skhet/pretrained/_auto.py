"""The models that ``encoder="auto"`` stands for."""

from collections.abc import Sequence

from skhet.pretrained._pinned import PinnedEncoder

# MiniLM tells fine topics apart. The inner layers of e5 hold a text's tone and form.
ENGLISH = (
    PinnedEncoder(
        "sentence-transformers/all-MiniLM-L6-v2",
        "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    ),
    PinnedEncoder(
        "intfloat/e5-small-v2", "ffb93f3bd4047442299a41ebb6fa998a38507c52", (8, 12)
    ),
)
MULTILINGUAL = (
    PinnedEncoder(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    ),
)


def is_auto(encoder: object) -> bool:
    """Tell whether a parameter leaves the choice of models to skhet."""
    return isinstance(encoder, str) and encoder == "auto"


def choose_encoders(samples: Sequence[Sequence[str]]) -> list[PinnedEncoder]:
    """Return the encoders for some data sets, given a sample of each one's texts."""
    if not any(samples):
        return []
    return list(ENGLISH)
