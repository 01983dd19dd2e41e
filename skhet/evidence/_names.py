"""Evidence from names: columns vote for the classes whose names they lie near."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from skhet._constants import CATCH_ALL_SHARE, NAME_SIMILARITY_POWER
from skhet.data._spelling import is_catch_all
from skhet.evidence._experts import Expert
from skhet.evidence._task import Task
from skhet.evidence._votes import voters
from skhet.preparation._features import EMBEDDING, WORDS, Features, LinearMap
from skhet.preparation._prepare import PreparedData, centre_vectors
from skhet.preparation._text import NGRAM_PREFIX

NAMES = "names"
# Any two words share shorter runs of characters by chance.
_TELLING_NGRAM = 4
# A few known words a row are enough once its neighbours' words are averaged in.
_AMPLE_COVERAGE = 0.2
# The mean of two quantiles falls inside a gap between the rows, and not on its edge.
_AROUND = np.array([-0.01, 0.01])
_CATCH_ALL_WARNING = (
    "No text resembles a catch-all class such as {}, so it gets the rows in which no "
    "other class stands out, and its share is a guess. Label a few of its rows."
)
_NO_MATCH_WARNING = (
    "The names of these classes match nothing in the texts, so they add nothing: {}. "
    "Describe them in the texts' own words with label_terms, or pass an encoder."
)


def name_experts(task: Task) -> list[Expert]:
    """Return the experts from word vectors, and from the names read as short texts."""
    settings, featurizer = task.data.settings, task.data.target.featurizer
    if settings.feature_embeddings is None:
        return []
    catch_all = _catch_all(task)
    found = list(_votes_by_vectors(task, catch_all))
    if settings.label_embeddings is None or featurizer.encoded_columns:
        found += _votes_by_texts(task, catch_all)
    is_blind = catch_all & (task.counts == 0)
    if found:
        _warn(task, is_blind, _CATCH_ALL_WARNING)
    return [
        expert
        for votes, trust in found
        for expert in voters(task, votes, (NAMES, "resemblance"), NAMES, trust)
    ]


def _catch_all(task: Task) -> np.ndarray:
    # Classes compete for a row, but tags do not.
    return np.array(is_catch_all(task.labels.target_phrases)) & (not task.are_tags)


def catch_all_shifts(task: Task, logits: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Return what gives a catch-all class with no label its share of these rows.

    That share is larger where few rows stand out by the names' `votes`, and each label
    of another class makes it smaller.
    """
    is_blind = _catch_all(task) & (task.counts == 0)
    if not is_blind.any() or is_blind.all():
        return np.zeros(task.n_classes)
    leads = logits[:, ~is_blind].max(axis=1) - logits[:, is_blind].max(axis=1)
    unremarkable = lower_share(votes[:, ~is_blind].max(axis=1))
    share = max(CATCH_ALL_SHARE, unremarkable) / np.sqrt((~is_blind).sum())
    share /= 1 + task.counts.mean() / 5
    return is_blind * np.quantile(leads, np.clip(share + _AROUND, 0, 1)).mean()


def lower_share(values: np.ndarray) -> float:
    """Return the share below the cut that parts the values best (Otsu's method)."""
    shares = np.arange(1, len(values) + 1) / (len(values) + 1)
    totals = np.cumsum(np.sort(values) - values.mean(), dtype=float)
    return float(shares[np.argmax(totals**2 / (shares * (1 - shares)))])


def _warn(task: Task, mask: np.ndarray, message: str) -> None:
    if mask.any():
        names = [task.labels.target.names[code] for code in np.flatnonzero(mask)]
        task.warn_once(message.format(names))


def _votes_by_vectors(
    task: Task, catch_all: np.ndarray
) -> Iterator[tuple[LinearMap, float]]:
    if (found := task.data.column_vectors) is None:
        return
    label_vectors = task.labels.target_vectors * ~catch_all[:, None]
    votes = found.vectors @ centre_vectors(label_vectors).T
    if found.are_words:
        votes = np.maximum(votes, 0) ** NAME_SIMILARITY_POWER
    votes = (votes * ~catch_all).astype(np.float32)
    yield (
        LinearMap(found.columns, votes, np.zeros(len(catch_all))),
        min(1.0, found.coverage / _AMPLE_COVERAGE) ** 0.5,
    )


def _votes_by_texts(task: Task, catch_all: np.ndarray) -> list[tuple[LinearMap, float]]:
    data = task.data
    phrases = tuple(np.where(catch_all, "", task.labels.target_phrases).tolist())
    if not (any(phrases) and data.target.featurizer.takes_texts):
        return []
    maps = data.once(("phrases", phrases), lambda: likeness_to_phrases(data, phrases))
    matched = [np.count_nonzero(votes.coef, axis=0) > 0 for votes in maps]
    if maps and not (task.labels.teachers or task.labels.guessers):
        # A name matters most where it is all that is known of its class.
        is_missed = ~np.any(matched, axis=0) & ~catch_all & (task.counts == 0)
        _warn(task, is_missed, _NO_MATCH_WARNING)
    return [
        (votes, float(is_matched[~catch_all].mean()))
        for votes, is_matched in zip(maps, matched, strict=True)
        if is_matched.any()
    ]


def likeness_to_phrases(data: PreparedData, phrases: Sequence[str]) -> list[LinearMap]:
    """Return the rows' cosines to each phrase, by their words and by their embedding.

    A phrase that matches nothing gets coefficients of zero.
    """
    featurizer = data.target.featurizer
    read = featurizer.read_phrases(phrases, data.memory)
    maps = []
    for kind in (WORDS, EMBEDDING):
        # Words count twice: themselves, and through LSA, which brings in related ones.
        columns = [
            column
            for block, lsa in zip(
                featurizer.blocks, featurizer.lsa_columns, strict=True
            )
            if block.kind == kind and (kind == EMBEDDING or lsa.size)
            for column in np.r_[featurizer.columns[block.positions], lsa]
        ]
        if not columns:
            continue
        own = read.select(np.array(columns))
        own = own.toarray() if sparse.issparse(own) else own
        is_used = (
            _is_found(data, read, phrases)
            if kind == WORDS
            else list(map(bool, phrases))
        )
        coef = np.ascontiguousarray(own.T * is_used, dtype=np.float32)
        maps.append(LinearMap(np.array(columns), coef, np.zeros(len(phrases))))
    return maps


def _is_found(data: PreparedData, read: Features, phrases: Sequence[str]) -> list[bool]:
    """Tell which phrases share a word with the rows, or a telling part of one."""
    featurizer, names = data.target.featurizer, data.target.column_names
    columns = featurizer.columns[: featurizer.n_vectorized]
    positions = np.flatnonzero(columns < featurizer.n_sparse)
    is_used = data.sample_features.squares()[columns[positions]] > 0
    found = []
    for phrase, row in zip(phrases, read.sparse[:, columns[positions]], strict=True):
        shared = positions[row.indices[is_used[row.indices]]]
        needed = min([_TELLING_NGRAM, *map(len, phrase.split())])
        lengths = [needed if names is None else _matched(names[i]) for i in shared]
        found.append(max(lengths, default=-1) >= needed)
    return found


def _matched(name: str) -> int:
    if not name.startswith(NGRAM_PREFIX):
        return _TELLING_NGRAM
    return len(name.removeprefix(NGRAM_PREFIX).strip())
