"""Whether the transfer was real: paired comparisons on the same folds."""

import warnings
from collections.abc import Iterator
from numbers import Integral
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy import stats
from sklearn.base import clone
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, check_random_state, indexable
from sklearn.utils.parallel import Parallel, delayed

from skhet._pipelines import unwrap
from skhet._validation import check_number
from skhet.data._domain import as_domains
from skhet.data._labels import as_label_array, read_labels
from skhet.data._rows import check_rows
from skhet.embedding import HeteroEmbeddingClassifier
from skhet.embedding._inputs import check_parameters
from skhet.evidence._kinds import WhereAvailable, evidence_kinds
from skhet.model_selection._controls import with_noise_rows, with_shuffled_labels
from skhet.model_selection._split import LabeledKFold

_DEFAULT_REPEATS = 3


def transfer_gain(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 3,
    scoring: Any = None,
    confidence_level: float = 0.95,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> dict[str, np.ndarray]:
    """Measure what each kind of evidence, and the source, adds to the score.

    The estimator is scored as given and in several variants on the same folds. Folds
    share training rows, so the intervals use Nadeau and Bengio's corrected variance.

    Parameters
    ----------
    estimator : HeteroEmbeddingClassifier, or a Pipeline that ends in one
        It is cloned, and its `missing_label` says which rows have no label.
    X : array-like, sparse matrix, DataFrame or list of str
        The target's rows, labelled and unlabelled.
    y : array-like of shape (n_samples,)
        Their labels.
    cv : int, splitter or iterable of splits, default=3
        An integer means that many `LabeledKFold` folds, repeated three times.
    scoring : str or callable, default=None
        One scikit-learn scorer; by default accuracy.
    confidence_level : float, default=0.95
        Coverage of the two-sided intervals.
    n_jobs : int, default=None
        Fits to run in parallel.
    random_state : int, RandomState or None, default=0
        Seeds the useless sources, the folds of an integer `cv`, and a classifier
        that has no seed of its own.

    Returns
    -------
    results : dict of ndarray of shape (n_variants,)
        variant
            "full", then those that apply of "no neighbors", "no names",
            "no source evidence", "no source", "shuffled source" and "noise source".
        mean_score, split0_score, split1_score, ...
            The variant's test scores.
        gain, gain_low, gain_high
            The full estimator's mean score minus the variant's, and its interval.
        p_value
            Two-sided, against a gain of zero.
        helpful
            Whether the whole interval lies above zero.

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
    missing_label = classifier.missing_label
    X, y = indexable(check_rows(X), as_label_array(y))
    folds = labelled_folds(cv, X, y, missing_label, seed)
    if len(folds) < 2:
        raise ValueError(f"An interval needs at least 2 folds; cv gave {len(folds)}.")

    with TemporaryDirectory() as folder:
        # The variants share their vectorizers, LSA and most graphs.
        classifier.memory = classifier.memory or folder
        if classifier.random_state is None:
            classifier.random_state = seed
        variants = dict(_variants(classifier, random_state))
        scores = Parallel(n_jobs=n_jobs)(
            delayed(_fit_and_score)(
                clone(estimator).set_params(
                    **{prefix + k: changes[k] for k in changes}
                ),
                X,
                y,
                fold,
                scorer,
                missing_label,
                quiet=bool(changes),
            )
            for changes in variants.values()
            for fold in folds
        )
    scores = np.reshape(scores, (len(variants), len(folds)))
    labelled = read_labels(y, missing_label)[1]
    n_train, n_test = np.mean([[labelled[rows].sum() for rows in f] for f in folds], 0)
    gain, half_width, p_value = corrected_interval(
        scores[0] - scores, n_test / max(n_train, 1), confidence_level
    )
    return {
        "variant": np.array(list(variants)),
        "mean_score": scores.mean(axis=1),
        "gain": gain,
        "gain_low": gain - half_width,
        "gain_high": gain + half_width,
        "p_value": p_value,
        "helpful": gain - half_width > 0,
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


def labelled_folds(
    cv: Any, X: Any, y: np.ndarray, missing_label: Any, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the folds of `cv`, with only labelled rows left to test on."""
    if cv is None or isinstance(cv, Integral):
        cv = LabeledKFold(
            3 if cv is None else int(cv),
            n_repeats=_DEFAULT_REPEATS,
            missing_label=missing_label,
            random_state=seed,
        )
    labelled = read_labels(y, missing_label)[1]
    folds = [
        (np.asarray(train), np.asarray(test)[labelled[test]])
        for train, test in check_cv(cv).split(X, y)
    ]
    if not all(test.size for _, test in folds):
        raise ValueError("A fold of cv has no labelled test row. Use LabeledKFold.")
    return folds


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
    classifier: HeteroEmbeddingClassifier, random_state: np.random.RandomState
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each variant's name and the parameters that it changes."""
    kinds = evidence_kinds(classifier.evidence)
    sources = as_domains(classifier.source, "source")

    def without(kind: str) -> dict[str, Any]:
        return {"evidence": WhereAvailable(k for k in kinds if k != kind)}

    yield "full", {}
    if "neighbors" in kinds:
        yield "no neighbors", without("neighbors")
    if "names" in kinds and classifier.label_embeddings is not None:
        yield "no names", without("names")
    if "source" in kinds and sources:
        yield "no source evidence", without("source")
    if sources:
        yield "no source", {**without("source"), "source": None}
        for name, spoil in [
            ("shuffled source", with_shuffled_labels),
            ("noise source", with_noise_rows),
        ]:
            spoilt = [spoil(source, random_state) for source in sources]
            yield name, {"evidence": WhereAvailable(kinds), "source": spoilt}


def _fit_and_score(
    estimator: Any,
    X: Any,
    y: np.ndarray,
    fold: tuple[np.ndarray, np.ndarray],
    scorer: Any,
    missing_label: Any,
    *,
    quiet: bool,
) -> float:
    train, test = fold
    with warnings.catch_warnings():
        if quiet:
            # Advice about a variant that was spoilt on purpose would only mislead.
            warnings.simplefilter("ignore", UserWarning)
        estimator.fit(_safe_indexing(X, train), y[train])
    labels = read_labels(y[test], missing_label)[0]
    return scorer(estimator, _safe_indexing(X, test), labels)
