"""A fitted classifier's helpers, which are all that prediction needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Self

import numpy as np
from scipy.special import expit
from sklearn.utils import gen_batches

from skhet._records import saved_as
from skhet.data._cache import MemoryLike
from skhet.data._domain import Domain
from skhet.data._rows import BATCH_ROWS
from skhet.data._table import Table
from skhet.embedding._network_inputs import NetworkInputs
from skhet.embedding._novelty import RowSummary
from skhet.embedding._pool import Pool
from skhet.embedding._tuning import Tuning, row_texts
from skhet.evidence._guesses import logits_of_guesses
from skhet.network._calibration import Calibration
from skhet.network._network import Branch, Network
from skhet.preparation._teachers import FittedTeacher, teacher_columns
from skhet.reading._features import Features
from skhet.reading._fitted import FittedFeaturizer
from skhet.target._family import Family

# Probabilities are kept this far from 0 and 1, so that their logits are finite.
_FLOOR = 1e-9


@saved_as("source", "position", "inputs", "branch", "classes", "family")
@dataclass(frozen=True)
class FittedSource:
    """What was learnt from one of the Domains in the `source` parameter.

    `set_params` may change that list, so in memory `domain` tells which one it was. A
    file has only `position`.
    """

    position: int
    inputs: NetworkInputs
    branch: Branch
    classes: np.ndarray
    family: Family
    domain: Domain | None = None

    @property
    def label_vectors(self) -> np.ndarray:
        return self.branch.label_vectors

    def read(self, table: Table) -> Features:
        """Check new rows against the source's own, and return their Features."""
        assert self.domain is not None
        _check_like_source(table, self.domain)
        featurizer = self.inputs.featurizer
        return featurizer.scale(featurizer.read(table))


@saved_as(
    "classifier",
    "family",
    "inputs",
    "network",
    "calibration",
    "sources",
    "teachers",
    "tuning",
    "confusions",
    "row_summary",
    "score_shifts",
)
@dataclass(frozen=True, eq=False)
class FittedClassifier:
    """The classifier's `model_`: all the fitted steps from rows to probabilities.

    Its methods take Features that end in the teachers' and the tuned encoder's scores,
    as `batches` and `pool_batches` yield them.
    """

    family: Family
    inputs: NetworkInputs
    network: Network
    calibration: Calibration
    sources: list[FittedSource]
    teachers: list[FittedTeacher]
    tuning: Tuning | None
    confusions: np.ndarray | None  # of the guessers in `weak_labels`
    row_summary: RowSummary
    score_shifts: np.ndarray | None = None  # what `class_prior` adds to each class

    @property
    def featurizer(self) -> FittedFeaturizer:
        return self.inputs.featurizer

    @property
    def threshold(self) -> float:
        """The probability that corresponds to a tag's score of 0."""
        return float(expit(self.calibration.offset))

    def batches(
        self, table: Table, aligned: Table, memory: MemoryLike, verbose: int
    ) -> Iterator[Features]:
        """Yield the Features of new rows, a batch at a time.

        `aligned` has only the columns of `fit`. A teacher may read others of `table`.
        """
        batches = self.featurizer.batches(aligned, memory, verbose)
        scores = self._teacher_scores([table], memory, verbose)
        if self.tuning is not None:
            texts = row_texts(self.featurizer, [aligned])
            scores = np.hstack([scores, self.tuning.encoder.scores(texts, verbose)])
        for features, rows in zip(
            batches, gen_batches(len(table), BATCH_ROWS), strict=True
        ):
            yield features.beside(scores[rows])

    def pool_batches(
        self, pool: Pool, memory: MemoryLike, verbose: int
    ) -> Iterator[Features]:
        """Yield the Features of prepared rows, a batch at a time.

        A row on which the encoder was tuned gets its held-out scores.
        """
        scores = self._teacher_scores(pool.tables, memory, verbose)
        features = pool.selected_features.beside(scores[pool.positions])
        if self.tuning is not None:
            texts = row_texts(self.featurizer, pool.tables)
            features = features.beside(
                self.tuning.scores(texts, pool.positions, verbose)
            )
        for batch in gen_batches(len(features), BATCH_ROWS):
            yield features[batch]

    def _teacher_scores(
        self, tables: Sequence[Table], memory: MemoryLike, verbose: int
    ) -> np.ndarray:
        if not self.teachers:
            n_rows = sum(len(table) for table in tables)
            return np.empty((n_rows, 0), dtype=np.float32)
        return np.vstack(
            [teacher_columns(self.teachers, table, memory, verbose) for table in tables]
        )

    def project(self, features: Features) -> np.ndarray:
        """Return the rows in label space."""
        return self.network.project(self.network.target, self.inputs(features))

    def scores(self, features: Features) -> np.ndarray:
        """Return the class scores, of shape (n_rows, n_classes)."""
        scores = self.network.scores(self.network.target, self.inputs(features))
        if self.score_shifts is None:
            return scores
        return scores + self.score_shifts

    def probabilities(self, features: Features) -> np.ndarray:
        """Return the calibrated probabilities, of shape (n_rows, n_classes)."""
        logits = self.calibration.logits(self.scores(features))
        return self.family.probabilities(logits)

    def closeness(self, features: Features) -> np.ndarray:
        """Return how like the rows of `fit` each row is."""
        return self.row_summary.closeness(self.featurizer, features)

    def with_guesses(self, proba: np.ndarray, codes: np.ndarray | None) -> np.ndarray:
        """Return the probabilities of rows, given also what was guessed of each."""
        if codes is None or self.confusions is None:
            return proba
        logits = self.family.logits(proba.clip(_FLOOR, 1 - _FLOOR))
        guessed = logits_of_guesses(self.confusions, codes, self.family)
        return self.family.probabilities(logits + guessed)

    def source(self, domains: Sequence[Domain], key: int | str) -> FittedSource:
        """Return what was learnt from the one of `domains` at a position or by name."""
        domain = _find_domain(domains, key)
        for source in self.sources:
            if source.domain is domain:
                return source
        raise ValueError(
            f"This model has no source {key!r} yet: {domain!r} was set after fit. Fit "
            "it again."
        )

    def keeping_sources(self, domains: Sequence[Domain]) -> Self:
        """Return the model with only the sources in `domains`, at their positions."""
        sources = [
            replace(source, position=domains.index(source.domain))
            for source in self.sources
            if source.domain in domains
        ]
        return replace(self, sources=sources)

    def with_domains(self, domains: Sequence[Domain]) -> Self:
        """Return a loaded model whose sources know their Domains again."""
        sources = [
            replace(source, domain=domains[source.position]) for source in self.sources
        ]
        return replace(self, sources=sources)


def _check_like_source(table: Table, domain: Domain) -> None:
    shape = table.given.shape
    if len(shape) == 2 and shape[1:] != domain.X.shape[1:]:
        raise ValueError(
            f"X has shape {shape}, but the source's rows have shape {domain.X.shape}."
        )
    names = table.unflattened().feature_names
    expected = domain.feature_names
    if names is not None and expected is not None and list(names) != list(expected):
        raise ValueError(
            f"X has the columns {list(names)}, but the source has {list(expected)}. "
            "Pass the same columns in the same order."
        )


def _find_domain(domains: Sequence[Domain], key: int | str) -> Domain:
    if not domains:
        raise ValueError("This model has no source. Fit it with source=Domain(X, y).")
    names = [domain.name for domain in domains]
    if isinstance(key, str) and key in names:
        return domains[names.index(key)]
    if isinstance(key, Integral) and 0 <= int(key) < len(domains):
        return domains[int(key)]
    raise ValueError(
        f"source must be a position below {len(domains)} or one of the names "
        f"{[name for name in names if name]}; got {key!r}."
    )
