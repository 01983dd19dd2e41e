"""HeteroEmbeddingClassifier: the estimator that weighs evidence and trains on it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skhet._exceptions import warn
from skhet._persistence import (
    VersionedStateMixin,
    WholeCopyMixin,
    clone_sharing,
    restored_on_error,
)
from skhet.columns._kinds import KindNames
from skhet.data._cache import MemoryLike
from skhet.data._domain import Domain, without_rows
from skhet.data._encoders import saved_encoder
from skhet.data._rows import Rows
from skhet.data._table import Table
from skhet.data._teacher import Teacher, source_domains
from skhet.embedding._fitted import FittedClassifier
from skhet.embedding._fitting import fit_classifier
from skhet.embedding._label_space import read_label_space
from skhet.embedding._pool import Pool
from skhet.embedding._settings import ClassifierSettings
from skhet.evidence._task import LabelSpace
from skhet.pretrained._pinned import PinnedEncoder
from skhet.pretrained._vision import saved_image_encoder
from skhet.reading._columns import check_columns, record_columns
from skhet.reading._features import Features
from skhet.reading._steps import Transformer
from skhet.target._index import index_of
from skhet.target._marks import Label, MissingLabel
from skhet.target._reading import score_predictions
from skhet.target._tags import Multilabel


class HeteroEmbeddingClassifier(
    WholeCopyMixin,
    VersionedStateMixin,
    ClassNamePrefixFeaturesOutMixin,
    ClassifierMixin,
    TransformerMixin,
    BaseEstimator,
):
    """Classify from very few labels, helped by a source, class names and a pool.

    `fit` first lets experts score the rows, and weighs them by a gate. It then trains
    Moon and Carbonell's network, which projects the target and every source into
    one label space, on given labels and pseudo-labels. Prediction is row by row.
    ``evidence=None, fit_intercept=False`` is the published model.

    Parameters
    ----------
    source : Domain, Teacher or list of them, default=None
        Give any related labelled data sets or models. Equal labels mean the same class.
    label_embeddings : KeyedVectors, path, str, mapping or encoder, default=None
        Give word vectors, their file or gensim-data name, or an object with
        ``encode(texts)``, to match classes to columns and to a source's other classes.
    label_terms : mapping, default=None
        Describe the classes whose names are codes, as in ``{"sci.med": "medicine"}``.
    classes : array-like, default=None
        List the classes if some have no labelled row, or to refuse other labels. If `y`
        holds integer codes for these names, they must be sorted.
    missing_label : int, float or str, default=None
        Set it if a value such as -1 marks unlabelled rows. None, NaN and a blank always
        do, and so do "?", "-", "N/A" and the like, unless they are in `classes`. A mark
        that could also be a class raises an error that asks.
    multilabel : "auto" or bool, default="auto"
        Set it to True for tags if `y` does not show them, as when it has no label yet.
    column_kinds : mapping, default=None
        Set it where `column_kinds_` is wrong. It maps a column, also of a source, to
        "text", "category", "number", "boolean", "date", "vector", "image" or "ignored".
    encoder : "auto", str, path, object with ``encode(texts)`` or list, default=None
        Use "auto" to have small pretrained models for texts and pictures chosen and
        downloaded. Or give sentence-transformers names or folders.
    image_encoder : str, path or object with ``encode(images)``, default=None
        Give a Hugging Face name or folder in place of the model that "auto" chooses.
    fine_tune : bool, default=False
        Set it to train a copy of the `encoder` too, if you have dozens of labels a
        class. It needs six, takes minutes on a CPU, and makes the saved model larger.
    n_components : int, "auto" or None, default="auto"
        M_C, the width of the shared layer. Lower it for a smaller, faster model. "auto"
        is 320, or the number of classes in all domains if that is more; beyond 2,000
        inputs a ReLU layer gets narrower. None drops the layer (Eq. 7).
    activation : {"auto", "identity", "relu"}, default="auto"
        Use "identity" for a linear model, in which M_C binds only below the number of
        classes. "auto" is "relu", unless `evidence`, `n_components` or `lsa_components`
        is None or there is no intercept.
    margin : float, default=0.1
        How far a row's class should lead in training. Search it with `n_components`.
    head : {"nearest", "softmax"}, default="nearest"
        Use "softmax" for the paper's variant with a softmax layer in place of Eq. 2.
    vectorizer : transformer, default=None
        Give one to make the columns yourself. It is fitted for each domain, and any
        step that reads labels gets that domain's own.
    lsa_components : int or None, default=200
        The LSA size of each text. Lower it for speed. None trains on the words alone.
    scale : "auto" or bool, default="auto"
        Whether to clip outliers and standardise dense columns. "auto" does so as far as
        their units differ. Use False if you have scaled them yourself.
    feature_embeddings : {"auto", "identity"}, array-like or None, default="auto"
        Where the columns lie in label space. "auto" looks up their names. Use
        "identity" if `X` holds embeddings, or give shape (n_columns, n_dimensions).
    evidence : "auto", str, collection of str or None, default="auto"
        Name any of "neighbors", "names" and "source" to leave out the others. None
        learns from the labelled rows alone. A Teacher's scores stay among the inputs.
    n_neighbors : int, default=15
        Neighbours of each row in the graph. Lower it if classes have only a few rows.
    alpha : float, default=30.0
        Strength of the L2 penalties. Raise it for a smoother model.
    learning_rate : float, default=0.5
        Length of the steps. Lower it if `loss_curve_` jumps up and down.
    batch_size : int, default=256
        Rows of each domain in one step. Raise it for steadier, slower steps.
    max_iter : int, default=200
        Most epochs, each of at least 10 steps. Raise it after a ConvergenceWarning.
    tol : float or None, default=1e-2
        The relative fall of the objective that counts as progress. Raise it to stop
        sooner. None always runs `max_iter` epochs.
    fit_intercept : bool, default=True
        Whether the projections have an intercept. Use False for the published model.
    class_weight : dict or "balanced", default=None
        Use "balanced" if rare classes matter as much as common ones.
    class_prior : mapping, default=None
        Give each class's rough share of the rows to be predicted, as in
        ``{"fraud": 0.03}``, if the labels are no fair sample. Classes that it leaves
        out share the rest. `class_weight` applies on top.
    warm_start : bool, default=False
        Set it to start from the last fit's weights, as after adding a few labels.
    memory : str or joblib.Memory, default=None
        Give a folder to reuse features, embeddings and the graph, as in a search.
    verbose : int, default=0
        Set it to show a progress bar.
    random_state : int, RandomState or None, default=None
        Set it for repeatable results.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The target's classes.
    label_vectors_ : ndarray of shape (n_classes, n_dimensions)
        Their unit vectors in label space.
    source_classes_, source_label_vectors_ : list of ndarray
        The same for each `Domain`.
    column_kinds_ : dict
        How each column was read, such as "text" or "date". Empty with a `vectorizer`.
    encoders_ : list
        The encoders of the texts, with the names of the models that "auto" chose.
    vectorizer_ : transformer or None
        What turns the target's rows into columns, once fitted.
    evidence_weights_ : dict of str to float
        The weight of each kind of evidence in use; over 0.5 is strong. "source" is the
        sum over sources, and each named or listed source also has its own entry, as has
        each guesser of `weak_labels`.
    threshold_ : float or None
        A tag is predicted where its probability is above this. None without tags.
    target_weights_ : ndarray of shape (n_inputs, n_components)
        W_T.
    intercept_ : ndarray of shape (n_components,)
        What is added after W_T.
    source_weights_ : list of ndarray
        Each `Domain`'s W_S.
    shared_weights_ : ndarray of shape (n_components, n_dimensions) or None
        W_f.
    model_ : FittedClassifier
        The fitted steps and weights that prediction uses. Its fields may change.
    loss_curve_ : list of float
        The objective in each epoch.
    n_iter_ : int
        The number of epochs run.
    n_features_in_ : int
        The number of columns of `X`, unless it held texts.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had any.

    References
    ----------
    S. Moon and J. Carbonell, "Proactive Transfer Learning for Heterogeneous Feature
    and Label Spaces", ECML PKDD 2016.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skhet import HeteroEmbeddingClassifier
    >>> from skhet.model_selection import mask_labels
    >>> X, y = load_digits(return_X_y=True)
    >>> few = mask_labels(y[:1200], 2, random_state=0)
    >>> classifier = HeteroEmbeddingClassifier(random_state=0).fit(X[:1200], few)
    >>> classifier.score(X[1200:], y[1200:]) > 0.75
    True
    """

    _saved_helpers: ClassVar[Mapping[str, str]] = {"model": "model_"}

    def __init__(
        self,
        *,
        source: Domain | Teacher | Sequence[Domain | Teacher] | None = None,
        label_embeddings: object = None,
        label_terms: Mapping[Any, str | Sequence[str]] | None = None,
        classes: Iterable[Label] | None = None,
        missing_label: MissingLabel = None,
        multilabel: Multilabel = "auto",
        column_kinds: Mapping[Any, str] | None = None,
        encoder: object = None,
        image_encoder: object = None,
        fine_tune: bool = False,
        n_components: int | str | None = "auto",
        activation: str = "auto",
        margin: float = 0.1,
        head: str = "nearest",
        vectorizer: Transformer = None,
        lsa_components: int | None = 200,
        scale: str | bool = "auto",
        feature_embeddings: str | ArrayLike | None = "auto",
        evidence: str | Collection[str] | None = "auto",
        n_neighbors: int = 15,
        alpha: float = 30.0,
        learning_rate: float = 0.5,
        batch_size: int = 256,
        max_iter: int = 200,
        tol: float | None = 1e-2,
        fit_intercept: bool = True,
        class_weight: Mapping[Any, float] | str | None = None,
        class_prior: Mapping[Any, float] | None = None,
        warm_start: bool = False,
        memory: MemoryLike = None,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.source = source
        self.label_embeddings = label_embeddings
        self.label_terms = label_terms
        self.classes = classes
        self.missing_label = missing_label
        self.multilabel = multilabel
        self.column_kinds = column_kinds
        self.encoder = encoder
        self.image_encoder = image_encoder
        self.fine_tune = fine_tune
        self.n_components = n_components
        self.activation = activation
        self.margin = margin
        self.head = head
        self.vectorizer = vectorizer
        self.lsa_components = lsa_components
        self.scale = scale
        self.feature_embeddings = feature_embeddings
        self.evidence = evidence
        self.n_neighbors = n_neighbors
        self.alpha = alpha
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.class_prior = class_prior
        self.warm_start = warm_start
        self.memory = memory
        self.verbose = verbose
        self.random_state = random_state

    def fit(
        self,
        X: Rows,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        weak_labels: object = None,
    ) -> Self:
        """Weigh the evidence and train the network.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list of str
            The target's rows, labelled and unlabelled.
        y : array-like of shape (n_samples,), default=None
            Their labels. None, with `classes`, means that no row has one. For
            tags, a list for each row or an indicator matrix.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows' given or inferred labels.
        weak_labels : array-like or DataFrame, default=None
            Guesses for the rows: one a row, or a table with a column for each guesser.
            A gap abstains. They need no true label, and `predict` does not need them.

        Returns
        -------
        self : object
            The fitted classifier.
        """
        self._fit_rows(X, y, sample_weight, weak_labels)
        return self

    def fit_predict(
        self,
        X: Rows,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        weak_labels: object = None,
    ) -> np.ndarray:
        """Call `fit`, and return the best label for each row, in the form of `predict`.

        That is its label in `y`, or else a prediction that also uses its own guesses.
        """
        target = self._fit_rows(X, y, sample_weight, weak_labels).target
        model = self.model_
        proba = self._on_rows(FittedClassifier.probabilities, X)
        proba = model.with_guesses(proba, target.guess_codes())
        labelled = np.flatnonzero(target.is_labelled)
        proba[labelled] = target.indicators(labelled)
        return model.family.decide(proba - model.threshold, self.classes_)

    def _fit_rows(
        self, X: Rows, y: object, sample_weight: ArrayLike | None, weak_labels: object
    ) -> LabelSpace:
        """Fit on any X, or on a Pool, and return the labels as they were read."""
        with restored_on_error(self):
            settings = ClassifierSettings.of(self)
            if isinstance(X, Pool):
                pool = X
                settings = settings.for_prepared(pool.data.settings)
                labels = read_label_space(
                    settings, y, len(pool), sample_weight, weak_labels
                )
            else:
                table = Table.of(X)
                settings = settings.for_rows(table)
                labels = read_label_space(
                    settings,
                    y,
                    len(table),
                    sample_weight,
                    weak_labels,
                    index=table.index,
                )
                pool = Pool.for_labels(settings, table, labels)
            record_columns(self, pool.data.target.featurizer.reader)
            self._learn(settings, pool, labels)
        return labels

    def _learn(
        self, settings: ClassifierSettings, pool: Pool, labels: LabelSpace
    ) -> None:
        previous = None
        if self.warm_start and self.__sklearn_is_fitted__():
            previous = self.model_.network
        result = fit_classifier(settings, pool, labels, previous)
        self.model_: FittedClassifier = result.model
        self.classes_ = labels.target.classes
        self.label_vectors_ = labels.target_vectors
        self.source_classes_ = [source.classes for source in labels.sources]
        self.source_label_vectors_ = labels.source_vectors
        self.evidence_weights_ = result.evidence_weights
        self.loss_curve_ = result.loss_curve
        self.n_iter_ = len(result.loss_curve)
        if not result.converged:
            warn(
                f"The loss was still falling after max_iter={self.max_iter} epochs.",
                ConvergenceWarning,
                in_python="Raise max_iter or tol.",
            )

    def predict(self, X: Rows) -> np.ndarray:
        """Return each row's class, or its tags' indicators in `classes_` order."""
        scores = self._on_rows(FittedClassifier.scores, X)
        return self.model_.family.decide(scores, self.classes_)

    def predict_proba(self, X: Rows) -> np.ndarray:
        """Return the probabilities, of shape (n_samples, n_classes).

        `predict` gives a row the tags whose probability is above `threshold_`.
        """
        return self._on_rows(FittedClassifier.probabilities, X)

    def decision_function(self, X: Rows) -> np.ndarray:
        """Return the class scores, or for two classes the second minus the first.

        `predict` gives a row the tags whose score is above 0.
        """
        scores = self._on_rows(FittedClassifier.scores, X)
        return self.model_.family.decision_values(scores)

    def transform(self, X: Rows) -> np.ndarray:
        """Return the rows in label space, of shape (n_samples, n_dimensions)."""
        return self._on_rows(FittedClassifier.project, X)

    def score(
        self, X: Rows, y: object, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the accuracy on the rows that have a label; tags must all be right."""
        return score_predictions(
            y,
            self.predict(X),
            self.classes_,
            self.model_.family,
            missing_label=self.missing_label,
            is_closed=self.classes is not None,
            sample_weight=sample_weight,
            index=index_of(X),
        )

    def score_samples(self, X: Rows) -> np.ndarray:
        """Return how like the rows of `fit` each row is, of shape (n_samples,).

        It is minus the distance to the nearest small clusters of them, labelled or not.
        A text with no known feature, such as an empty one, gets the lowest score.
        """
        return self._on_rows(FittedClassifier.closeness, X)

    def predict_source(self, X: Rows, source: int | str = 0) -> np.ndarray:
        """Classify rows of a source domain into that source's classes.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list of str
            Rows in the form of the source's own.
        source : int or str, default=0
            Its position among the `Domain` sources, or its name.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The predicted source labels.
        """
        check_is_fitted(self)
        fitted = self.model_.source(source_domains(self.source), source)
        inputs = fitted.inputs(fitted.read(Table.of(X)))
        scores = self.model_.network.scores(fitted.branch, inputs)
        return fitted.family.decide(scores, fitted.classes)

    def _on_rows(
        self, method: Callable[[FittedClassifier, Features], np.ndarray], X: Rows
    ) -> np.ndarray:
        """Call a method of `model_` on any X, or on a Pool, a batch at a time."""
        check_is_fitted(self)
        model = self.model_
        if isinstance(X, Pool):
            batches = model.pool_batches(X, self.memory, self.verbose)
        else:
            table = Table.of(X)
            aligned = check_columns(self, table, model.featurizer.reader)
            batches = model.batches(table, aligned, self.memory, self.verbose)
        return np.concatenate([method(model, features) for features in batches])

    @property
    def column_kinds_(self) -> KindNames:
        return self.model_.featurizer.reader.column_kinds

    @property
    def encoders_(self) -> list[object]:
        embeddings = self.model_.featurizer.text_embeddings
        by_rank = {each.rank: each.encoder.encoder for each in embeddings}
        return [
            encoder.name if isinstance(encoder, PinnedEncoder) else encoder
            for encoder in by_rank.values()
        ]

    @property
    def vectorizer_(self) -> Transformer:
        return self.model_.featurizer.reader.vectorizer

    @property
    def threshold_(self) -> float | None:
        if self.model_.family.is_exclusive:
            return None
        return self.model_.threshold

    @property
    def target_weights_(self) -> np.ndarray:
        network = self.model_.network
        return network.in_units(network.target.weights)

    @property
    def intercept_(self) -> np.ndarray:
        network = self.model_.network
        return network.in_units(network.target.intercept)

    @property
    def source_weights_(self) -> list[np.ndarray]:
        network = self.model_.network
        return [
            network.in_units(source.branch.weights) for source in self.model_.sources
        ]

    @property
    def shared_weights_(self) -> np.ndarray | None:
        return self.model_.network.shared_weights

    @property
    def _n_features_out(self) -> int:
        return self.label_vectors_.shape[1]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_clone__(self) -> Self:
        # Vectors can take gigabytes and are never modified, so clones share them.
        names = ("label_embeddings", "feature_embeddings", "encoder", "image_encoder")
        return clone_sharing(self, names)

    def _attributes_to_save(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """Leave out the sources' rows, and any source that was removed after `fit`."""
        attributes["encoder"] = saved_encoder(self.encoder)
        attributes["image_encoder"] = saved_image_encoder(self.image_encoder)
        if isinstance(self.class_prior, pd.Series):
            # skops cannot store a Series.
            attributes["class_prior"] = self.class_prior.to_dict()
        if self.__sklearn_is_fitted__():
            domains = source_domains(self.source)
            attributes["model_"] = self.model_.keeping_sources(domains)
            attributes["source"] = without_rows(self.source)
        return attributes

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            self.model_ = self.model_.with_domains(source_domains(self.source))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = True
        tags.input_tags.allow_nan = self.vectorizer is None
        tags.classifier_tags.multi_label = self.head != "softmax"
        return tags
