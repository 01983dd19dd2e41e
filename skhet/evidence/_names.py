"""Evidence from names: columns vote for the classes whose names they lie near."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from skhet._constants import CATCH_ALL_SHARE, NAME_SIMILARITY_POWER
from skhet._exceptions import UnlabelledClassWarning, warn
from skhet.columns._terms import NGRAM_PREFIX
from skhet.evidence._experts import Expert
from skhet.evidence._kinds import NAMES
from skhet.evidence._task import Task
from skhet.evidence._votes import vote_experts
from skhet.preparation._column_vectors import ColumnVectors, centre_vectors
from skhet.preparation._prepared import PreparedData
from skhet.reading._blocks import Block
from skhet.reading._features import Features, LinearMap, as_dense

# The shortest n-gram that counts as a match. Words share shorter ones by chance.
_TELLING_NGRAM = 4
# A few known words a row are enough once its neighbours' words are averaged in.
_AMPLE_COVERAGE = 0.2
# The mean of two quantiles falls inside a gap between the rows, and not on its edge.
_AROUND = np.array([-0.01, 0.01])


class _NameVotes(NamedTuple):
    """How much a row resembles each class's name, and how far that can be trusted."""

    votes: LinearMap
    trust: float


def name_experts(task: Task) -> list[Expert]:
    """Return the experts from word vectors, and from the names read as rows."""
    data = task.data
    if data.settings.feature_embeddings is None:
        return []
    is_catch_all = task.is_catch_all
    all_votes = []
    if data.column_vectors is not None:
        all_votes.append(_votes_by_vectors(task, data.column_vectors, is_catch_all))
    # Word vectors find more than the names' own words do, but less than an encoder.
    if data.settings.label_embeddings is None or task.encoded_blocks:
        all_votes += _votes_by_phrases(task, is_catch_all)
    if all_votes:
        _warn_of_unlabelled(
            task,
            task.is_left_out,
            "No text resembles a catch-all class such as {}, so it gets the rows in "
            "which no other class stands out, and its share is a guess. Label a few of "
            "its rows.",
        )
    experts = []
    for votes, trust in all_votes:
        experts += vote_experts(task, votes, (NAMES, "resemblance"), NAMES, trust)
    if is_catch_all.any() and not is_catch_all.all():
        return [_leaning_to_catch_all(task, expert, is_catch_all) for expert in experts]
    return experts


def _leaning_to_catch_all(
    task: Task, expert: Expert, is_catch_all: np.ndarray
) -> Expert:
    """Return the expert, biased to give a catch-all the rows that match no name."""
    scores = expert.fit(task.given)(task.rows)
    centred = scores - scores.mean(axis=0)
    return replace(
        expert, leaning=is_catch_all * least_remarkable(centred[:, ~is_catch_all])
    )


def least_remarkable(scores: np.ndarray) -> float:
    """Return the score that a row's best class must pass for the row to stand out.

    The cut is Otsu's, which parts the rows' best scores into two groups with the least
    variance. It is raised if too few rows lie below it.
    """
    n_rows, n_classes = scores.shape
    best = np.sort(scores.max(axis=1))
    shares = np.arange(1, n_rows + 1) / (n_rows + 1)
    totals = np.cumsum(best - best.mean(), dtype=float)
    between_variances = totals**2 / (shares * (1 - shares))
    share = max(CATCH_ALL_SHARE, shares[between_variances.argmax()]) / n_classes**0.5
    return float(np.quantile(best, np.clip(share + _AROUND, 0, 1)).mean())


def _warn_of_unlabelled(
    task: Task, mask: np.ndarray, message: str, in_python: str = ""
) -> None:
    """Warn of the unlabelled classes in `mask`, whose names fill the braces.

    A learner's list shrinks as classes get labels, so on the same prepared rows only a
    list with a new name is reported.
    """
    names = task.class_names(mask)
    reported: set[object] = task.data.once(("reported classes", message), set)
    if not reported.issuperset(names):
        warn(message.format(names), UnlabelledClassWarning, in_python=in_python)
        reported.update(names)
    task.is_reported |= mask


def _votes_by_vectors(
    task: Task, columns: ColumnVectors, is_catch_all: np.ndarray
) -> _NameVotes:
    """Let each column vote by the likeness of its vector to those of the classes."""
    label_vectors = task.labels.target_vectors * ~is_catch_all[:, None]
    coef = columns.vectors @ centre_vectors(label_vectors).T
    if columns.are_words:
        coef = np.maximum(coef, 0) ** NAME_SIMILARITY_POWER
    coef = (coef * ~is_catch_all).astype(np.float32)
    votes = LinearMap(columns.columns, coef, np.zeros(task.n_classes))
    return _NameVotes(votes, min(1.0, columns.coverage / _AMPLE_COVERAGE) ** 0.5)


def _votes_by_phrases(task: Task, is_catch_all: np.ndarray) -> list[_NameVotes]:
    """Read the names as rows, and let each view vote by its likeness to them."""
    data = task.data
    phrases = tuple(np.where(is_catch_all, "", task.labels.target_phrases).tolist())
    if not (any(phrases) and data.target.featurizer.phrase_blocks):
        return []
    maps = data.once(("phrases", phrases), partial(likeness_to_phrases, data, phrases))
    matches = [np.count_nonzero(votes.coef, axis=0) > 0 for votes in maps]
    if maps and not (task.labels.teachers or task.labels.guessers):
        # A name matters most where it is all that is known of its class.
        _warn_of_unlabelled(
            task,
            ~np.any(matches, axis=0) & ~is_catch_all & (task.counts == 0),
            "The names of these classes match nothing in the texts, so they add "
            "nothing: {}. Label a row of each.",
            in_python="Or describe them in the texts' own words with label_terms, or "
            "pass an encoder.",
        )
    return [
        _NameVotes(votes, float(is_matched[~is_catch_all].mean()))
        for votes, is_matched in zip(maps, matches, strict=True)
        if is_matched.any()
    ]


def likeness_to_phrases(data: PreparedData, phrases: Sequence[str]) -> list[LinearMap]:
    """Return the rows' cosines to each phrase, in each view that can read a phrase.

    A phrase that matches nothing gets coefficients of zero.
    """
    blocks_by_view: dict[str, list[Block]] = defaultdict(list)
    for block in data.target.featurizer.phrase_blocks:
        # Sparse columns with no LSA, such as word pairs, say nothing of a topic.
        if block.lsa_columns.size or not block.is_sparse:
            blocks_by_view[block.view].append(block)

    read = data.read_phrases(phrases)
    maps = []
    for blocks in blocks_by_view.values():
        # Words count twice: themselves, and through LSA, which brings in related ones.
        columns = np.concatenate([np.r_[b.columns, b.lsa_columns] for b in blocks])
        if any(block.is_sparse for block in blocks):
            is_matched = _shares_a_term(data, read, phrases)
        else:
            is_matched = [bool(phrase) for phrase in phrases]
        coef = as_dense(read.select(columns)).T * is_matched
        coef = np.ascontiguousarray(coef, dtype=np.float32)
        maps.append(LinearMap(columns, coef, np.zeros(len(phrases))))
    return maps


def _shares_a_term(
    data: PreparedData, read: Features, phrases: Sequence[str]
) -> list[bool]:
    """Tell which phrases share a word with the rows, or a telling part of one."""
    featurizer = data.target.featurizer
    names = data.target.column_names
    positions = np.flatnonzero(featurizer.named_columns < featurizer.n_sparse)
    columns = featurizer.named_columns[positions]
    is_used = data.sample_features.squares()[columns] > 0
    verdicts = []
    for phrase, row in zip(phrases, read.sparse[:, columns], strict=True):
        shared = positions[row.indices[is_used[row.indices]]]
        if names is None:
            verdicts.append(shared.size > 0)
            continue
        needed = min([_TELLING_NGRAM, *map(len, phrase.split())])
        verdicts.append(any(_telling_length(name) >= needed for name in names[shared]))
    return verdicts


def _telling_length(term: str) -> int:
    """Return the characters in an n-gram. A whole word has enough, however short."""
    if not term.startswith(NGRAM_PREFIX):
        return _TELLING_NGRAM
    return len(term.removeprefix(NGRAM_PREFIX).strip())
