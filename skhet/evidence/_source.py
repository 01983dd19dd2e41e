"""Evidence from the sources: each speaks through its links to the target."""

import warnings
from collections.abc import Sequence

from skhet.evidence._context import Context
from skhet.evidence._source_base import LinkEvidence
from skhet.evidence._source_columns import SharedColumnsEvidence
from skhet.evidence._source_encoder import EncoderEvidence
from skhet.evidence._source_pairs import PairsEvidence
from skhet.evidence._source_words import SharedWordsEvidence

_NO_LINK = (
    "The target has no named column in common with the {}, so little can transfer. To "
    "keep the names, give the classifier the texts and a vectorizer= (not a vectorizer "
    "or SVD earlier in a Pipeline), or DataFrames, or set the Domain's feature_names. "
    "An encoder, or the Domain's pairs, need no shared column."
)
_CONTRADICTED = (
    "The labelled rows do not bear out the {}, so it is ignored. Check that its "
    "classes mean what yours do."
)


class SourceEvidence(LinkEvidence):
    """The kind that gathers every link of every source."""

    @classmethod
    def gather(cls, context: Context) -> dict[str, list[LinkEvidence]]:
        keys = context.labels.source_keys
        found = {key: _links(context, index) for index, key in enumerate(keys)}
        for key, links in found.items():
            if not links:
                _warn_once(context, _NO_LINK.format(describe_source(key)))
            elif not _weight(links) and any(link.is_contradicted for link in links):
                _warn_once(context, _CONTRADICTED.format(describe_source(key)))
        return found


def _links(context: Context, index: int) -> list[LinkEvidence]:
    links = [
        *PairsEvidence.of_source(context, index),
        *EncoderEvidence.of_source(context, index),
    ]
    if not _weight(links):
        # Those two carry whole texts, of which the shared words are a poorer view.
        links += SharedWordsEvidence.of_source(context, index)
    links += SharedColumnsEvidence.of_source(context, index)
    if total := _weight(links):
        # They repeat the same labels, so together they count as the best does alone.
        share = max(link.default_weight for link in links) / total
        for link in links:
            link.default_weight *= share
    return links


def _weight(links: Sequence[LinkEvidence]) -> float:
    return sum(link.default_weight for link in links)


def _warn_once(context: Context, message: str) -> None:
    context.data.once(message, lambda: warnings.warn(message, stacklevel=2))


def describe_source(key: str) -> str:
    """Return how messages refer to a source."""
    return key if key.startswith("source") else f"source {key!r}"
