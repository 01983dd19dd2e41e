"""Whether the transfer was real: paired comparisons, and tests against chance."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state, gen_even_slices
from sklearn.utils.parallel import Parallel, delayed

from skhet._pipelines import unwrap
from skhet._validation import check_number
from skhet.data._rows import Rows
from skhet.data._table import Table
from skhet.data._teacher import as_sources
from skhet.embedding import HeteroEmbeddingClassifier
from skhet.embedding._protocol import ClassifierSettings
from skhet.evidence._kinds import NAMES
from skhet.model_selection._chance import guesser_p_values, informative_p_values
from skhet.model_selection._split import labelled_folds, labels_for_fit
from skhet.model_selection._statistics import corrected_interval, verdicts
from skhet.model_selection._types import Fold, RandomSeed, ScoreFunction, Splits
from skhet.model_selection._variants import Variant, list_variants
from skhet.target._index import check_row_order
from skhet.target._reading import read_target
from skhet.target._target import Target


def transfer_gain(
    estimator: BaseEstimator,
    X: Rows,
    y: object,
    *,
    weak_labels: object = None,
    groups: ArrayLike | None = None,
    cv: Splits | None = 3,
    scoring: str | ScoreFunction | None = None,
    confidence_level: float = 0.95,
    n_jobs: int | None = None,
    random_state: RandomSeed = 0,
) -> dict[str, np.ndarray]:
    """Tell what each source, teacher, guesser and kind of evidence adds to the score.

    The estimator is scored as given and in several variants on the same folds. Folds
    share training rows, so the intervals use Nadeau and Bengio's corrected variance.

    A few labels seldom show a gain, so a second test asks less: whether a source, a
    guesser or the names predict the labelled rows better than chance. They never see
    a label, so every labelled row tests them.

    Parameters
    ----------
    estimator : HeteroEmbeddingClassifier, or a Pipeline that ends in one
        It is cloned, and its `missing_label` says which rows have no label.
    X : array-like, sparse matrix, DataFrame or list of str
        The target's rows, labelled and unlabelled.
    y : array-like of shape (n_samples,)
        Their labels, or their tags in any form that the classifier takes.
    weak_labels : array-like or DataFrame, default=None
        Guesses for the rows, as the classifier's `fit` takes them.
    groups : array-like of shape (n_samples,), default=None
        Give each row's group, such as its author, if rows are not independent. The
        folds and the permutation test then keep groups whole.
    cv : int, splitter or iterable of splits, default=3
        An integer means that many `LabeledKFold` folds, repeated three times. Give a
        splitter with fewer folds to save time.
    scoring : str or callable, default=None
        One scorer; by default accuracy. Use "neg_log_loss" to detect smaller gains.
    confidence_level : float, default=0.95
        Coverage of the intervals, and one minus the level of the tests. Raise it for
        fewer false verdicts.
    n_jobs : int, default=None
        Raise it to run folds in parallel.
    random_state : int, RandomState or None, default=0
        Change it to draw other folds, permutations and useless sources. It also seeds a
        classifier that has no seed.

    Returns
    -------
    results : dict of ndarray of shape (n_variants,)
        variant
            "full", then those that apply of "no neighbors", "no names",
            "no source evidence", "no source", "shuffled source", "noise source" and
            "shuffled pairs"; then "no NAME" for each of several sources, and for each
            guesser.
        verdict
            Of what the variant lacks: "adds", "harms", "real but adds nothing", "adds
            nothing", or "too few labels to tell". Each ingredient has one, and the
            other variants have "".
        mean_score, split0_score, split1_score, ...
            The variant's test scores.
        gain, gain_low, gain_high
            The full estimator's mean score minus the variant's, and its interval.
        p_value
            Two-sided, against a gain of zero.
        helpful
            Whether the whole interval lies above zero.
        informative_p_value
            One-sided, against the hypothesis that what the variant removes or spoils
            predicts no better than chance. NaN for "full" and "no neighbors", and for
            a guesser that abstains on every labelled row.
        informative
            Whether that is at most ``1 - confidence_level``.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skhet import HeteroEmbeddingClassifier
    >>> from skhet.model_selection import mask_labels, transfer_gain
    >>> X, y = load_digits(return_X_y=True)
    >>> classifier = HeteroEmbeddingClassifier(evidence="neighbors")
    >>> results = transfer_gain(classifier, X, mask_labels(y, 3, random_state=0))
    >>> results["variant"].tolist()
    ['full', 'no neighbors']
    >>> bool(results["gain"][1] > 0.05)
    True
    """
    check_number(confidence_level, "confidence_level", high=1)
    if isinstance(scoring, list | tuple | set | dict):
        raise ValueError(f"scoring must be one scorer; got {scoring!r}.")
    estimator = clone(estimator)
    classifier = _classifier_in(estimator)
    kinds = ClassifierSettings.of(classifier).evidence_kinds
    scorer = check_scoring(estimator, scoring)
    generator = check_random_state(random_state)
    seed = generator.randint(2**31 - 1)

    table = Table.of(X)
    check_row_order(table.index, groups=groups)
    target = read_target(
        y,
        len(table),
        classes=classifier.classes,
        missing_label=classifier.missing_label,
        multilabel=classifier.multilabel,
        weak_labels=weak_labels,
        index=table.index,
    )
    labels = labels_for_fit(target, y)
    folds = labelled_folds(cv, table.given, labels, target, groups, seed, n_repeats=3)
    if len(folds) < 2:
        raise ValueError(f"An interval needs at least 2 folds; cv gave {len(folds)}.")
    if classifier.random_state is None:
        classifier.set_params(random_state=seed)
    if target.guesses or not target.family.is_exclusive:
        # Every fold and variant must have the classes that all the rows show.
        classifier.set_params(classes=target.names)

    tests = informative_p_values(estimator, table.given, labels, target, groups, seed)
    tests |= guesser_p_values(target, groups, seed)
    sources = as_sources(classifier.source)
    variants = list(
        list_variants(kinds, sources, list(target.guesses), NAMES in tests, generator)
    )
    comparison = _Comparison(variants, table, labels, target, scorer)
    parts = Parallel(n_jobs=n_jobs)(
        delayed(comparison.scores)(estimator, folds[part])
        for part in gen_even_slices(len(folds), effective_n_jobs(n_jobs))
    )
    return _gain_table(
        variants, np.hstack(parts), tests, folds, target.is_labelled, confidence_level
    )


def _classifier_in(estimator: BaseEstimator) -> HeteroEmbeddingClassifier:
    """Return the classifier that ends `estimator`."""
    parts = unwrap(estimator)
    only_pipelines = all(isinstance(wrapper, Pipeline) for wrapper in parts.wrappers)
    if not (only_pipelines and isinstance(parts.last_step, HeteroEmbeddingClassifier)):
        raise TypeError(
            "estimator must be a HeteroEmbeddingClassifier or a Pipeline that ends in "
            f"one (of a search, its best_estimator_); got {type(estimator).__name__}."
        )
    return parts.last_step


@dataclass(frozen=True)
class _Comparison:
    """The variants of an estimator, and the data on which each is fitted and scored."""

    variants: Sequence[Variant]
    table: Table
    labels: np.ndarray  # the target, as `fit` takes it
    target: Target
    scorer: ScoreFunction

    def scores(self, estimator: BaseEstimator, folds: Sequence[Fold]) -> np.ndarray:
        """Return the test scores, of shape (n_variants, n_folds)."""
        # The variants share their vectorizers, LSA and most graphs. The folder is made
        # here, as a worker may be on another machine.
        with TemporaryDirectory() as folder:
            scores = [
                [self._score(clone(estimator), variant, fold, folder) for fold in folds]
                for variant in self.variants
            ]
        return np.array(scores, dtype=float)

    def _score(
        self, model: BaseEstimator, variant: Variant, fold: Fold, folder: str
    ) -> float:
        train, test = fold
        parts = unwrap(model)
        memory = parts.last_step.memory or folder
        parts.last_step.set_params(**variant.changes, memory=memory)
        guesses = {
            guesser: cells[train]
            for guesser, cells in self.target.guesses.items()
            if guesser != variant.dropped_guesser
        }
        params = {}
        if guesses:
            params[f"{parts.prefix}weak_labels"] = pd.DataFrame(guesses, dtype=object)
        with warnings.catch_warnings():
            if variant.ingredient:
                # Advice about a variant that was spoilt on purpose would mislead.
                warnings.simplefilter("ignore", UserWarning)
            model.fit(self.table.take(train).given, self.labels[train], **params)
        return self.scorer(model, self.table.take(test).given, self.target.truth(test))


def _gain_table(
    variants: Sequence[Variant],
    scores: np.ndarray,
    informative_tests: dict[str, float],
    folds: Sequence[Fold],
    is_labelled: np.ndarray,
    confidence_level: float,
) -> dict[str, np.ndarray]:
    """Return the results of `transfer_gain`. The first variant is the full one."""
    n_train = np.mean([is_labelled[train].sum() for train, _ in folds])
    n_test = np.mean([len(test) for _, test in folds])
    n_tested: float = len(np.unique(np.concatenate([test for _, test in folds])))
    if (scores < 0).all():
        # McNemar's bound is for shares of rows, which a negated loss is not.
        n_tested = np.inf
    gain, half_width, p_value = corrected_interval(
        scores[0] - scores, float(n_test / max(n_train, 1)), confidence_level, n_tested
    )
    level = 1 - confidence_level
    informative = np.array(
        [informative_tests.get(variant.ingredient, np.nan) for variant in variants]
    )
    n_labels = np.count_nonzero(is_labelled)
    words = verdicts(gain, half_width, p_value, informative, int(n_labels), level)
    return {
        "variant": np.array([variant.name for variant in variants]),
        "verdict": np.where([variant.has_verdict for variant in variants], words, ""),
        "mean_score": scores.mean(axis=1),
        "gain": gain,
        "gain_low": gain - half_width,
        "gain_high": gain + half_width,
        "p_value": p_value,
        "helpful": gain - half_width > 0,
        "informative_p_value": informative,
        "informative": informative <= level,
        **{f"split{i}_score": column for i, column in enumerate(scores.T)},
    }
