"""Whether the transfer was real: paired comparisons, and tests against chance."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from numpy.random import RandomState
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state, gen_even_slices, indexable
from sklearn.utils.parallel import Parallel, delayed

from skhet._exceptions import NoEvidenceError
from skhet._pipelines import last_step, unwrap
from skhet._validation import check_number
from skhet.data._domain import Domain
from skhet.data._guesses import Guesses, guess_codes
from skhet.data._labels import UNLABELLED
from skhet.data._rows import check_rows, count_rows, is_texts, take_rows
from skhet.data._teacher import as_sources, source_domains
from skhet.embedding import HeteroEmbeddingClassifier
from skhet.embedding._inputs import check_parameters
from skhet.embedding._label_space import read_weak_labels, source_keys
from skhet.evidence._kinds import WhereAvailable, evidence_kinds
from skhet.model_selection._split import (
    Answers,
    Fold,
    group_codes,
    labelled_folds,
    read_answers,
)

# A gain that is surely below this counts as none.
_NEGLIGIBLE_GAIN = 0.03
# A permutation test of more rows would cost time, and add no power that matters.
_N_PERMUTATIONS, _MAX_ROWS = 9_999, 1_000


class Variant(NamedTuple):
    """The estimator without an ingredient, or with a spoilt one."""

    name: str
    ingredient: str  # its key among the tests against chance
    changes: dict[str, Any]  # of the classifier's parameters
    has_verdict: bool = True
    dropped_guesser: str | None = None


def transfer_gain(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    weak_labels: Any = None,
    groups: Any = None,
    cv: Any = 3,
    scoring: Any = None,
    confidence_level: float = 0.95,
    n_jobs: int | None = None,
    random_state: Any = 0,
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
    classifier, _, _, wrappers = unwrap(estimator)
    only_pipelines = all(isinstance(wrapper, Pipeline) for wrapper in wrappers)
    if not (only_pipelines and isinstance(classifier, HeteroEmbeddingClassifier)):
        raise TypeError(
            "estimator must be a HeteroEmbeddingClassifier or a Pipeline that ends in "
            f"one (of a search, its best_estimator_); got {type(estimator).__name__}."
        )
    check_parameters(classifier)
    scorer = check_scoring(estimator, scoring)
    random_state = check_random_state(random_state)
    seed = random_state.randint(2**31 - 1)
    guesses: Guesses = {}
    if weak_labels is not None:
        n_rows = count_rows(check_rows(X))
        guesses, settled = read_weak_labels(classifier, y, n_rows, weak_labels)
        classifier.set_params(**settled)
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
    tests |= guesser_p_values(guesses, answers, groups, seed)
    variants = list(_variants(classifier, "names" in tests, random_state))
    variants += [Variant(f"no {name}", name, {}, True, name) for name in guesses]
    data = X, answers, pd.DataFrame(guesses, dtype=object)
    parts = Parallel(n_jobs=n_jobs)(
        delayed(_score_variants)(estimator, variants, *data, folds[part], scorer)
        for part in gen_even_slices(len(folds), effective_n_jobs(n_jobs))
    )
    scores, labelled = np.hstack(parts), answers.labelled
    n_train, n_test = np.mean([[labelled[rows].sum() for rows in f] for f in folds], 0)
    tested = np.unique(np.concatenate([test for _, test in folds]))
    # McNemar's bound is for shares of rows, which a negated loss is not.
    n_counted = np.inf if (scores < 0).all() else labelled[tested].sum()
    gain, half_width, p_value = corrected_interval(
        scores[0] - scores, n_test / max(n_train, 1), confidence_level, n_counted
    )
    informative = np.array([tests.get(own.ingredient, np.nan) for own in variants])
    found = verdicts(
        gain, half_width, p_value, informative, labelled.sum(), 1 - confidence_level
    )
    return {
        "variant": np.array([own.name for own in variants]),
        "verdict": np.where([own.has_verdict for own in variants], found, ""),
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


def verdicts(
    gain: np.ndarray,
    half_width: np.ndarray,
    p_value: np.ndarray,
    informative_p_value: np.ndarray,
    n_labels: int,
    level: float,
) -> np.ndarray:
    """Put both tests of each ingredient into words."""
    is_real = informative_p_value <= level
    # What does no better than chance needs stronger proof of a gain.
    is_shown = p_value < np.where(informative_p_value > level, level / 10, level)
    # Folds often agree exactly. A gain on this share of the rows can still go unseen.
    unseen = -np.log(level) / n_labels
    most = np.maximum(gain + half_width, gain.clip(0) + unseen)
    is_negligible = most < _NEGLIGIBLE_GAIN
    cases = {
        "adds": is_shown & (gain > 0),
        "harms": gain + half_width < 0,
        "real but adds nothing": is_negligible & is_real,
        "adds nothing": is_negligible,
    }
    return np.select(list(cases.values()), list(cases), "too few labels to tell")


def corrected_interval(
    differences: np.ndarray,
    test_to_train: float,
    confidence_level: float,
    n_rows: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean, half-width and p-value of each row of paired differences.

    The error is Nadeau and Bengio's. As folds may tie, it is at least McNemar's for a
    gain on that share of `n_rows`.
    """
    n_folds = differences.shape[1]
    mean = differences.mean(axis=1)
    error = np.sqrt(differences.var(axis=1, ddof=1) * (1 / n_folds + test_to_train))
    least = np.sqrt(np.abs(mean) / n_rows)
    tests = [(stats.t(n_folds - 1), error), (stats.norm, least)]
    widths = [own * law.ppf((1 + confidence_level) / 2) for law, own in tests]
    tails = [law.sf(np.abs(mean) / np.maximum(own, 1e-300)) for law, own in tests]
    return mean, np.max(widths, axis=0), 2 * np.max(tails, axis=0)


def _variants(
    classifier: Any, has_names: bool, random_state: RandomState
) -> Iterator[Variant]:
    """Yield the variants of the classifier's parameters."""
    kinds, sources = evidence_kinds(classifier.evidence), as_sources(classifier.source)
    domains = source_domains(sources)

    def without(kind: str) -> dict[str, Any]:
        return {"evidence": WhereAvailable(k for k in kinds if k != kind)}

    def with_sources(own: list[Any]) -> dict[str, Any]:
        return {"evidence": WhereAvailable(kinds), "source": own}

    yield Variant("full", "", {}, has_verdict=False)
    if "neighbors" in kinds:
        yield Variant("no neighbors", "neighbors", without("neighbors"))
    if has_names:
        yield Variant("no names", "names", without("names"))
    if domains and "source" in kinds:
        yield Variant("no source evidence", "source", without("source"), False)
    if sources:
        yield Variant("no source", "source", {**without("source"), "source": None})
    controls: dict[str, Any] = {}
    if domains:
        controls = {"shuffled source": _shuffled_labels, "noise source": noise_rows}
    if any(domain.pairs is not None for domain in domains):
        controls["shuffled pairs"] = _shuffled_pairs
    for name, spoil in controls.items():
        spoilt = [spoil(s, random_state) if s in domains else s for s in sources]
        yield Variant(name, "source", with_sources(spoilt), has_verdict=False)
    if len(sources) > 1:
        for i, key in enumerate(source_keys(sources)):
            others = sources[:i] + sources[i + 1 :]
            yield Variant(f"no {key}", key, with_sources(others))


def _score_variants(
    estimator: Any,
    variants: list[Variant],
    X: Any,
    answers: Answers,
    guesses: pd.DataFrame,
    folds: list[Fold],
    scorer: Any,
) -> np.ndarray:
    """Return the test scores, of shape (n_variants, n_folds)."""
    scores, prefix = np.empty((len(variants), len(folds))), unwrap(estimator).prefix
    # The variants share their vectorizers, LSA and most graphs. The folder is made
    # here, as a worker may be on another machine.
    with TemporaryDirectory() as folder:
        for i, fold in np.ndindex(scores.shape):
            variant, (train, test) = variants[i], folds[fold]
            classifier = last_step(model := clone(estimator))
            classifier.set_params(**variant.changes, memory=classifier.memory or folder)
            kept = guesses.loc[:, guesses.columns != variant.dropped_guesser]
            weak = {f"{prefix}weak_labels": kept.iloc[train]} if kept.size else {}
            with warnings.catch_warnings():
                if variant.ingredient:
                    # Advice about a variant that was spoilt on purpose would mislead.
                    warnings.simplefilter("ignore", UserWarning)
                model.fit(take_rows(X, train), answers.y[train], **weak)
            scores[i, fold] = scorer(model, take_rows(X, test), answers.truth(test))
    return scores


def _shuffled_labels(domain: Domain, random_state: RandomState) -> Domain:
    """Return the same rows with their labels in random order."""
    return _altered(domain, y=random_state.permutation(domain.y))


def _shuffled_pairs(domain: Domain, random_state: RandomState) -> Domain:
    """Return the same source, with each of its pairs given a random partner."""
    if domain.pairs is None:
        return domain
    theirs, ours = domain.pairs
    partners = ours.X[random_state.permutation(ours.X.shape[0])]
    return _altered(domain, pairs=(theirs, _altered(ours, X=partners)))


def noise_rows(domain: Domain, random_state: RandomState) -> Domain:
    """Return the same labels, and each column or word dealt out over random rows."""
    X = domain.X
    if sparse.issparse(X):
        noise = sparse.csc_matrix(X, copy=True)
        noise.indices[:] = random_state.randint(X.shape[0], size=noise.nnz)
        noise = noise.tocoo().tocsr()
    elif is_texts(X):
        texts = [text.split() if isinstance(text, str | bytes) else [] for text in X]
        words = [word for text in texts for word in text]
        random_state.shuffle(words)
        space: Any = b" " if words and isinstance(words[0], bytes) else " "
        dealt = iter(words)
        noise = np.array([space.join(islice(dealt, len(own))) for own in texts], object)
    else:
        orders = random_state.rand(*X.shape).argsort(axis=0)
        noise = np.take_along_axis(X, orders, axis=0)
    return _altered(domain, X=noise)


def _altered(domain: Domain, **fields: Any) -> Domain:
    # Unlike dataclasses.replace, this keeps a DataFrame's column types.
    altered = copy.copy(domain)
    vars(altered).update(fields)
    return altered


def informative_p_values(
    estimator: Any, X: Any, answers: Answers, groups: Any, seed: int
) -> dict[str, float]:
    """Test each kind of evidence that needs no label, of those that are in use."""
    classifier, random_state = last_step(estimator), RandomState(seed)
    kinds = evidence_kinds(classifier.evidence)
    has_vectors = classifier.label_embeddings is not None
    is_given = {"names": has_vectors, "source": bool(classifier.source)}
    tested = [k for k in kinds if k == "names" or is_given.get(k)]
    if not tested:
        return {}
    # A Pipeline's transformers get shuffled labels, in case they need any.
    y = answers.y.copy()
    y[answers.labelled] = random_state.permutation(y[answers.labelled])
    for step in unwrap(clone(estimator)).steps:
        X = step.fit_transform(X, y) if hasattr(step, "transform") else X
    rows, indicators, groups = _tested_rows(answers, groups, random_state)
    ingredients = [(kind, kind, classifier) for kind in tested]
    if "source" in tested and len(sources := as_sources(classifier.source)) > 1:
        ingredients += [
            (key, "source", copy.copy(classifier).set_params(source=source))
            for key, source in zip(source_keys(sources), sources, strict=True)
        ]
    p_values = {}
    for key, kind, own in ingredients:
        if model := fit_without_labels(own, kind, X, answers):
            proba = model.predict_proba(take_rows(X, rows))
            p_values[key] = permutation_p_value(proba, indicators, groups, random_state)
        elif is_given[kind]:
            p_values[key] = 1.0
    return p_values


def fit_without_labels(classifier: Any, kind: str, X: Any, answers: Answers) -> Any:
    """Fit a clone on one kind of evidence and the graph; None if it says nothing."""
    kinds = evidence_kinds(classifier.evidence)
    model = clone(classifier).set_params(
        classes=answers.names,
        evidence=WhereAvailable(k for k in kinds if k in (kind, "neighbors")),
        source=classifier.source if kind == "source" else None,
    )
    no_tags = np.full_like(answers.y, UNLABELLED)
    with warnings.catch_warnings(), suppress(NoEvidenceError):
        warnings.simplefilter("ignore", UserWarning)
        return model.fit(X, no_tags if answers.are_tags else None)
    return None


def guesser_p_values(
    guesses: Guesses, answers: Answers, groups: Any, seed: int
) -> dict[str, float]:
    """Test each guesser that has a guess for a labelled row."""
    random_state, p_values = RandomState(seed), {}
    rows, indicators, groups = _tested_rows(answers, groups, random_state)
    for name, cells in guesses.items():
        codes = guess_codes({name: cells[rows]}, answers.names, answers.are_tags)
        wanted = 1 if answers.are_tags else range(len(answers.names))
        votes = np.equal(codes[..., 0].T, wanted).astype(float)
        if votes.any():
            p_values[name] = permutation_p_value(
                votes, indicators, groups, random_state
            )
    return p_values


def _tested_rows(
    answers: Answers, groups: Any, random_state: RandomState
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return some labelled rows, their indicators and their groups."""
    labelled = np.flatnonzero(answers.labelled)
    chosen = random_state.permutation(len(labelled))[:_MAX_ROWS]
    rows = labelled[chosen]
    groups = rows if groups is None else group_codes(groups)[rows]
    return rows, answers.indicators[chosen], groups


def permutation_p_value(
    scores: np.ndarray,
    indicators: np.ndarray,
    groups: np.ndarray,
    random_state: RandomState,
) -> float:
    """Return how often shuffled labels get as high a total score as the true ones.

    `scores` and `indicators` have shape (n_rows, n_classes). Groups whose rows all
    have the same label swap labels as wholes, and any other is shuffled within
    itself. Counting the true order among the permutations makes the level exact.
    """
    _, first_rows, groups = np.unique(groups, return_index=True, return_inverse=True)
    differs = (indicators != indicators[first_rows[groups]]).any(axis=1)
    is_mixed = np.bincount(groups, differs)[groups] > 0
    leaders = np.where(is_mixed, np.arange(len(groups)), first_rows[groups])
    leaders, units = np.unique(leaders, return_inverse=True)
    strata = np.where(is_mixed, groups, -1)[leaders]

    means = np.zeros((len(leaders), scores.shape[1]))
    np.add.at(means, units, scores / np.bincount(units)[units, None])
    order = np.argsort(strata, kind="stable")
    # What each unit would score with each unit's label.
    table = means[order] @ indicators[leaders[order]].T
    keys = strata[order] + random_state.rand(_N_PERMUTATIONS, len(order))
    totals = table[np.arange(len(order)), keys.argsort(axis=1)].sum(axis=1)
    n_as_high = np.count_nonzero(totals >= np.trace(table) - 1e-9)
    return (1 + n_as_high) / (1 + _N_PERMUTATIONS)
