"""Evidence from names: columns vote for the classes whose names they lie near."""

import warnings

import numpy as np
from sklearn.metrics import cohen_kappa_score

from skhet.data._phrases import is_catch_all
from skhet.evidence._base import ZeroShotEvidence
from skhet.evidence._context import Context
from skhet.preparation._column_vectors import centre_vectors
from skhet.preparation._phrases import read_phrases

_WEIGHT = 1.5
_SIMILARITY_POWER = 1.5
# A catch-all class gets the rows in which no other stands out by about this much.
_CATCH_ALL_OFFSET = 3.0


class NamesEvidence(ZeroShotEvidence):
    """The names of the classes, through word vectors or read as short texts."""

    kind = "names"
    requirement = (
        "texts (an earlier Pipeline step belongs in vectorizer=), and class names or "
        "label_terms that resemble them; or else label_embeddings, and columns whose "
        "names they know (from a vectorizer or a DataFrame) or feature_embeddings"
    )

    @classmethod
    def gather(cls, context: Context) -> dict[str, list["NamesEvidence"]]:
        data = context.data
        if data.feature_embeddings is None:
            return {}
        # Classes compete for a row, but tags do not.
        compete = not context.labels.target.are_tags
        catch_all = np.array(is_catch_all(context.labels.target_phrases)) & compete
        found = {NamesEvidence: _votes_by_vectors(context, catch_all)}
        if data.embeddings is None or data.target.feature_map.encoded_columns:
            found[NamesAsTexts] = _votes_by_texts(context, catch_all)
        usable = {kind: part for kind, part in found.items() if part is not None}
        if not usable:
            return {}
        is_blind = catch_all & (context.class_counts == 0)
        if is_blind.any():
            _warn_once(context, is_blind, _CATCH_ALL_WARNING)
        offsets, weight = _CATCH_ALL_OFFSET * is_blind, _WEIGHT / len(usable)
        parts = []
        for kind, (positions, votes, trust) in usable.items():
            votes = _centred(votes) if compete else votes
            parts.append(kind(context, positions, votes, weight * trust, offsets))
        return {cls.kind: parts}


class NamesAsTexts(NamesEvidence):
    """Each row's likeness to the names, which may have little to do with the texts."""

    def expected_accuracy(self) -> float:
        """Names that suit the texts give a row and its neighbours the same class.

        On the benchmarks, accuracy above chance is about the square of that kappa.
        """
        context = self.context
        if not context.uses_graph:
            return 1.0
        own = self._own_scores[: len(context.data.sample)]
        codes, nearby = own.argmax(axis=1), (context.graph.links @ own).argmax(axis=1)
        if len(np.union1d(codes, nearby)) == 1:
            return 1.0
        chance, kappa = 1 / context.n_classes, cohen_kappa_score(codes, nearby)
        return chance + (1 - chance) * max(kappa, 0) ** 2


_Votes = tuple[np.ndarray, np.ndarray, float]  # positions, their votes, and the trust
_CATCH_ALL_WARNING = (
    "No text resembles a catch-all class such as {}, so it gets the rows in which no "
    "other class stands out, and its share is a guess. Label a few of its rows."
)
_NO_MATCH_WARNING = (
    "The names of these classes match nothing in the texts, so they add nothing: {}. "
    "Describe them in the texts' own words with label_terms, or pass an encoder."
)


def _votes_by_vectors(context: Context, catch_all: np.ndarray) -> _Votes | None:
    found = context.data.column_vectors
    if found is None:
        return None
    label_vectors = context.labels.target_vectors * ~catch_all[:, None]
    votes = name_votes(found.vectors, label_vectors, are_words=found.are_words)
    trust = coverage_trust(found.coverage, smoothed=context.uses_graph)
    return found.positions, votes * ~catch_all, trust


def _votes_by_texts(context: Context, catch_all: np.ndarray) -> _Votes | None:
    data = context.data
    phrases = tuple(np.where(catch_all, "", context.labels.target_phrases).tolist())
    if not any(phrases):
        return None
    read = data.once(("phrases", phrases), lambda: read_phrases(data, phrases))
    if read is None:
        return None
    is_matched = np.count_nonzero(read.coef, axis=0) > 0
    # A name matters most where it is all that is known of its class.
    is_missed = ~is_matched & ~catch_all & (context.class_counts == 0)
    if is_missed.any():
        _warn_once(context, is_missed, _NO_MATCH_WARNING)
    if not is_matched.any():
        return None
    blocks = data.target.feature_map.block_of_column[read.positions]
    votes = read.coef * (context.space.block_scales[blocks, None] ** 2).astype("f4")
    return read.positions, votes, float(is_matched[~catch_all].mean())


def _warn_once(context: Context, mask: np.ndarray, message: str) -> None:
    names = [context.labels.target.names[code] for code in np.flatnonzero(mask)]
    context.data.once(
        message, lambda: warnings.warn(message.format(names), stacklevel=2)
    )


def _centred(votes: np.ndarray) -> np.ndarray:
    return votes - votes.mean(axis=1, keepdims=True)


def name_votes(
    column_vectors: np.ndarray, label_vectors: np.ndarray, *, are_words: bool
) -> np.ndarray:
    """Return each column's vote for each class, of shape (n_columns, n_classes)."""
    votes = column_vectors @ centre_vectors(label_vectors).T
    # Most words are about no class; their small similarities are noise.
    return np.maximum(votes, 0) ** _SIMILARITY_POWER if are_words else votes


def coverage_trust(covered: float, *, smoothed: bool) -> float:
    """Turn coverage into a factor between 0 and 1.

    A few known words a row are enough once its neighbours' words are averaged in.
    """
    return min(1.0, np.sqrt(covered / 0.2) if smoothed else covered / 0.4)
