"""Evidence from the sources: their classes become the target's, and are tested."""

import numpy as np

from skhet.evidence._credence import has_swapped_pair, is_contradicted
from skhet.evidence._experts import Expert
from skhet.evidence._links import Link, find_links
from skhet.evidence._task import Task
from skhet.evidence._votes import voters
from skhet.preparation._prepare import centre_vectors

SOURCE = "source"
# The similarity of labels that mean the same.
_SYNONYMS = 0.8
# Of a source on a target with the same classes.
_TYPICAL_SKILL = 0.42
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


def source_experts(task: Task) -> tuple[list[Expert], bool, bool]:
    """Return the experts of every link that passes its tests.

    Also tell whether any source has a link, and whether such a one has related labels.
    """
    data, labels = task.data, task.labels
    experts: list[Expert] = []
    is_linked = is_related = False
    for index, key in enumerate(labels.source_keys):
        targets = labels.sources[index]
        links = data.once(
            ("links", index, targets.codes.tobytes()),
            lambda: find_links(data, index, targets),  # noqa: B023
        )
        if not links:
            task.warn_once(_NO_LINK.format(describe_source(key)))
            continue
        vectors = labels.source_vectors[index], labels.target_vectors
        is_linked = True
        is_related |= bool(label_similarity(*vectors).max() > 1e-6)
        found = [
            _link_experts(task, link, *vectors, key) for link in links if link.skill
        ]
        sound = [expert for own in found for expert in own or []]
        if None in found and not sound:
            task.warn_once(_CONTRADICTED.format(describe_source(key)))
        experts += sound
    return experts, is_linked, is_related


def _link_experts(
    task: Task, link: Link, theirs: np.ndarray, ours: np.ndarray, key: str
) -> list[Expert] | None:
    """Return a link's experts, or None if the target's labels contradict it."""
    # The target is another domain, so the source's own skill overstates.
    expected = float(np.sqrt(link.skill * _TYPICAL_SKILL))
    is_same = theirs @ ours.T > 1 - 1e-5
    if are_logits := link.is_classifier and is_same.any(axis=0).all():
        votes = link.scores @ (is_same / is_same.sum(axis=0)).astype(np.float32)
        trust = expected / _TYPICAL_SKILL
    else:
        similarity = label_similarity(theirs, ours)
        mapping = similar_classes(link.scores(task.features), similarity)
        relatedness = float(np.maximum(similarity.max(axis=0), 0).mean())
        expected *= relatedness
        # Loose matches mislead as well as say less, so they are discounted twice.
        trust = min(1.0, link.skill / _TYPICAL_SKILL) * relatedness
        trust *= min(1.0, relatedness / _SYNONYMS)
        votes = link.scores @ mapping.astype(np.float32)
    if not is_same.any(axis=0).all():
        # The mean likeness to other classes says nothing of the sizes of these.
        votes = votes.centred(task.features)
    kind = "classifier" if are_logits else "resemblance"
    experts = voters(task, votes, ("source", kind), key, trust)
    if not experts or trust < 1e-6:
        return []
    # A classifier is tested as it is, and votes once they are smoothed.
    tested = experts[0 if are_logits else -1]
    scores, truth = tested.fit(task.given)(task.given.rows), task.given.indicators
    if is_contradicted(scores, truth, expected):
        return None
    if are_logits and not task.are_tags:
        slope = gaussian_slope(expected, task.n_classes)
        if has_swapped_pair(slope * scores, truth):
            return None
    return experts


def gaussian_slope(correlation: float, n_classes: int) -> float:
    """Return the factor that makes logits of scores with a spread of 1.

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
