"""The scores of a tuned encoder, as more columns of the rows.

With `fine_tune=True`, a copy of the encoder is trained for each fold of the labels, and
scores the rows of that fold, which it has not seen. The mean of the copies' weights
scores all other rows. So neither the gate nor the network meets a score that the row's
own label shaped.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils import check_random_state
from tqdm import tqdm

from skhet._records import saved_as
from skhet.columns._text import TextEmbedding, column_texts
from skhet.data._cache import SECONDS_BEFORE_PROGRESS
from skhet.data._encoders import FittedEncoder
from skhet.data._table import Table
from skhet.data._tuned_encoder import (
    NO_TEXTS_TO_TUNE,
    Examples,
    TunedEncoder,
    count_steps,
    is_tunable,
    train_copy,
    untuned_vectors,
)
from skhet.embedding._settings import ClassifierSettings
from skhet.evidence._task import FINE_TUNE, LabelSpace
from skhet.preparation._prepared import PreparedData
from skhet.reading._fitted import FittedFeaturizer
from skhet.target._family import Family
from skhet.target._marks import Label

_N_FOLDS = 3
_MIN_LABELS = 6
# A tuning is reused until more than this share of its labels are added or removed.
_MAX_CHANGE = 0.25
# The tunings to keep. A learner also fits on half its labels, to tell when to stop.
_N_KEPT = 3
# The class vectors are divided by the texts' spread, which is 0 if all are alike.
_MIN_SPREAD = 0.1

# A row's position and its text.
_RowKey: TypeAlias = tuple[int, str]
# Rows, each with the bytes of its class indicators.
_LabelledRows: TypeAlias = frozenset[tuple[_RowKey, bytes]]


class _TuningSetup(NamedTuple):
    """All that a tuning depends on, apart from the labels."""

    class_names: list[Label]
    phrases: list[str]
    length: float  # the root mean squared length of a row's scores


@saved_as("tuning", "encoder")
@dataclass(frozen=True, eq=False)
class Tuning:
    """A tuned encoder, and what it was tuned on. Only the encoder is saved."""

    encoder: TunedEncoder
    setup: _TuningSetup | None = None
    labels: _LabelledRows = frozenset()
    held_out: dict[_RowKey, np.ndarray] = field(default_factory=dict)

    def scores(
        self, texts: np.ndarray, rows: Iterable[int], verbose: int = 0
    ) -> np.ndarray:
        """Return the scores of some `rows` of the pool, whose texts are `texts`.

        A row that was tuned on gets the scores of the copy that did not see it.
        """
        keys = [(row, texts[row]) for row in rows]
        # The encoder spends no time on an empty text.
        unseen = ["" if key in self.held_out else key[1] for key in keys]
        scores = self.encoder.scores(unseen, verbose)
        for position, key in enumerate(keys):
            if key in self.held_out:
                scores[position] = self.held_out[key]
        return scores

    def distance(self, labels: _LabelledRows) -> float:
        """Return the share of labels added since tuning, or removed if that is more."""
        n_changed = max(len(labels - self.labels), len(self.labels - labels))
        return n_changed / len(self.labels)


class RecentTunings:
    """The last few tunings on one pool, so that a few more labels need no new one."""

    def __init__(self) -> None:
        self._tunings: list[Tuning] = []

    def find(self, setup: _TuningSetup, labels: _LabelledRows) -> Tuning | None:
        """Return the tuning whose labels are nearest to these, if they are near."""
        alike = [tuning for tuning in self._tunings if tuning.setup == setup]
        nearest = min(alike, key=lambda tuning: tuning.distance(labels), default=None)
        if nearest is None or nearest.distance(labels) > _MAX_CHANGE:
            return None
        return nearest

    def keep(self, tuning: Tuning) -> None:
        """Make this the latest tuning, and forget the oldest."""
        others = [other for other in self._tunings if other is not tuning]
        self._tunings = [*others, tuning][-_N_KEPT:]


def row_texts(featurizer: FittedFeaturizer, tables: Sequence[Table]) -> np.ndarray:
    """Return each row's text columns joined by newlines, for all `tables` in turn."""
    texts: list[str] = []
    for table in tables:
        aligned = featurizer.reader.align(table)
        names = dict.fromkeys(block.column for block in featurizer.text_embeddings)
        columns = [column_texts(aligned, name) for name in names]
        texts += ["\n".join(cells) for cells in zip(*columns, strict=True)]
    return np.array(texts, dtype=object)


def with_tuning(
    settings: ClassifierSettings,
    labels: LabelSpace,
    data: PreparedData,
    tables: Sequence[Table],
    recent: RecentTunings,
) -> tuple[LabelSpace, Tuning | None]:
    """Add the rows' tuned scores, if they are wanted and the labels are enough."""
    if not settings.fine_tune:
        return labels, None
    featurizer = data.target.featurizer
    embedding = _embedding_to_tune(featurizer)
    target = labels.target
    texts = row_texts(featurizer, tables)
    rows = np.array([row for row in target.labelled if texts[row].strip()], dtype=int)
    indicators = target.indicators(rows)
    if len(rows) < _MIN_LABELS or (indicators == indicators[0]).all():
        return labels, None

    setup = _read_setup(settings, labels, data, embedding)
    keys = list(zip(rows.tolist(), texts[rows], strict=True))
    labelled_rows = frozenset(zip(keys, map(bytes, indicators), strict=True))
    tuning = recent.find(setup, labelled_rows)
    if tuning is None:
        weights = target.weights[rows] / target.weights[rows].mean()
        encoder, held_out = _cross_fit(
            embedding.encoder,
            Examples(texts[rows], indicators.astype(float), weights),
            setup,
            target.family,
            check_random_state(settings.random_state),
            settings.verbose,
        )
        scores_by_row = dict(zip(keys, held_out, strict=True))
        tuning = Tuning(encoder, setup, labelled_rows, scores_by_row)
    recent.keep(tuning)

    scores = tuning.scores(texts, range(len(texts)), settings.verbose)
    model_scores = {**labels.model_scores, FINE_TUNE: scores}
    return replace(labels, model_scores=model_scores), tuning


def _embedding_to_tune(featurizer: FittedFeaturizer) -> TextEmbedding:
    """Return the block of the first encoder that can be trained.

    Of the two that "auto" has for English it is e5, whose inner layers are read: on
    held-out training rows its tuned copy was the more accurate.
    """
    embeddings = featurizer.text_embeddings
    tunable = [block for block in embeddings if is_tunable(block.encoder.encoder)]
    if not tunable:
        raise ValueError(NO_TEXTS_TO_TUNE)
    return next((block for block in tunable if block.encoder.layers), tunable[0])


def _read_setup(
    settings: ClassifierSettings,
    labels: LabelSpace,
    data: PreparedData,
    embedding: TextEmbedding,
) -> _TuningSetup:
    """Return what a tuning of this block's encoder depends on, but for the labels."""
    phrases = labels.target_phrases
    if not data.settings.embeds_columns:
        phrases = [""] * len(phrases)
    length = 1.0
    if not settings.uses_evidence:
        # With no gate to scale them, the scores count as much as the frozen vectors.
        blocks = data.target.featurizer.blocks
        length = next(block.weight for block in blocks if block.added is embedding)
    return _TuningSetup(labels.target.names, phrases, length)


def _cross_fit(
    base: FittedEncoder,
    examples: Examples,
    setup: _TuningSetup,
    family: Family,
    random_state: np.random.RandomState,
    verbose: int,
) -> tuple[TunedEncoder, np.ndarray]:
    """Return the mean of the folds' encoders, and each example's held-out scores."""
    vectors = untuned_vectors(base, [*examples.texts, *setup.phrases])
    text_vectors, name_vectors = np.split(vectors, [len(examples.texts)])
    folds = _deal_folds(examples.indicators, random_state)
    test_masks = [folds == fold for fold in range(_N_FOLDS)]

    copies = []
    held_out = np.zeros(examples.indicators.shape, dtype=np.float32)
    n_steps = sum(count_steps(base, np.sum(~is_test)) for is_test in test_masks)
    delay = 0 if verbose else SECONDS_BEFORE_PROGRESS
    with tqdm(total=n_steps, desc="Tuning", unit=" steps", delay=delay) as bar:
        for is_test in test_masks:
            train = examples.take(~is_test)
            centre, head = _fixed_head(text_vectors[~is_test], train, name_vectors)
            tuned = train_copy(base, train, centre, head, family, random_state, bar)
            held_out[is_test] = tuned.scores(examples.texts[is_test])
            # A new instance lets go of the torch model that scoring built.
            copies.append(replace(tuned))

    factor = setup.length / (_spread(held_out) + 1e-3)
    encoder = TunedEncoder(
        base,
        np.mean([tuned.changes for tuned in copies], axis=0),
        np.mean([tuned.centre for tuned in copies], axis=0),
        factor * np.mean([tuned.class_vectors for tuned in copies], axis=0),
    )
    return encoder, factor * held_out


def _deal_folds(
    indicators: np.ndarray, random_state: np.random.RandomState
) -> np.ndarray:
    """Return each example's fold, so that each class is spread evenly over them."""
    shuffled = random_state.permutation(len(indicators))
    by_class = shuffled[np.lexsort(indicators[shuffled].T)]
    return np.argsort(by_class) % _N_FOLDS


def _fixed_head(
    text_vectors: np.ndarray, examples: Examples, name_vectors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre of the texts, and the class vectors that they are trained to.

    With texts and names each centred, a class's vector is::

        unit(unit(weighted sum of its texts) + unit(its name)) / spread of the texts

    The division lets one sharpness suit all encoders: e5's unit vectors lie half as far
    apart as MiniLM's. A class with no name has zeros in `name_vectors`.
    """
    centre = text_vectors.mean(axis=0)
    sums = (examples.indicators.T * examples.weights) @ (text_vectors - centre)
    is_named = name_vectors.any(axis=1, keepdims=True)
    mean_name = name_vectors.sum(axis=0) / max(is_named.sum(), 1)
    centred_names = is_named * (name_vectors - mean_name)
    directions = normalize(normalize(sums) + normalize(centred_names))
    return centre, directions / max(_spread(text_vectors), _MIN_SPREAD)


def _spread(vectors: np.ndarray) -> float:
    """Return the root mean squared distance of the rows from their mean."""
    return float(np.sqrt(vectors.var(axis=0).sum()))
