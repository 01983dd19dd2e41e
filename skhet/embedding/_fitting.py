"""The work of `fit` that depends on the labels: the evidence, and then the network."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.utils import check_random_state

from skhet._exceptions import warn
from skhet._threads import one_blas_thread
from skhet.data._names import name_positions
from skhet.data._rows import sample_rows
from skhet.embedding._class_sizes import with_class_prior
from skhet.embedding._fitted import FittedClassifier, FittedSource
from skhet.embedding._network_inputs import NetworkInputs
from skhet.embedding._novelty import RowSummary
from skhet.embedding._pool import Pool
from skhet.embedding._settings import ClassifierSettings
from skhet.embedding._teacher_scores import with_teachers
from skhet.embedding._training_rows import labelled_set, pseudo_labelled_rows
from skhet.embedding._tuning import with_tuning
from skhet.evidence._task import LabelSpace
from skhet.evidence._unfindable import check_unlabelled_classes
from skhet.evidence._weighing import weigh_evidence
from skhet.network._calibration import (
    Calibration,
    match_held_out,
    match_pseudo_labels,
    match_with_offset,
)
from skhet.network._network import Network
from skhet.network._trainers import TrainedNetwork, Trainer
from skhet.network._training_set import TrainingSet
from skhet.preparation._column_vectors import is_identity
from skhet.preparation._prepared import PreparedData

_MAX_CALIBRATION_ROWS = 2000
# The `tol` of the networks that only score held-out rows, if the user's is None or 0.
_HELD_OUT_TOL = 1e-2


class FitResult(NamedTuple):
    """The fitted helpers, and what the classifier reports of the fit."""

    model: FittedClassifier
    evidence_weights: dict[str, float]
    loss_curve: list[float]
    converged: bool


class _TargetFit(NamedTuple):
    """All that differs between learning with evidence and without."""

    inputs: NetworkInputs
    trained: TrainedNetwork
    calibration: Calibration
    evidence_weights: dict[str, float]
    confusions: np.ndarray | None


# Checking the arguments of scikit-learn's helpers takes a quarter of a small fit.
@config_context(skip_parameter_validation=True)
@one_blas_thread()
def fit_classifier(
    settings: ClassifierSettings,
    pool: Pool,
    labels: LabelSpace,
    previous: Network | None,
) -> FitResult:
    """Learn from prepared rows and their labels, starting from `previous` if given."""
    data = pool.data
    _check_column_vectors(data, labels)
    _warn_of_nameless_columns(data)
    labels = with_teachers(settings, labels, data, pool.tables)
    labels, tuning = with_tuning(settings, labels, data, pool.tables, pool.tunings)
    shares = labels.target.class_shares(settings.class_prior)
    class_weight = labels.target.class_weights(settings.class_weight)
    has_prior = not np.isnan(shares).all()
    if has_prior:
        # The prior would undo weights that the network had learnt, so they follow it.
        settings = replace(settings, class_weight=None)
    if settings.uses_evidence:
        fit = _fit_on_pseudo_labels(settings, data, labels, previous)
    else:
        fit = _fit_on_given_labels(settings, data, labels, previous)
    model = FittedClassifier(
        family=labels.target.family,
        inputs=fit.inputs,
        network=fit.trained.network,
        calibration=fit.calibration,
        sources=_fitted_sources(data, labels, fit.trained),
        teachers=list(labels.teachers.values()),
        tuning=tuning,
        confusions=fit.confusions,
        row_summary=data.once(
            "row summary", lambda: RowSummary.of(data.sample_features)
        ),
    )
    if has_prior:
        features = data.target.features
        model = with_class_prior(model, features, labels, shares, class_weight)
    return FitResult(
        model, fit.evidence_weights, fit.trained.loss_curve, fit.trained.converged
    )


def _fit_on_pseudo_labels(
    settings: ClassifierSettings,
    data: PreparedData,
    labels: LabelSpace,
    previous: Network | None,
) -> _TargetFit:
    """Let the experts label every row, and train the network on that."""
    pseudo = weigh_evidence(data, labels, settings.evidence_kinds)
    training, inputs, unshifted_proba = pseudo_labelled_rows(
        pseudo,
        data.target.featurizer,
        labels.target_vectors,
        labels.target.class_weights(settings.class_weight),
        settings.alpha,
    )
    trained = _choose_trainer(settings, training, labels).train(
        [training, *_source_sets(settings, data, labels)],
        check_random_state(settings.random_state),
        previous,
    )

    rows = sample_rows(len(training.weights), _MAX_CALIBRATION_ROWS)
    scores = trained.network.scores(trained.network.target, training.inputs[rows])
    if unshifted_proba is None:
        calibration = match_pseudo_labels(scores, training.proba[rows], pseudo.family)
    else:
        calibration = match_with_offset(scores, unshifted_proba[rows], pseudo.family)
    return _TargetFit(
        inputs, trained, calibration, pseudo.evidence_weights, pseudo.confusions
    )


def _fit_on_given_labels(
    settings: ClassifierSettings,
    data: PreparedData,
    labels: LabelSpace,
    previous: Network | None,
) -> _TargetFit:
    """Train the network on the labelled rows alone, as the paper does."""
    check_unlabelled_classes(labels.target)
    training = labelled_set(
        data.target.featurizer,
        labels.beside(data.target.features),
        labels.target,
        labels.target_vectors,
        labels.target.class_weights(settings.class_weight),
    )
    trainer = _choose_trainer(settings, training, labels)
    random_state = check_random_state(settings.random_state)
    sources = _source_sets(settings, data, labels)
    trained = trainer.train([training, *sources], random_state, previous)

    quiet_solver = trainer.solver._replace(verbose=0, tol=settings.tol or _HELD_OUT_TOL)
    quiet_trainer = replace(trainer, solver=quiet_solver)

    def train_on(rows: TrainingSet) -> Network:
        return quiet_trainer.train([rows], random_state).network

    calibration = match_held_out(trained.network, training, train_on, settings.margin)
    inputs = NetworkInputs(data.target.featurizer)
    return _TargetFit(inputs, trained, calibration, {}, None)


def _choose_trainer(
    settings: ClassifierSettings, training: TrainingSet, labels: LabelSpace
) -> Trainer:
    n_classes = sum(len(target.classes) for target in (labels.target, *labels.sources))
    return settings.trainer(training.inputs.shape[1], n_classes)


def _source_sets(
    settings: ClassifierSettings, data: PreparedData, labels: LabelSpace
) -> list[TrainingSet]:
    """Return each source's labelled rows, anchored at least squares."""
    training_sets = []
    for source, target, vectors in zip(
        data.sources, labels.sources, labels.source_vectors, strict=True
    ):
        rows = labelled_set(source.featurizer, source.features, target, vectors)
        anchored = rows.anchored_at_least_squares(
            settings.margin, settings.fit_intercept
        )
        training_sets.append(anchored)
    return training_sets


def _fitted_sources(
    data: PreparedData, labels: LabelSpace, trained: TrainedNetwork
) -> list[FittedSource]:
    return [
        FittedSource(
            position=position,
            inputs=NetworkInputs(data.sources[position].featurizer),
            branch=trained.source_branches[position],
            classes=target.classes,
            family=target.family,
            domain=data.settings.sources[position],
        )
        for position, target in enumerate(labels.sources)
    ]


def _check_column_vectors(data: PreparedData, labels: LabelSpace) -> None:
    """Refuse columns whose vectors cannot lie in this label space."""
    if data.column_vectors is None:
        return
    n_given = data.column_vectors.vectors.shape[1]
    n_dimensions = labels.target_vectors.shape[1]
    if n_given == n_dimensions:
        return
    n_columns = len(data.target.featurizer.named_columns)
    if is_identity(data.settings.feature_embeddings):
        raise ValueError(
            f"feature_embeddings='identity' needs X in label space, but X has "
            f"{n_columns} columns and the label vectors have {n_dimensions}. Use one "
            "encoder for both."
        )
    raise ValueError(
        f"feature_embeddings has shape {(n_columns, n_given)}, "
        f"but needs the label vectors' size: {(n_columns, n_dimensions)}."
    )


def _warn_of_nameless_columns(data: PreparedData) -> None:
    """Warn, once for a pool, if `label_embeddings` can link the classes to nothing."""
    settings = data.settings
    if settings.label_embeddings is None or settings.sources:
        return
    if not (settings.embeds_columns and isinstance(settings.feature_embeddings, str)):
        return
    if data.column_vectors is None and not name_positions(data.target.column_names):
        data.once("warned of nameless columns", lambda: warn(_NAMELESS_COLUMNS))


_NAMELESS_COLUMNS = (
    "The columns of X have no names that label_embeddings could look up, so the class "
    "names add nothing. If an earlier Pipeline step makes these columns, pass it as "
    "the classifier's vectorizer= instead. If they are the encoder's vectors, set "
    "feature_embeddings='identity'. To silence this, set it to None."
)
