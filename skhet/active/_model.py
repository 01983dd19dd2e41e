"""The model: the classifier as fitted on one state of the log, and its predictions."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.neighbors import KNeighborsClassifier

from skhet._exceptions import warn
from skhet._pipelines import last_step, unwrap
from skhet.active._classes import find_classes, listed_classes
from skhet.active._estimators import (
    check_prior_of_classes,
    ends_in_embedding,
    is_semi_supervised,
)
from skhet.active._fitting import TrainingData, fit_on_labels, lacks_labels
from skhet.active._log import LabelLog, indicators
from skhet.active._pool_features import PoolFeatures
from skhet.active._rows import Selection
from skhet.active._settings import LearnerSettings
from skhet.active._types import HeldRows, RowLabel, RowLabels
from skhet.data._rows import Matrix, count_rows, sample_rows
from skhet.target._classes import read_classes
from skhet.target._family import Family
from skhet.target._guesses import guess_codes, guesses_for

# A model tells rows apart if some probability varies by more than this between them.
_LEAST_VARIATION = 1e-3
_N_PROBED_ROWS = 50  # the size of the sample on which that is checked


@dataclass(frozen=True, eq=False)
class Model:
    """A classifier and its labels. Its output has a column for each of `classes`."""

    space: PoolFeatures
    log: LabelLog  # a snapshot
    classes: np.ndarray
    names: list[RowLabel]  # they differ from `classes` if those are integer codes
    labels: RowLabels  # the log's, with the likeliest of any tied answers
    version: int | None = None  # of the log that it was fitted on; None forces a refit
    fitted: BaseEstimator = None  # None while there is nothing to learn from
    # Where each of the fitted classifier's classes stands in `classes`.
    columns: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=int))
    failure: Exception | None = None  # of the fit, if more labels may cure it
    is_pooled: bool = False  # whether `fitted` can read `space.pool`

    @classmethod
    def unfitted(
        cls, settings: LearnerSettings, space: PoolFeatures, log: LabelLog
    ) -> "Model":
        classes = find_classes(settings, log)
        named = listed_classes(settings, log)
        names = classes if named is None or log.has_tags else read_classes(named)
        return cls(space, log, classes, names.tolist(), log.training)

    def check_prior(self, settings: LearnerSettings, log: LabelLog) -> None:
        """Refuse a `class_prior` that does not suit the listed classes."""
        if settings.classes is not None and not log.added_classes:
            classes = self.classes.tolist()
            check_prior_of_classes(settings.classifier, classes, self.names, log.family)

    @property
    def family(self) -> Family:
        return self.log.family

    @property
    def threshold(self) -> float:
        """The probability above which the classifier gives a row a tag."""
        if self.log.has_tags and ends_in_embedding(self.fitted):
            return last_step(self.fitted).threshold_
        return 0.5

    @property
    def labelled(self) -> Selection:
        return self.space.select(sorted(self.labels))

    @property
    def is_informed(self) -> bool:
        """Whether it has had labels enough to tell classes apart."""
        final = last_step(self.fitted)
        if isinstance(final, KNeighborsClassifier):
            # Unlike others, it accepts too few rows in `fit`, and fails later.
            return final.n_samples_fit_ >= final.n_neighbors and len(self.columns) > 1
        return final is not None and len(self.columns) > 1

    @cached_property
    def tells_rows_apart(self) -> bool:
        """Whether it has seen two different labels, or its probabilities vary by row.

        With labels of one class and no other evidence, it is sure of that class for
        every row, however many classes are listed. Such probabilities mislead.
        """
        if not self.is_informed:
            return False
        if len(set(self.labels.values())) > 1:
            return True
        probed = sample_rows(count_rows(self.space.rows), _N_PROBED_ROWS)
        chances = self.probabilities(self.space.select(probed))
        return bool(np.ptp(chances, axis=0).max() > _LEAST_VARIATION)

    def refitted(self, settings: LearnerSettings, log: LabelLog) -> "Model":
        """Return the model of a snapshot, with the learner's present parameters."""
        space = self.space.with_estimator(settings.classifier)
        model = Model.unfitted(settings, space, log)
        labels = log.training | model._likeliest_of_ties()
        return replace(model, version=log.version)._trained_on(labels, self.fitted)

    def _likeliest_of_ties(self) -> RowLabels:
        """Choose among each row's tied answers, by a model that saw none of them."""
        ties = self.log.ties
        if not ties:
            return {}
        judge = self.without(ties)
        if not judge.is_informed:
            return {}
        # A set of tags gains from each tag that is likelier than the threshold.
        margins = judge.probabilities(self.space.select(ties)) - judge.threshold
        chosen = {}
        for (row, options), margin in zip(ties.items(), margins, strict=True):
            gains = indicators(options, self.classes) @ margin
            chosen[row] = options[gains.argmax()]
        return chosen

    def without(self, rows: Iterable[int]) -> "Model":
        """Return the model of the same classes, had these rows never been labelled."""
        hidden = set(rows)
        kept = {row: label for row, label in self.labels.items() if row not in hidden}
        return self._trained_on(kept)

    def _trained_on(
        self, labels: RowLabels, previous: BaseEstimator | None = None
    ) -> "Model":
        model = replace(self, labels=labels, fitted=None, failure=None, is_pooled=False)
        data = TrainingData(self.space, self.log, self.classes, self.names, labels)
        try:
            fitted, columns = fit_on_labels(data, previous)
        except ValueError as error:
            # scikit-learn has no error type for too few labels. It cannot be that if a
            # parameter is invalid (also a TypeError), or if the classifier is skhet's,
            # which accepts any number of labels.
            is_ours = self.space.takes_any_labels
            if isinstance(error, TypeError) or is_ours or not lacks_labels(data):
                raise
            error.add_note(f"The classifier was given {len(labels)} labelled rows.")
            return replace(model, columns=self.columns[:0], failure=error)
        is_pooled = ends_in_embedding(fitted) and self.space.trains_on_pool
        return replace(model, fitted=fitted, columns=columns, is_pooled=is_pooled)

    def with_rows(self, rows: HeldRows) -> "Model":
        """Return the model for more held rows, marked for a refit if they matter."""
        space = self.space.with_rows(rows)
        space.check_rows()
        if space.n_fitted and not is_semi_supervised(space.estimator):
            return replace(self, space=space)
        return replace(self, space=space, version=None, is_pooled=False)

    def checked(self) -> "Model":
        """Return the model, or raise the error that its fit ended in."""
        if self.failure is not None:
            raise self.failure
        return self

    def warn_of_failure(self) -> None:
        failure = self.failure
        if failure is not None:
            warn(
                "The classifier cannot be fitted yet, perhaps for lack of labels. The "
                "answers are kept, and queries go on without it. It raised "
                f"{type(failure).__name__}: {str(failure).strip()} "
                + " ".join(failure.__notes__)
            )

    def predict(self, X: HeldRows) -> np.ndarray:
        if self.log.has_tags:
            return self._tag_outputs("predict", X).astype(int)
        with np.errstate(invalid="ignore"):
            predicted = self.fitted.predict(X)
        order = np.argsort(self.fitted.classes_)
        codes = order[np.searchsorted(self.fitted.classes_, predicted, sorter=order)]
        return self.classes[self.columns[codes]]

    def predict_proba(self, X: HeldRows) -> np.ndarray:
        """Return probabilities, or what comes closest if the classifier has none."""
        fitted = self.fitted
        if self.log.has_tags:
            methods = "predict_proba", "decision_function", "predict"
            method = next(name for name in methods if hasattr(fitted, name))
            return self._tag_outputs(method, X)
        if hasattr(fitted, "predict_proba"):
            # Label propagation gives 0 / 0 for a row that is far from all others.
            with np.errstate(invalid="ignore"):
                chances = fitted.predict_proba(X)
            chances = np.nan_to_num(chances, nan=1 / chances.shape[1])
        elif hasattr(fitted, "decision_function"):
            chances = self.family.probabilities(_class_scores(fitted, X))
        else:
            chances = (fitted.predict(X)[:, None] == fitted.classes_).astype(float)
        return self._for_all_classes(chances, 0)

    def decision_function(self, X: HeldRows) -> np.ndarray:
        if self.log.has_tags:
            scores = self._tag_outputs("decision_function", X, as_scores=True)
        else:
            scores = self._scores_of_all_classes(X)
        return self.family.decision_values(scores)

    def _scores_of_all_classes(self, X: HeldRows) -> np.ndarray:
        """Call the classifier. A class that it has not learnt scores below the rest."""
        if len(self.columns) == 1:
            scores = np.ones((count_rows(X), 1))
        else:
            scores = _class_scores(self.fitted, X)
        return self._for_all_classes(scores, scores.min(axis=1, keepdims=True) - 1)

    def _for_all_classes(
        self, values: np.ndarray, fill: float | np.ndarray
    ) -> np.ndarray:
        widened = np.full((len(values), len(self.classes)), fill, dtype=values.dtype)
        widened[:, self.columns] = values
        return widened

    def _tag_outputs(
        self, method: str, X: HeldRows, as_scores: bool = False
    ) -> np.ndarray:
        """Return the output of a `method` of the classifier, with a column a tag.

        A tag that it has not learnt is present if most labelled rows have it.
        """
        values: Matrix = np.empty((count_rows(X), 0))
        if len(self.columns):
            values = getattr(self.fitted, method)(X)
        if isinstance(values, list):  # forests and k-NN give each tag a matrix
            values = np.column_stack([each[:, -1] for each in values])
        values = values.toarray() if sparse.issparse(values) else values
        if method == "decision_function" and not as_scores:
            values = self.family.probabilities(values)
        known = indicators(self.labels.values(), self.classes)
        usual = np.where(2 * known.sum(axis=0) > len(known), 1, -1 if as_scores else 0)
        return self._for_all_classes(values.astype(float), usual)

    def probabilities(self, selection: Selection) -> np.ndarray:
        """Return `predict_proba` of held or outside rows, with any guesses of them."""
        final = last_step(self.fitted)
        is_held = selection.rows is self.space.rows
        if self.is_pooled and is_held:
            chances = final.predict_proba(self.space.read(selection))
        else:
            chances = selection.map(lambda part: self.predict_proba(part.take()))
        if not (is_held and self._uses_guesses):
            return chances
        guesses = guesses_for(self.log.seeds.guesses, selection.positions, self.names)
        codes = guess_codes(guesses, self.names, self.family)
        return final.model_.with_guesses(chances, codes)

    @property
    def _uses_guesses(self) -> bool:
        return bool(self.log.seeds.guesses) and ends_in_embedding(self.fitted)

    def decided(self, chances: np.ndarray) -> np.ndarray:
        """Return whether each row gets each class or tag, given their probabilities."""
        return self.family.choose(chances, self.threshold)

    def decisions(self, selection: Selection) -> tuple[list[RowLabel], np.ndarray]:
        """Return labels as the log holds them, and the chance that each is right."""
        chances = self.probabilities(selection)
        if self._uses_guesses or self.is_pooled:
            decided = self.decided(chances)
        else:
            decided = selection.map(self._predicted_indicators)
        labels = self.family.indicators_as_labels(decided, self.classes)
        return labels, self.family.confidence(chances, decided)

    def _predicted_indicators(self, selection: Selection) -> np.ndarray:
        """Ask `predict`, which in some classifiers differs from the likeliest class."""
        predicted = self.predict(selection.take())
        return self.family.y_as_indicators(predicted, self.classes)

    def centred_probabilities(self, selection: Selection) -> np.ndarray:
        """Return the probabilities of the learnt classes, for measures of doubt."""
        chances = self.probabilities(selection)[:, self.columns]
        return self.family.centred_probabilities(chances, self.threshold)

    def projection(self, selection: Selection) -> np.ndarray:
        """Return x W_T W_f, of shape (n_rows, n_dimensions)."""
        parts = unwrap(self.fitted)
        if self.is_pooled and selection.rows is self.space.rows:
            projected = parts.last_step.transform(self.space.read(selection))
        else:
            projected = parts.last_step.transform(parts.transform(selection.take()))
        return np.asarray(projected)

    def settle_ties(self, log: LabelLog) -> RowLabels:
        """Return this model's choices among the answers that are tied in `log`."""
        return {
            row: self.labels[row]
            for row, tied in log.ties.items()
            if self.labels.get(row) in tied
        }


def _class_scores(fitted: BaseEstimator, X: HeldRows) -> np.ndarray:
    """Return the decision function with one column a class, even for two classes."""
    parts = unwrap(fitted)
    if getattr(parts.last_step, "decision_function_shape", None) == "ovo":
        fitted = copy.copy(parts.last_step).set_params(decision_function_shape="ovr")
        X = parts.transform(X)
    scores = fitted.decision_function(X)
    return np.column_stack([-scores, scores]) / 2 if scores.ndim == 1 else scores
