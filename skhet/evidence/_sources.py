"""Evidence from the sources: their classes become the target's, and are tested."""

from functools import partial
from typing import NamedTuple

import numpy as np

from skhet.evidence._credence import has_swapped_pair, is_contradicted
from skhet.evidence._experts import Expert
from skhet.evidence._kinds import SOURCE
from skhet.evidence._links import Link, find_links
from skhet.evidence._task import Task
from skhet.evidence._votes import vote_experts
from skhet.preparation._column_vectors import centre_vectors
from skhet.reading._features import LinearMap

# The similarity of labels that mean the same.
_SYNONYMS = 0.8
# The usual correlation of a source's scores with a target that has the same classes.
_TYPICAL_SKILL = 0.42


class SourceEvidence(NamedTuple):
    """The experts of all the sources, and how far the sources got."""

    experts: list[Expert]
    is_linked: bool  # whether any source has a link to the target
    is_related: bool  # whether such a source has labels that resemble the target's


class _Translation(NamedTuple):
    """A link's scores, as votes for the target's classes."""

    votes: LinearMap
    trust: float
    expected_skill: float  # the correlation with the target's labels, if it is sound
    are_logits: bool  # whether they are a classifier's scores of these very classes


def source_experts(task: Task) -> SourceEvidence:
    """Return the experts of every link that passes its tests."""
    labels = task.labels
    experts: list[Expert] = []
    is_linked = False
    is_related = False
    for index, key in enumerate(labels.source_keys):
        source = labels.sources[index]
        links = task.data.once(
            ("links", index, source.codes.tobytes()),
            partial(find_links, task.data, index, source),
        )
        if not links:
            _warn_of_no_link(task, key)
            continue
        is_linked = True
        vectors = labels.source_vectors[index]
        if label_similarity(vectors, labels.target_vectors).max() > 1e-6:
            is_related = True
        experts += _experts_of_source(task, links, vectors, key)
    return SourceEvidence(experts, is_linked, is_related)


def _warn_of_no_link(task: Task, key: str) -> None:
    task.warn_once(
        f"The target has no named column in common with the {describe_source(key)}, so "
        "little can transfer.",
        in_python="To keep the names, give the classifier the texts and a vectorizer= "
        "(not a vectorizer or SVD earlier in a Pipeline), or DataFrames, or set the "
        "Domain's feature_names. An encoder, or the Domain's pairs, need no shared "
        "column.",
    )


def _experts_of_source(
    task: Task, links: list[Link], source_vectors: np.ndarray, key: str
) -> list[Expert]:
    """Return the experts of the links that the target's labels do not contradict."""
    sound: list[Expert] = []
    is_any_contradicted = False
    for link in links:
        if not link.skill:
            continue
        translation = _translate(task, link, source_vectors)
        kinds = (SOURCE, "classifier" if translation.are_logits else "resemblance")
        experts = vote_experts(task, translation.votes, kinds, key, translation.trust)
        if not experts or translation.trust < 1e-6:
            continue
        if _is_refuted(task, translation, experts):
            is_any_contradicted = True
        else:
            sound += experts
    if is_any_contradicted and not sound:
        task.warn_once(
            f"The labelled rows do not bear out the {describe_source(key)}, so it is "
            "ignored. Check that its classes mean what yours do."
        )
    return sound


def _translate(task: Task, link: Link, source_vectors: np.ndarray) -> _Translation:
    """Pass a link's scores from the source's classes to the target's."""
    target_vectors = task.labels.target_vectors
    # The target is another domain, so the source's own skill overstates.
    expected = float(np.sqrt(link.skill * _TYPICAL_SKILL))
    is_same = source_vectors @ target_vectors.T > 1 - 1e-5
    has_every_class = is_same.any(axis=0).all()
    if link.is_classifier and has_every_class:
        votes = link.scores @ (is_same / is_same.sum(axis=0)).astype(np.float32)
        return _Translation(votes, expected / _TYPICAL_SKILL, expected, are_logits=True)

    similarity = label_similarity(source_vectors, target_vectors)
    mapping = similar_classes(link.scores(task.features), similarity)
    votes = link.scores @ mapping.astype(np.float32)
    if not has_every_class:
        # The mean likeness to other classes says nothing of the sizes of these.
        votes = votes.centred(task.features)
    relatedness = float(np.maximum(similarity.max(axis=0), 0).mean())
    # Loose matches mislead as well as say less, so they are discounted twice.
    trust = min(1.0, link.skill / _TYPICAL_SKILL) * relatedness
    trust *= min(1.0, relatedness / _SYNONYMS)
    return _Translation(votes, trust, expected * relatedness, are_logits=False)


def _is_refuted(task: Task, translation: _Translation, experts: list[Expert]) -> bool:
    """Tell whether the target's labels show that a link's classes are mixed up."""
    # A classifier is tested as it is, and votes once they are smoothed.
    tested = experts[0] if translation.are_logits else experts[-1]
    scores = tested.fit(task.given)(task.given.mixing)
    truth = task.given.indicators
    if is_contradicted(scores, truth, translation.expected_skill):
        return True
    if not (translation.are_logits and task.family.is_exclusive):
        return False
    slope = gaussian_slope(translation.expected_skill, task.n_classes)
    return has_swapped_pair(slope * scores, truth)


def gaussian_slope(correlation: float, n_classes: int) -> float:
    """Return the factor that turns scores with a spread of 1 into logits.

    The scores are taken for the class indicators plus Gaussian noise.
    """
    return float(correlation * np.sqrt(n_classes - 1) / (1 - correlation**2))


def label_similarity(source_vectors: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Return centred cosines, of shape (n_source_classes, n_target_classes)."""
    return centre_vectors(source_vectors) @ centre_vectors(vectors).T


def similar_classes(scores: np.ndarray, similarity: np.ndarray) -> np.ndarray:
    """Return the map by which source classes vote for those that they resemble."""
    # A class with five related source classes is no likelier than a class with one.
    spreads = (scores @ similarity).std(axis=0)
    evened = similarity / np.maximum(spreads, 0.2 * spreads.max() + 1e-12)
    # Of a class that resembles none of them, the source has little to say.
    return evened * similarity.max(axis=0).clip(min=0)


def describe_source(key: str) -> str:
    """Return how messages refer to a source."""
    return key if key.startswith("source") else f"source {key!r}"
