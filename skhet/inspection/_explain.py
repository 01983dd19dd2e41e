"""Explaining predictions by taking words and columns away."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_scalar, gen_even_slices

from skhet._persistence import public
from skhet._validation import check_count
from skhet.data._rows import check_rows
from skhet.inspection._background import columns_as_read, describe_columns
from skhet.inspection._occlusion import Feature, Occluder, SparseOccluder, TableOccluder

# A row with more features than this is first searched in groups.
MAX_FEATURES_TRIED = 400
_MAX_BATCH_ROWS, _MAX_BATCH_CELLS = 2000, 5_000_000
# Probabilities are floored, so that one of exactly zero has finite log-odds.
_SMALLEST_PROBABILITY = 1e-15
# Less than this is the rounding of single precision.
_SMALLEST_CONTRIBUTION = 1e-5


@public("skhet.inspection")
def explain(
    estimator: Any, X: Any, *, n_features: int = 10, background: Any = None
) -> pd.DataFrame:
    """Return the words and columns that speak most for each row's prediction.

    A feature's contribution is how far the predicted class's log-odds fall when the
    feature is taken away. A word is deleted wherever it stands in the row, a column
    is given typical values, and an entry of a sparse matrix is set to zero.

    Parameters
    ----------
    estimator : fitted classifier, Pipeline, search or ProactiveLearner
        It needs `predict_proba`. Failing that, `decision_function` is used, and the
        contributions are in its units.
    X : list of str, DataFrame, array-like or sparse matrix
        The rows to explain, as `predict` takes them.
    n_features : int, default=10
        The most features for a row, or for each of its tags. Raise it to see more.
    background : DataFrame or array-like, default=None
        Give rows that show the columns' typical values if the estimator keeps none, as
        `X` is then used. `HeteroEmbeddingClassifier`, scalers, imputers and category
        encoders keep them.

    Returns
    -------
    explanation : DataFrame
        ``row`` is a position in `X`, ``label`` its predicted class or one of its
        predicted tags, ``feature`` a lower-case word or a column's name, and
        ``contribution`` is negative if the feature speaks against the label. The
        largest come first within a row. Features that change nothing are left out.

    Examples
    --------
    >>> from sklearn.feature_extraction.text import TfidfVectorizer
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> from skhet.inspection import explain
    >>> model = make_pipeline(TfidfVectorizer(), LogisticRegression())
    >>> model = model.fit(["my card is lost", "my refund is late"], ["card", "refund"])
    >>> explain(model, ["Where is my refund?"], n_features=1).round(1)
       row   label feature  contribution
    0    0  refund  refund           0.2
    """
    return explain_rows(estimator, X, None, n_features, background)


def explain_rows(
    estimator: Any, X: Any, only_row: int | None, n_features: int, background: Any
) -> pd.DataFrame:
    """As `explain`, perhaps of one row, with the others as the default background."""
    check_count(n_features, "n_features")
    X = check_rows(X)
    # First, so that the estimator's own errors are raised about the user's own rows.
    predicted = np.asarray(estimator.predict(X))
    X, has_tags = columns_as_read(estimator, X), predicted.ndim == 2
    labels = _labels(estimator, predicted)
    explained = predicted.astype(bool) if has_tags else predicted[:, None] == labels
    if only_row is not None:
        check_scalar(only_row, "row", Integral, min_val=0, max_val=len(predicted) - 1)
        explained[np.arange(len(predicted)) != only_row] = False
    occluder: Occluder = (
        SparseOccluder(X)
        if sparse.issparse(X)
        else TableOccluder(X, *describe_columns(estimator, X, background))
    )
    scorer = _Scorer(estimator, occluder, has_tags, explained)

    rows = np.flatnonzero(explained.any(axis=1)).tolist()
    features = {row: scorer.shortlist(row, n_features) for row in rows}
    drops = scorer.drops((row, [[f] for f in features[row]]) for row in rows)
    records = []
    for row, drop in zip(rows, drops, strict=True):
        for label, values in zip(labels[explained[row]], drop.T, strict=True):
            order = np.argsort(-values, kind="stable")
            order = order[np.abs(values[order]) > _SMALLEST_CONTRIBUTION][:n_features]
            records += [
                (row, label, occluder.name(features[row][i]), values[i]) for i in order
            ]
    frame = pd.DataFrame(records, columns=["row", "label", "feature", "contribution"])
    frame = frame.astype({"row": int, "contribution": float})
    return frame.sort_values(
        ["row", "contribution"], ascending=[True, False], ignore_index=True
    )


def _labels(estimator: Any, predicted: np.ndarray) -> np.ndarray:
    if not hasattr(estimator, "classes_"):
        raise TypeError(f"explain takes a classifier; got {type(estimator).__name__}.")
    # Some of scikit-learn's multilabel classifiers list [0, 1] for each tag.
    if predicted.ndim == 2 and np.ndim(estimator.classes_[0]):
        return np.arange(predicted.shape[1])
    return np.asarray(estimator.classes_)


def log_odds(probabilities: np.ndarray, independent: bool) -> np.ndarray:
    """Return each class's log-odds against all others, or each tag's own."""
    probabilities = probabilities.astype(float)
    rest = 1 - probabilities
    if not independent:
        # 1 - p has no digit left when p is nearly 1, but the other classes' sum has.
        best = np.arange(len(rest)), probabilities.argmax(axis=1)
        others = probabilities.copy()
        others[best] = 0
        rest[best] = others.sum(axis=1)
    floored = np.maximum([probabilities, rest], _SMALLEST_PROBABILITY)
    return np.log(floored[0] / floored[1])


def margins(scores: np.ndarray, independent: bool) -> np.ndarray:
    """Return each class's lead over the best other one, or each tag's own score."""
    if scores.ndim == 1:
        return np.column_stack([-scores, scores])
    if independent:
        return scores
    second, first = np.sort(scores, axis=1)[:, -2:].T[:, :, None]
    return scores - np.where(scores == first, second, first)


class _Scorer:
    """Asks the estimator about variants of the rows, many at a time."""

    def __init__(
        self, estimator: Any, occluder: Occluder, has_tags: bool, explained: np.ndarray
    ) -> None:
        self.estimator, self.occluder = estimator, occluder
        self.has_tags, self.explained = has_tags, explained
        fitting = _MAX_BATCH_CELLS // max(occluder.cells_per_variant, 1)
        self.batch_rows = min(_MAX_BATCH_ROWS, fitting + 1)

    def shortlist(self, row: int, n_features: int) -> list[Feature]:
        """Narrow many features down to those in the groups that matter most."""
        features = self.occluder.features(row)
        limit = max(MAX_FEATURES_TRIED, 8 * n_features)
        while len(features) > limit:
            groups = [features[s] for s in gen_even_slices(len(features), limit // 2)]
            (drops,) = self.drops([(row, groups)])
            # By size, since a feature that speaks against may hide one that speaks for.
            best = np.argsort(-np.abs(drops).max(axis=1), kind="stable")[: limit // 8]
            features = [feature for group in np.sort(best) for feature in groups[group]]
        return features

    def drops(
        self, requests: Iterable[tuple[int, Sequence[Sequence[Feature]]]]
    ) -> list[np.ndarray]:
        """Return the (n_groups, n_labels) drops of each row without each group."""
        sizes: list[tuple[int, list[int]]] = []

        def variants() -> Iterator[tuple[int, Any]]:
            for row, groups in requests:
                sizes.append((row, []))
                # The whole row is scored like its variants, so that rounding cancels.
                for group in [[], *groups]:
                    found = self.occluder.without(row, group)
                    sizes[-1][1].append(len(found))
                    yield from ((row, variant) for variant in found)

        scores = iter(self._scores(variants()))
        means = [
            np.array(
                [np.mean([next(scores) for _ in range(n)], axis=0) for n in counts]
            )
            for _, counts in sizes
        ]
        return [mean[0] - mean[1:] for mean in means]

    def _scores(self, variants: Iterator[tuple[int, Any]]) -> list[np.ndarray]:
        found = []
        while batch := list(islice(variants, self.batch_rows)):
            rows, cells = zip(*batch, strict=True)
            scores = self._score(self.occluder.stack(list(cells)))
            found += [s[self.explained[r]] for r, s in zip(rows, scores, strict=True)]
        return found

    def _score(self, X: Any) -> np.ndarray:
        if not hasattr(self.estimator, "predict_proba"):
            scores = np.asarray(self.estimator.decision_function(X))
            if scores.ndim == 2 and scores.shape[1] != self.explained.shape[1]:
                raise ValueError(
                    "explain needs one score for each class. Give the estimator "
                    "decision_function_shape='ovr'."
                )
            return margins(scores, self.has_tags)
        probabilities = self.estimator.predict_proba(X)
        if self.has_tags and isinstance(probabilities, list):
            probabilities = np.column_stack([tag[:, -1] for tag in probabilities])
        return log_odds(np.asarray(probabilities), self.has_tags)
