"""What all links to a source share: its classes become the target's, and are tested."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np

from skhet.data._targets import Targets
from skhet.evidence._base import ZeroShotEvidence
from skhet.evidence._context import Context
from skhet.evidence._source_tests import has_swapped_pair, is_contradicted
from skhet.evidence._weighting import spread
from skhet.preparation._column_vectors import centre_vectors
from skhet.preparation._columns import ColumnMap
from skhet.preparation._data import PreparedData

_VOTES_WEIGHT = 1.5
# The similarity of labels that mean the same.
_SYNONYMS = 0.8
# Of a source on a target with the same classes.
_TYPICAL_SKILL = 0.42
# In labels a class, of a source that would never err.
_MAX_WORTH = 100.0


class SourceModel(NamedTuple):
    """A source's classifier, as a function of the target's columns."""

    scores: ColumnMap  # for the source's classes, taken to be of equal size
    skill: float  # see `self_test`
    n_rows: int  # that it learnt from

    @property
    def expected(self) -> float:
        """The skill to expect on the target, which is another domain."""
        return float(np.sqrt(self.skill * _TYPICAL_SKILL))


class LinkEvidence(ZeroShotEvidence):
    """What a source says through one link. Subclasses supply `fit_model`."""

    kind = "source"
    requirement = (
        "a source that has related labels, and that named columns, an encoder or pairs "
        "link to X"
    )
    is_trained: ClassVar[bool] = True  # False if each column only votes by itself
    expected: float  # the correlation of its scores with the target's classes
    is_contradicted = False

    @staticmethod
    def fit_model(
        data: PreparedData, index: int, targets: Targets
    ) -> SourceModel | None:
        """Learn from the source at `index`; return None if it lacks this link."""
        raise NotImplementedError

    @classmethod
    def gather(cls, context: Context) -> Mapping[str, Sequence["LinkEvidence"]]:
        keys = context.labels.source_keys
        return {key: cls.of_source(context, index) for index, key in enumerate(keys)}

    @classmethod
    def of_source(cls, context: Context, index: int) -> list[Self]:
        """Return this link's evidence, if the source has such a link."""
        data, labels = context.data, context.labels
        targets = labels.sources[index]
        model = data.once(
            (cls.__name__, index, targets.codes.tobytes()),
            lambda: cls.fit_model(data, index, targets),
        )
        if model is None:
            return []
        vectors = labels.source_vectors[index], labels.target_vectors
        mapping = same_classes(*vectors) if cls.is_trained else None
        if mapping is None:
            link = cls._as_votes(context, model, label_similarity(*vectors))
        else:
            link = cls._as_classifier(context, model, mapping)
        truth = labels.target.indicators(context.positions[context.labelled])
        scores = link._scores[context.labelled]
        # Only a classifier's scores are logits, and only among classes that compete.
        are_logits = mapping is not None and not labels.target.are_tags
        if is_contradicted(scores, truth, link.expected) or (
            are_logits and has_swapped_pair(link.default_weight * scores, truth)
        ):
            link.default_weight, link.is_contradicted = 0.0, True
        return [link]

    @classmethod
    def _as_classifier(
        cls, context: Context, model: SourceModel, mapping: np.ndarray
    ) -> Self:
        """The source has the target's classes, so its scores can be calibrated."""
        scores = model.scores @ _contrasts(context, mapping)
        on_sample = scores(context.data.sample_columns)
        # The mean scores tell how far the class sizes are from even.
        means = on_sample.mean(axis=0)
        link = cls(
            context,
            scores.positions,
            scores.coef,
            gaussian_slope(model.expected, context.n_classes),
            means / spread(on_sample - means),
            smoothed=False,
        )
        link.expected = model.expected
        n_per_class = model.n_rows / len(mapping)
        link.worth = max(link.worth, min(n_per_class, _MAX_WORTH * model.skill))
        return link

    @classmethod
    def _as_votes(
        cls, context: Context, model: SourceModel, similarity: np.ndarray
    ) -> Self:
        """Its classes vote for those that they resemble."""
        scores = model.scores(context.data.sample_columns)
        mapping = _contrasts(context, similar_classes(scores, similarity))
        votes = model.scores.coef @ mapping
        relatedness = float(np.maximum(similarity.max(axis=0), 0).mean())
        weight = _VOTES_WEIGHT * min(1.0, model.skill / _TYPICAL_SKILL) * relatedness
        # Loose matches mislead as well as say less, so they are discounted twice.
        weight *= min(1.0, relatedness / _SYNONYMS)
        link = cls(context, model.scores.positions, votes, weight)
        link.expected = model.expected * relatedness
        return link


def _contrasts(context: Context, mapping: np.ndarray) -> np.ndarray:
    """Classes compete, so only their differences count. Tags do not."""
    if context.labels.target.are_tags:
        return mapping
    return mapping - mapping.mean(axis=1, keepdims=True)


def gaussian_slope(correlation: float, n_classes: int) -> float:
    """Return the factor that makes logits of scores with a spread of 1.

    The scores are taken for the class indicators plus Gaussian noise.
    """
    return float(correlation * np.sqrt(n_classes - 1) / (1 - correlation**2))


def same_classes(source_vectors: np.ndarray, vectors: np.ndarray) -> np.ndarray | None:
    """Return the map that picks out the target's classes, if the source has all."""
    is_same = source_vectors @ vectors.T > 1 - 1e-5
    if not is_same.any(axis=0).all():
        return None
    return is_same / is_same.sum(axis=0)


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
