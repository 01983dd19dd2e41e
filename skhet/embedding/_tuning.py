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
from skhet.data._encoders import FittedEncoder, encode
from skhet.data._table import Table
from skhet.data._tuned_encoder import Examples, TunedEncoder, count_steps, train_copy
from skhet.embedding._settings import ClassifierSettings
from skhet.evidence._task import FINE_TUNE, LabelSpace
from skhet.preparation._prepared import PreparedData
from skhet.reading._fitted import FittedFeaturizer
from skhet.target._family import Family
from skhet.target._marks import Label

_N_FOLDS = 3
_MIN_LABELS = 6
# A tuning serves until more than this share of its labels have come, or have gone.
_MAX_CHANGE = 0.25
# A learner also fits on a part of its labels, to tell when to stop.
_N_KEPT = 3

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
        """Score these rows of the `texts` of fit, held out if they were tuned on."""
        keys = [(row, texts[row]) for row in rows]
        # The encoder spends no time on an empty text.
        unseen = ["" if key in self.held_out else key[1] for key in keys]
        tuned = zip(keys, self.encoder.scores(unseen, verbose), strict=True)
        return np.array([self.held_out.get(key, scores) for key, scores in tuned])

    def distance(self, labels: _LabelledRows) -> float:
        """Return the labels that came or else went, as a share of those tuned on."""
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
    """Return the texts of each row as one. The rows come in one or more `tables`."""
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
    if featurizer.encoder is None:
        raise ValueError("fine_tune=True needs texts in X, but only a source has any.")
    target = labels.target
    texts = row_texts(featurizer, tables)
    rows = np.array([row for row in target.labelled if texts[row].strip()], dtype=int)
    indicators = target.indicators(rows)
    if len(rows) < _MIN_LABELS or (indicators == indicators[0]).all():
        return labels, None

    setup = _read_setup(settings, labels, data)
    keys = list(zip(rows.tolist(), texts[rows], strict=True))
    labelled_rows = frozenset(zip(keys, map(bytes, indicators), strict=True))
    tuning = recent.find(setup, labelled_rows)
    if tuning is None:
        weights = target.weights[rows] / target.weights[rows].mean()
        encoder, held_out = _cross_fit(
            featurizer.encoder,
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


def _read_setup(
    settings: ClassifierSettings, labels: LabelSpace, data: PreparedData
) -> _TuningSetup:
    phrases = labels.target_phrases
    if not data.settings.embeds_columns:
        phrases = [""] * len(phrases)
    length = 1.0
    if not settings.uses_evidence:
        # With no gate to scale them, the scores count as much as the frozen vectors.
        blocks = data.target.featurizer.blocks
        encoded = [block for block in blocks if isinstance(block.added, TextEmbedding)]
        length = encoded[0].weight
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
    text_vectors = normalize(encode(base, list(examples.texts)))
    name_vectors = normalize(encode(base, setup.phrases))
    shuffled = random_state.permutation(len(text_vectors))
    by_class = shuffled[np.lexsort(examples.indicators[shuffled].T)]
    folds = np.argsort(by_class) % _N_FOLDS

    copies = []
    held_out = np.zeros(examples.indicators.shape, dtype=np.float32)
    n_steps = sum(count_steps(np.sum(folds != fold)) for fold in range(_N_FOLDS))
    delay = 0 if verbose else SECONDS_BEFORE_PROGRESS
    with tqdm(total=n_steps, desc="Tuning", unit=" steps", delay=delay) as bar:
        for fold in range(_N_FOLDS):
            is_test = folds == fold
            train = examples.take(~is_test)
            centre = text_vectors[~is_test].mean(axis=0)
            centred = text_vectors[~is_test] - centre
            vectors = _class_vectors(centred, train, name_vectors)
            tuned = train_copy(base, train, centre, vectors, family, random_state, bar)
            held_out[is_test] = tuned.scores(examples.texts[is_test])
            copies.append(tuned)

    factor = setup.length / (float(np.sqrt(held_out.var(axis=0).sum())) + 1e-3)
    encoder = TunedEncoder(
        base,
        np.mean([tuned.changes for tuned in copies], axis=0),
        np.mean([tuned.centre for tuned in copies], axis=0),
        factor * np.mean([tuned.class_vectors for tuned in copies], axis=0),
    )
    return encoder, factor * held_out


def _class_vectors(
    centred_texts: np.ndarray, examples: Examples, name_vectors: np.ndarray
) -> np.ndarray:
    """Return unit vectors between each class's name and the mean of its texts.

    A class with no name has zeros in `name_vectors`.
    """
    is_named = name_vectors.any(axis=1, keepdims=True)
    mean_name = name_vectors.sum(axis=0) / max(is_named.sum(), 1)
    centred_names = is_named * (name_vectors - mean_name)
    sums = (examples.indicators.T * examples.weights) @ centred_texts
    return normalize(normalize(sums) + normalize(centred_names))
