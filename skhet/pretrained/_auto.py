"""The models that ``encoder="auto"`` stands for."""

from collections.abc import Sequence
from functools import cache

from skhet.pretrained._extra import require_text_extra
from skhet.pretrained._hub import fetch_model
from skhet.pretrained._language import english_share
from skhet.pretrained._pinned import PinnedEncoder

AUTO = "auto"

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
# English gives 0.7 (product titles, medicine) to 0.98, and other languages up to 0.25.
_MIN_ENGLISH_SHARE = 0.5


def is_auto(encoder: object) -> bool:
    """Tell whether a parameter leaves the choice of models to skhet."""
    return isinstance(encoder, str) and encoder == AUTO


def choose_encoders(samples: Sequence[Sequence[str]]) -> list[PinnedEncoder]:
    """Return the encoders for some data sets, given a sample of each one's texts.

    They are the English ones if, in every data set, most words of four letters or more
    are whole words of those models' vocabulary.
    """
    if not any(samples):
        return []
    vocabulary = _vocabulary(ENGLISH[0])
    shares = [english_share(sample, vocabulary) for sample in samples]
    if min(shares) > _MIN_ENGLISH_SHARE:
        return list(ENGLISH)
    return list(MULTILINGUAL)


@cache
def _vocabulary(encoder: PinnedEncoder) -> frozenset[str]:
    """Return a model's tokens, without fetching its weights."""
    require_text_extra('encoder="auto"')
    files = fetch_model(encoder.name, encoder.revision, ["tokenizer.json"])
    return frozenset(files.read_json("tokenizer.json")["model"]["vocab"])
