"""HeteroEmbeddingClassifier: the scikit-learn face of the two stages."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state, gen_batches
from sklearn.utils.validation import check_is_fitted

from skhet._exceptions import warn
from skhet._persistence import (
    VersionedStateMixin,
    WholeCopyMixin,
    restored_on_error,
)
from skhet.data._domain import Domain
from skhet.data._labels import UNLABELLED, labelled_accuracy, read_class_weight
from skhet.data._rows import BATCH_ROWS
from skhet.data._tags import tag_accuracy
from skhet.data._teacher import Teacher
from skhet.embedding._calibration import match_held_out, match_pseudo_labels
from skhet.embedding._inputs import (
    check_column_vectors,
    check_parameters,
    read_architecture,
    read_settings,
)
from skhet.embedding._label_space import read_label_space, with_own_guesses
from skhet.embedding._models import Tuning, model_scores, with_teachers, with_tuning
from skhet.embedding._network import Network, fitted_source, read_source_rows
from skhet.embedding._novelty import RowSummary
from skhet.embedding._solver import Settings
from skhet.embedding._state import from_state, to_state
from skhet.embedding._training import train_network
from skhet.embedding._training_set import (
    TrainingSet,
    labelled_set,
    pseudo_labelled_set,
    source_sets,
)
from skhet.evidence._gate import probabilities
from skhet.evidence._kinds import (
    check_unlabelled_classes,
    evidence_kinds,
    uses_evidence,
)
from skhet.evidence._task import LabelSpace
from skhet.evidence._weighing import weigh_evidence
from skhet.preparation._features import Features
from skhet.preparation._input import column_kinds, read_fit_input, read_input
from skhet.preparation._prepare import PreparedData, prepare
from skhet.preparation._teachers import FittedTeacher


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
        do, and so do "?", "-", "N/A" and the like, unless they are in `classes`.
    multilabel : "auto" or bool, default="auto"
        Set it to True for tags if `y` does not show them, as when it has no label yet.
    column_kinds : mapping, default=None
        Set it where `column_kinds_` is wrong. It maps a column, also of a source, to
        "text", "category", "number", "boolean", "date", "vector" or "ignored".
    encoder : str, path or object with ``encode(texts)``, default=None
        A sentence-transformers name or folder. Give one for short texts.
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
        Give one to make the columns yourself. It is fitted for each domain.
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
    vectorizer_ : transformer or None
        What turns the target's rows into columns, once fitted.
    evidence_weights_ : dict of str to float
        The weight of each kind of evidence in use; over 0.5 is strong. "source" is the
        sum over sources, and each named or listed source also has its own entry, as has
        each guesser of `weak_labels`.
    target_weights_ : ndarray of shape (n_inputs, n_components)
        W_T.
    intercept_ : ndarray of shape (n_components,)
        What is added after W_T.
    source_weights_ : list of ndarray
        Each `Domain`'s W_S.
    shared_weights_ : ndarray of shape (n_components, n_dimensions) or None
        W_f.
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

    _teachers: Sequence[FittedTeacher] = ()
    _confusions: np.ndarray | None = None
    _tuning: Tuning | None = None

    def __init__(
        self,
        *,
        source: Domain | Teacher | list[Any] | None = None,
        label_embeddings: Any = None,
        label_terms: Mapping[Any, Any] | None = None,
        classes: Any = None,
        missing_label: Any = None,
        multilabel: str | bool = "auto",
        column_kinds: Mapping[Any, str] | None = None,
        encoder: Any = None,
        fine_tune: bool = False,
        n_components: int | str | None = "auto",
        activation: str = "auto",
        margin: float = 0.1,
        head: str = "nearest",
        vectorizer: Any = None,
        lsa_components: int | None = 200,
        scale: str | bool = "auto",
        feature_embeddings: Any = "auto",
        evidence: Any = "auto",
        n_neighbors: int = 15,
        alpha: float = 30.0,
        learning_rate: float = 0.5,
        batch_size: int = 256,
        max_iter: int = 200,
        tol: float | None = 1e-2,
        fit_intercept: bool = True,
        class_weight: Mapping[Any, float] | str | None = None,
        warm_start: bool = False,
        memory: Any = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.source = source
        self.label_embeddings = label_embeddings
        self.label_terms = label_terms
        self.classes = classes
        self.missing_label = missing_label
        self.multilabel = multilabel
        self.column_kinds = column_kinds
        self.encoder = encoder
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
        self.warm_start = warm_start
        self.memory = memory
        self.verbose = verbose
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        weak_labels: Any = None,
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
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        weak_labels: Any = None,
    ) -> np.ndarray:
        """Call `fit`, and return the best label for each row, in the form of `predict`.

        That is its label in `y`, or else a prediction that also uses its own guesses.
        """
        labels = self._fit_rows(X, y, sample_weight, weak_labels)
        proba = with_own_guesses(self, self._on_rows(self._proba, X), labels.guesses)
        given = np.flatnonzero(labels.target.codes != UNLABELLED)
        proba[given] = labels.target.indicators(given)
        return self._network.target.decide(proba - 0.5)

    def _fit_rows(
        self, X: Any, y: Any, sample_weight: Any, weak_labels: Any
    ) -> LabelSpace:
        with restored_on_error(self):
            check_parameters(self)
            rows, vectorizer = read_fit_input(self, X)
            labels = read_label_space(
                self, y, rows.shape[0], sample_weight, weak_labels
            )
            names = getattr(self, "feature_names_in_", None)
            settings = read_settings(self, vectorizer)
            data = prepare(rows, names, settings, self.memory, self.verbose)
            self._fit(data, labels, [X], [])
        return labels

    # Checking the arguments of scikit-learn's helpers takes a quarter of a small fit.
    @config_context(skip_parameter_validation=True)
    def _fit(
        self, data: PreparedData, labels: LabelSpace, parts: Any, tunings: list[Tuning]
    ) -> None:
        """Do all the work that depends on the labels. `parts` hold X as given."""
        check_column_vectors(data, labels)
        labels = with_teachers(self, labels, data, parts)
        labels, self._tuning = with_tuning(self, labels, data, parts, tunings)
        class_weight = read_class_weight(self.class_weight, labels.target)
        if uses_evidence(self.evidence):
            pseudo_labels = weigh_evidence(data, labels, evidence_kinds(self.evidence))
            target = pseudo_labelled_set(pseudo_labels, class_weight, self.alpha)
            self.evidence_weights_ = pseudo_labels.weights
            self._confusions = pseudo_labels.confusions
        else:
            reason = "Class names and sources need evidence='auto'. "
            check_unlabelled_classes(labels.target, reason, may_guess=False)
            features = labels.beside(data.target.features)
            rows = replace(data.target, features=features)
            target = labelled_set(
                rows, labels.target, labels.target_vectors, class_weight
            )
            self.evidence_weights_, self._confusions = {}, None
        sources = source_sets(data, labels, self.margin, self.fit_intercept)
        self._train(target, sources, labels)
        self.classes_, self.label_vectors_ = (
            labels.target.classes,
            labels.target_vectors,
        )
        self.source_classes_ = [source.classes for source in labels.sources]
        self.source_label_vectors_ = labels.source_vectors
        self._row_summary = data.once("row summary", lambda: RowSummary.of(data))
        self._reference_rows = data.reference_rows
        self._teachers = list(labels.teachers.values())

    def _train(
        self, target: TrainingSet, sources: list[TrainingSet], labels: LabelSpace
    ) -> None:
        architecture = read_architecture(self, labels, target.inputs.shape[1])
        settings = Settings(*(getattr(self, name) for name in Settings._fields))
        random_state = check_random_state(self.random_state)
        is_warm = self.warm_start and self.__sklearn_is_fitted__()
        warm = self._network.deviations if is_warm else None
        network, solution = train_network(
            [target, *sources], architecture, settings, warm, random_state
        )
        if uses_evidence(self.evidence):
            factor = match_pseudo_labels(network, target)
        else:
            quiet = settings._replace(verbose=0, tol=self.tol or 1e-2)

            def train(rows: TrainingSet) -> Network:
                return train_network([rows], architecture, quiet, None, random_state)[0]

            factor = match_held_out(network, target, train, self.margin)
        self._network: Network = replace(network, inverse_temperature=factor)
        self.loss_curve_, self.n_iter_ = solution.loss_curve, len(solution.loss_curve)
        if not solution.converged:
            warn(
                f"The loss was still falling after max_iter={self.max_iter} epochs. "
                "Raise max_iter or tol.",
                ConvergenceWarning,
            )

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class, or its tags' indicators in `classes_` order."""
        scores = self._on_rows(self._scores, X)
        return self._network.target.decide(scores)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities, of shape (n_samples, n_classes)."""
        return self._on_rows(self._proba, X)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the class scores, or for two classes the second minus the first."""
        scores = self._on_rows(self._scores, X)
        is_binary = scores.shape[1] == 2 and not self._network.target.are_tags
        return scores[:, 1] - scores[:, 0] if is_binary else scores

    def transform(self, X: Any) -> np.ndarray:
        """Return the rows in label space, of shape (n_samples, n_dimensions)."""
        return self._on_rows(self._project, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the rows that have a label; tags must all be right."""
        predicted, missing = self.predict(X), self.missing_label
        if predicted.ndim == 2:
            return tag_accuracy(y, predicted, self.classes_, missing, sample_weight)
        return labelled_accuracy(
            y,
            predicted,
            missing,
            sample_weight,
            self.classes_,
            is_closed=self.classes is not None,
        )

    def score_samples(self, X: Any) -> np.ndarray:
        """Return how like the rows of `fit` each row is, of shape (n_samples,).

        It is minus the distance to the nearest small clusters of them, labelled or not.
        A text with no known feature, such as an empty one, gets the lowest score.
        """
        return self._on_rows(self._closeness, X)

    def predict_source(self, X: Any, source: int | str = 0) -> np.ndarray:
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
        domain, branch = fitted_source(self, source)
        inputs = branch.inputs(read_source_rows(X, domain, branch))
        return branch.decide(self._network.scores(branch, inputs))

    def _on_rows(
        self, function: Callable[[Features], np.ndarray], X: Any
    ) -> np.ndarray:
        check_is_fitted(self)
        if isinstance(X, Features):
            batches = gen_batches(len(X), BATCH_ROWS)
            return np.concatenate([function(X[batch]) for batch in batches])
        featurizer = self._network.target.featurizer
        rows = read_input(self, X, featurizer.vectorizer)
        parts = featurizer.vectorize(rows, self.memory, self.verbose)
        taught = model_scores(self, [X], np.arange(parts[0].shape[0]), is_pool=False)
        batches = gen_batches(len(taught), BATCH_ROWS)
        pairs = zip(featurizer.batches(parts), batches, strict=True)
        return np.concatenate([function(own.beside(taught[i])) for own, i in pairs])

    def _project(self, features: Features) -> np.ndarray:
        return self._network.project(self._network.target, features)

    def _scores(self, features: Features) -> np.ndarray:
        target = self._network.target
        return self._network.scores(target, target.inputs(features))

    def _proba(self, features: Features) -> np.ndarray:
        logits = self._network.inverse_temperature * self._scores(features)
        return probabilities(logits, self._network.target.are_tags)

    def _closeness(self, features: Features) -> np.ndarray:
        if not hasattr(self, "_row_summary"):
            raise ValueError(
                "This model was saved by skhet 0.1.0, which kept nothing of its "
                "training rows. Fit it again to use score_samples."
            )
        return self._row_summary.closeness(self._network.target.featurizer, features)

    @property
    def column_kinds_(self) -> dict[Any, str]:
        return column_kinds(self, self.vectorizer_)

    @property
    def vectorizer_(self) -> Any:
        return self._network.target.featurizer.vectorizer

    @property
    def target_weights_(self) -> np.ndarray:
        return self._network.in_units(self._network.target.weights)

    @property
    def intercept_(self) -> np.ndarray:
        return self._network.in_units(self._network.target.intercept)

    @property
    def source_weights_(self) -> list[np.ndarray]:
        return [self._network.in_units(b.weights) for b in self._network.sources]

    @property
    def shared_weights_(self) -> np.ndarray | None:
        return self._network.shared_weights

    @property
    def _n_features_out(self) -> int:
        return self.label_vectors_.shape[1]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_network")

    def __sklearn_clone__(self) -> Self:
        # Vectors can take gigabytes and are never modified, so clones share them.
        shared = {
            name: getattr(self, name)
            for name in ("label_embeddings", "feature_embeddings", "encoder")
        }
        light = copy.copy(self).set_params(**dict.fromkeys(shared))
        return BaseEstimator.__sklearn_clone__(light).set_params(**shared)

    def __getstate__(self) -> dict[str, Any]:
        return to_state(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.__dict__ = from_state(self.__dict__)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = True
        tags.input_tags.allow_nan = self.vectorizer is None
        tags.classifier_tags.multi_label = self.head != "softmax"
        return tags
