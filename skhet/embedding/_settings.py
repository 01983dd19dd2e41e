"""The classifier's parameters, checked before any long work starts."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from skhet._constants import MAX_AUTO_WEIGHTS, USUAL_N_COMPONENTS
from skhet._validation import (
    check_count,
    check_fits_in_memory,
    check_number,
    check_option,
    check_seed,
    check_transformer,
)
from skhet.columns._kinds import KindNames, check_column_kinds
from skhet.data._cache import MemoryLike
from skhet.data._domain import Domain, check_has_rows, check_label_terms
from skhet.data._encoders import as_encoders, check_encoder
from skhet.data._table import Table
from skhet.data._teacher import Teacher, as_sources, source_domains
from skhet.data._tuned_encoder import check_tunable
from skhet.evidence._kinds import EVIDENCE_KINDS, NAMES, evidence_kinds, uses_evidence
from skhet.network._solver import SolverSettings
from skhet.network._trainers import (
    Architecture,
    PublishedTrainer,
    SmoothedTrainer,
    Trainer,
)
from skhet.preparation._column_vectors import is_identity
from skhet.preparation._prepared import PreparationSettings
from skhet.pretrained._auto import is_auto
from skhet.reading._encoder_choice import resolve_encoders
from skhet.reading._steps import Transformer
from skhet.target._classes import read_classes
from skhet.target._marks import Label, MissingLabel
from skhet.target._shares import check_class_prior
from skhet.target._tags import Multilabel


@dataclass(frozen=True, eq=False)
class ClassifierSettings:
    """The classifier's parameters. An invalid one is refused by name."""

    source: Domain | Teacher | Sequence[Domain | Teacher] | None
    label_embeddings: object
    label_terms: Mapping[Label, str | Sequence[str]] | None
    classes: Iterable[Label] | None
    missing_label: MissingLabel
    multilabel: Multilabel
    column_kinds: KindNames | None
    encoder: object
    image_encoder: object
    fine_tune: bool
    n_components: int | str | None
    activation: str
    margin: float
    head: str
    vectorizer: Transformer
    lsa_components: int | None
    scale: str | bool
    feature_embeddings: str | ArrayLike | None
    evidence: str | Collection[str] | None
    n_neighbors: int
    alpha: float
    learning_rate: float
    batch_size: int
    max_iter: int
    tol: float | None
    fit_intercept: bool
    class_weight: Mapping[Label, float] | str | None
    class_prior: Mapping[Label, float] | None
    warm_start: bool
    memory: MemoryLike
    verbose: int
    random_state: int | np.random.RandomState | None

    @classmethod
    def of(cls, classifier: BaseEstimator) -> Self:
        """Read the parameters, also those that a subclass's signature leaves out."""
        names = [field.name for field in fields(cls)]
        return cls(**{name: getattr(classifier, name) for name in names})

    def __post_init__(self) -> None:
        self._check_network()
        self._check_reading()
        self._check_evidence()

    def _check_network(self) -> None:
        check_option(self.activation, "activation", ["auto", "identity", "relu"])
        self._check_n_components()
        check_option(self.head, "head", ["nearest", "softmax"])
        check_number(self.margin, "margin")
        check_number(self.alpha, "alpha", closed="left")
        check_number(self.learning_rate, "learning_rate")
        check_count(self.batch_size, "batch_size")
        check_count(self.max_iter, "max_iter")
        check_number(self.tol, "tol", closed="left", optional=True)
        check_option(self.fit_intercept, "fit_intercept", [True, False])
        check_option(self.warm_start, "warm_start", [True, False])
        check_number(self.verbose, "verbose", closed="left")
        check_seed(self.random_state)

    def _check_n_components(self) -> None:
        if self.n_components is None:
            if self.activation == "relu":
                raise ValueError(
                    "activation='relu' applies to the shared layer, which "
                    "n_components=None drops. Set n_components to a number."
                )
        elif not (isinstance(self.n_components, str) and self.n_components == "auto"):
            check_count(self.n_components, "n_components")
            check_fits_in_memory(
                # W_T and W_f, with the usual few hundred features and label dimensions.
                8 * 1000 * int(self.n_components),
                f"n_components={self.n_components}",
                "Lower it: a few hundred units are enough.",
            )

    def _check_reading(self) -> None:
        check_count(self.lsa_components, "lsa_components", optional=True)
        check_option(self.scale, "scale", ["auto", True, False])
        check_option(self.multilabel, "multilabel", ["auto", True, False])
        check_transformer(self.vectorizer, "vectorizer")
        check_column_kinds(self.column_kinds)
        check_encoder(self.encoder)
        check_option(self.fine_tune, "fine_tune", [True, False])
        if self.fine_tune:
            check_tunable(self.encoder)

    def _check_evidence(self) -> None:
        evidence_kinds(self.evidence)
        check_count(self.n_neighbors, "n_neighbors")
        check_label_terms(self.label_terms)
        check_class_prior(self.class_prior)
        source_keys(as_sources(self.source))
        check_has_rows(source_domains(self.source), "source")
        self._check_feature_embeddings()

    def _check_feature_embeddings(self) -> None:
        given = self.feature_embeddings
        if isinstance(given, str):
            check_option(given, "feature_embeddings", ["auto", "identity"])
        elif given is not None and np.ndim(given) != 2:
            raise ValueError(
                "feature_embeddings must be 'auto', 'identity', None, or a matrix with "
                f"one row for each column; got {type(given).__name__}."
            )
        if self.label_embeddings is None and is_identity(given):
            raise ValueError(
                "feature_embeddings='identity' says that X lies in label space, but "
                "label_embeddings is None. Pass the encoder that made X."
            )

    @property
    def uses_evidence(self) -> bool:
        """Whether the experts label the rows first. The published model has none."""
        return uses_evidence(self.evidence)

    @property
    def evidence_kinds(self) -> tuple[str, ...]:
        return evidence_kinds(self.evidence)

    @property
    def source_keys(self) -> list[str]:
        """What `evidence_weights_` calls each source, be it a Domain or a Teacher."""
        return source_keys(as_sources(self.source))

    @property
    def domains(self) -> dict[str, Domain]:
        """The sources that are data sets, by their keys."""
        sources = zip(self.source_keys, as_sources(self.source), strict=True)
        return {key: source for key, source in sources if isinstance(source, Domain)}

    @property
    def teachers(self) -> dict[str, Teacher]:
        """The sources that are models, by their keys."""
        sources = zip(self.source_keys, as_sources(self.source), strict=True)
        return {key: source for key, source in sources if isinstance(source, Teacher)}

    def for_rows(self, table: Table) -> Self:
        """Return the settings with the encoders that "auto" means for these rows."""
        if not is_auto(self.encoder):
            return self
        tables = [table, *(domain.table for domain in self.domains.values())]
        stated = check_column_kinds(self.column_kinds)
        chosen = resolve_encoders(self.encoder, self.image_encoder, tables, stated)
        return replace(self, **chosen._asdict())

    def for_prepared(self, prepared: PreparationSettings) -> Self:
        """Return the settings with the encoders that some rows were prepared with."""
        if not is_auto(self.encoder):
            return self
        return replace(
            self, encoder=prepared.encoders, image_encoder=prepared.image_encoder
        )

    def preparation(self) -> PreparationSettings:
        """Return the parameters on which the prepared rows depend."""
        return PreparationSettings(
            vectorizer=self.vectorizer,
            lsa_components=self.lsa_components,
            scale=self.scale,
            encoders=as_encoders(self.encoder),
            image_encoder=self.image_encoder,
            column_kinds=self.column_kinds,
            sources=source_domains(self.source),
            label_embeddings=self.label_embeddings,
            feature_embeddings=self.feature_embeddings,
            embeds_columns=NAMES in self.evidence_kinds,
            word_pairs=self.uses_evidence,
            n_neighbors=self.n_neighbors,
            public_texts=self._public_texts(),
        )

    def _public_texts(self) -> tuple[str, ...]:
        """Return the classes' names and descriptions, whose words a model may keep."""
        texts = list((check_label_terms(self.label_terms) or {}).values())
        if self.classes is not None:
            names = read_classes(self.classes).tolist()
            texts += [name for name in names if isinstance(name, str)]
        return tuple(texts)

    def trainer(self, n_inputs: int, n_classes: int) -> Trainer:
        """Return the trainer for a target's inputs, and the classes of all domains."""
        activation = self._activation()
        architecture = Architecture(
            self._n_units(activation, n_inputs, n_classes),
            activation,
            self.fit_intercept,
            self.head,
        )
        solver = SolverSettings(
            self.learning_rate, self.batch_size, self.max_iter, self.tol, self.verbose
        )
        if self.uses_evidence or activation == "relu":
            return SmoothedTrainer(architecture, self.margin, self.alpha, solver)
        return PublishedTrainer(architecture, self.margin, self.alpha, solver)

    def _activation(self) -> str:
        if self.activation != "auto":
            return self.activation
        # A ReLU layer needs its intercept, and is too slow on all the words.
        suits_relu = self.n_components and self.fit_intercept and self.lsa_components
        if self.uses_evidence and suits_relu:
            return "relu"
        return "identity"

    def _n_units(self, activation: str, n_inputs: int, n_classes: int) -> int | None:
        if not isinstance(self.n_components, str):
            return self.n_components
        n_units = USUAL_N_COMPONENTS
        if activation == "relu":
            affordable = max(MAX_AUTO_WEIGHTS // n_inputs, 2 * n_classes)
            n_units = min(n_units, affordable)
        return max(n_units, n_classes)


def source_keys(sources: Sequence[Domain | Teacher]) -> list[str]:
    """Return what `evidence_weights_` calls each source."""
    if len(sources) == 1 and sources[0].name in (None, "source"):
        return ["source"]
    keys = [source.name or f"source {i}" for i, source in enumerate(sources)]
    if len({*keys, *EVIDENCE_KINDS}) < len(keys) + len(EVIDENCE_KINDS):
        raise ValueError(
            f"Each source needs a name of its own, other than {EVIDENCE_KINDS}; "
            f"got {keys}."
        )
    return keys
