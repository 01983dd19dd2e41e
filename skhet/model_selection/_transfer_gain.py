"""Whether the transfer was real: paired comparisons on the same folds."""

import warnings
from collections.abc import Iterator
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from scipy import stats
from sklearn.base import clone
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state, gen_even_slices, indexable
from sklearn.utils.parallel import Parallel, delayed

from skhet._pipelines import last_step, unwrap
from skhet._validation import check_number
from skhet.data._rows import check_rows, take_rows
from skhet.data._teacher import source_domains
from skhet.embedding import HeteroEmbeddingClassifier
from skhet.embedding._inputs import check_parameters
from skhet.evidence._kinds import WhereAvailable, evidence_kinds
from skhet.model_selection._controls import (
    with_noise_rows,
    with_shuffled_labels,
    with_shuffled_pairs,
)
from skhet.model_selection._folds import Answers, Fold, labelled_folds, read_answers
from skhet.model_selection._informative import informative_p_values

# The parameters that a variant changes.
Changes = dict[str, Any]


def transfer_gain(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    cv: Any = 3,
    scoring: Any = None,
    confidence_level: float = 0.95,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> dict[str, np.ndarray]:
    """Measure what each kind of evidence, and the source, adds to the score.

    The estimator is scored as given and in several variants on the same folds. Folds
    share training rows, so the intervals use Nadeau and Bengio's corrected variance.

    A few labels seldom show a gain, so a second test asks less: whether the source,
    or the names, predict the labelled rows better than chance. They never see a
    label, so every labelled row tests them.

    Parameters
    ----------
    estimator : HeteroEmbeddingClassifier, or a Pipeline that ends in one
        It is cloned, and its `missing_label` says which rows have no label.
    X : array-like, sparse matrix, DataFrame or list of str
        The target's rows, labelled and unlabelled.
    y : array-like of shape (n_samples,)
        Their labels, or their tags in any form that the classifier takes.
    groups : array-like of shape (n_samples,), default=None
        The group of each row, such as its author. It is passed to the splitter, and
        the permutation test does not take a group's rows for independent.
    cv : int, splitter or iterable of splits, default=3
        An integer means that many `LabeledKFold` folds, repeated three times. With
        `groups`, these folds keep each group whole.
    scoring : str or callable, default=None
        One scikit-learn scorer; by default accuracy.
    confidence_level : float, default=0.95
        Coverage of the two-sided intervals, and one minus the level of the tests.
    n_jobs : int, default=None
        Folds to run in parallel.
    random_state : int, RandomState or None, default=0
        Seeds the useless sources, the permutations, the folds of an integer `cv`,
        and a classifier that has no seed of its own.

    Returns
    -------
    results : dict of ndarray of shape (n_variants,)
        variant
            "full", then those that apply of "no neighbors", "no names",
            "no source evidence", "no source", "shuffled source", "noise source" and
            "shuffled pairs".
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
            (the names, or the sources together) predicts no better than chance. NaN
            for "full" and "no neighbors".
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
    prefix, classifier = _find_classifier(estimator)
    check_parameters(classifier)
    scorer = check_scoring(estimator, scoring)
    random_state = check_random_state(random_state)
    seed = random_state.randint(2**31 - 1)
    answers = read_answers(y, classifier)
    X, _, groups = indexable(check_rows(X), answers.y, groups)
    folds = labelled_folds(cv, X, answers, groups, seed)
    if len(folds) < 2:
        raise ValueError(f"An interval needs at least 2 folds; cv gave {len(folds)}.")
    if classifier.random_state is None:
        classifier.random_state = seed
    if answers.are_tags:
        classifier.classes = answers.names

    tests = informative_p_values(estimator, X, answers, groups, seed)
    variants = list(_variants(classifier, "names" in tests, random_state))
    changes = [{prefix + k: v for k, v in own.items()} for _, _, own in variants]
    parts = Parallel(n_jobs=n_jobs)(
        delayed(_score_variants)(estimator, changes, X, answers, folds[part], scorer)
        for part in gen_even_slices(len(folds), effective_n_jobs(n_jobs))
    )
    scores, labelled = np.hstack(parts), answers.labelled
    n_train, n_test = np.mean([[labelled[rows].sum() for rows in f] for f in folds], 0)
    gain, half_width, p_value = corrected_interval(
        scores[0] - scores, n_test / max(n_train, 1), confidence_level
    )
    informative = np.array([tests.get(kind, np.nan) for _, kind, _ in variants])
    return {
        "variant": np.array([name for name, _, _ in variants]),
        "mean_score": scores.mean(axis=1),
        "gain": gain,
        "gain_low": gain - half_width,
        "gain_high": gain + half_width,
        "p_value": p_value,
        "helpful": gain - half_width > 0,
        "informative_p_value": informative,
        "informative": informative <= 1 - confidence_level,
        **{f"split{i}_score": column for i, column in enumerate(scores.T)},
    }


def corrected_interval(
    differences: np.ndarray, test_to_train: float, confidence_level: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean, half-width and p-value of each row of paired differences."""
    n_folds = differences.shape[1]
    mean = differences.mean(axis=1)
    error = np.sqrt(differences.var(axis=1, ddof=1) * (1 / n_folds + test_to_train))
    distribution = stats.t(n_folds - 1)
    p_value = 2 * distribution.sf(np.abs(mean) / np.maximum(error, 1e-300))
    return mean, error * distribution.ppf((1 + confidence_level) / 2), p_value


def _find_classifier(estimator: Any) -> tuple[str, HeteroEmbeddingClassifier]:
    """Return the classifier, and the prefix of its parameters in `estimator`."""
    classifier, _, prefix, wrappers = unwrap(estimator)
    only_pipelines = all(isinstance(wrapper, Pipeline) for wrapper in wrappers)
    if not (only_pipelines and isinstance(classifier, HeteroEmbeddingClassifier)):
        raise TypeError(
            "estimator must be a HeteroEmbeddingClassifier or a Pipeline that ends in "
            f"one (of a search, its best_estimator_); got {type(estimator).__name__}."
        )
    return prefix, classifier


def _variants(
    classifier: HeteroEmbeddingClassifier,
    has_names: bool,
    random_state: np.random.RandomState,
) -> Iterator[tuple[str, str, Changes]]:
    """Yield each variant's name, the kind of evidence in question, and its changes."""
    kinds = evidence_kinds(classifier.evidence)
    sources = source_domains(classifier.source)

    def without(kind: str) -> Changes:
        return {"evidence": WhereAvailable(k for k in kinds if k != kind)}

    yield "full", "", {}
    if "neighbors" in kinds:
        yield "no neighbors", "neighbors", without("neighbors")
    if has_names:
        yield "no names", "names", without("names")
    if not sources:
        return
    if "source" in kinds:
        yield "no source evidence", "source", without("source")
    yield "no source", "source", {**without("source"), "source": None}
    controls = {
        "shuffled source": with_shuffled_labels,
        "noise source": with_noise_rows,
    }
    if any(source.pairs is not None for source in sources):
        controls["shuffled pairs"] = with_shuffled_pairs
    for name, spoil in controls.items():
        spoilt = [spoil(source, random_state) for source in sources]
        yield name, "source", {"evidence": WhereAvailable(kinds), "source": spoilt}


def _score_variants(
    estimator: Any,
    variants: list[Changes],
    X: Any,
    answers: Answers,
    folds: list[Fold],
    scorer: Any,
) -> np.ndarray:
    """Return the test scores, of shape (n_variants, n_folds)."""
    scores = np.empty((len(variants), len(folds)))
    # The variants share their vectorizers, LSA and most graphs. The folder is made
    # here, as a worker may be on another machine.
    with TemporaryDirectory() as folder:
        for variant, fold in np.ndindex(scores.shape):
            changes, (train, test) = variants[variant], folds[fold]
            model = clone(estimator).set_params(**changes)
            classifier = last_step(model)
            classifier.memory = classifier.memory or folder
            with warnings.catch_warnings():
                if changes:
                    # Advice about a variant that was spoilt on purpose would mislead.
                    warnings.simplefilter("ignore", UserWarning)
                model.fit(take_rows(X, train), answers.y[train])
            rows = take_rows(X, test)
            scores[variant, fold] = scorer(model, rows, answers.truth(test))
    return scores
