"""Explaining predictions by taking words and columns away."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from numbers import Integral

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import check_scalar, gen_even_slices

from skhet._persistence import public
from skhet._validation import check_count
from skhet.data._rows import Rows
from skhet.data._table import Table
from skhet.inspection._scores import ClassScorer
from skhet.inspection._variants import Feature, Variants, variants_of

# A row with more features than this is first searched in groups.
MAX_FEATURES_TRIED = 400
_ROWS_AT_ONCE = 100
_MAX_BATCH_ROWS = 2000
_MAX_BATCH_CELLS = 5_000_000
# Less than this is the rounding of single precision.
_SMALLEST_CONTRIBUTION = 1e-5


@public("skhet.inspection")
def explain(
    estimator: BaseEstimator,
    X: Rows,
    *,
    n_features: int = 10,
    background: Rows | None = None,
) -> pd.DataFrame:
    """Return the words and columns that speak most for each row's prediction.

    A feature's contribution is how far the predicted class's log-odds fall when the
    feature is taken away. A word is deleted wherever it stands in the row, a column
    is given typical values, a picture is left out, and an entry of a sparse matrix is
    set to zero.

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
    estimator: BaseEstimator,
    X: Rows,
    only_row: int | None,
    n_features: int,
    background: Rows | None,
) -> pd.DataFrame:
    """As `explain`, perhaps of one row, with the others as the default background."""
    check_count(n_features, "n_features")
    table = Table.of(X)
    # First, so that the estimator's own errors are raised about the user's own rows.
    predicted = np.asarray(estimator.predict(table.given))
    scorer = ClassScorer.of(estimator, predicted)
    is_predicted = scorer.indicators(predicted)
    rows = np.flatnonzero(is_predicted.any(axis=1)).tolist()
    if only_row is not None:
        check_scalar(only_row, "row", Integral, min_val=0, max_val=len(predicted) - 1)
        rows = [row for row in rows if row == only_row]
    variants = variants_of(estimator, table, background)
    ablation = _Ablation(scorer, variants, is_predicted)

    records: list[tuple[int, object, str, float]] = []
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        batch = rows[start : start + _ROWS_AT_ONCE]
        records += ablation.contributions(batch, n_features)
    frame = pd.DataFrame(records, columns=["row", "label", "feature", "contribution"])
    return frame.astype({"row": int, "contribution": float}).sort_values(
        ["row", "contribution"], ascending=[True, False], ignore_index=True
    )


@dataclass(frozen=True, eq=False)
class _Ablation:
    """Measures how the scores of the predicted labels fall without some features."""

    scorer: ClassScorer
    variants: Variants
    is_predicted: np.ndarray  # of shape (n_rows, n_labels)

    def contributions(
        self, rows: list[int], n_features: int
    ) -> Iterator[tuple[int, object, str, float]]:
        """Yield the row, label, feature and size of the largest contributions."""
        features = {row: self._shortlist(row, n_features) for row in rows}
        singles = {row: [[feature] for feature in features[row]] for row in rows}
        for row, falls in self._falls(singles).items():
            labels = self.scorer.labels[self.is_predicted[row]]
            for label, values in zip(labels, falls.T, strict=True):
                order = np.argsort(-values, kind="stable")
                order = order[np.abs(values[order]) > _SMALLEST_CONTRIBUTION]
                for i in order[:n_features]:
                    yield row, label, self.variants.name(features[row][i]), values[i]

    def _shortlist(self, row: int, n_features: int) -> list[Feature]:
        """Narrow many features down to those in the groups that matter most."""
        features = self.variants.features(row)
        limit = max(MAX_FEATURES_TRIED, 8 * n_features)
        while len(features) > limit:
            groups = [features[s] for s in gen_even_slices(len(features), limit // 2)]
            # By size, since a feature that speaks against may hide one that speaks for.
            sizes = np.abs(self._falls({row: groups})[row]).max(axis=1)
            best = np.sort(np.argsort(-sizes, kind="stable")[: limit // 8])
            features = [feature for group in best for feature in groups[group]]
        return features

    def _falls(self, groups: dict[int, list[list[Feature]]]) -> dict[int, np.ndarray]:
        """Return how far each row's scores fall without each of its groups of features.

        An array has the shape (n_groups, n_predicted_labels).
        """
        # The whole row is scored like its variants, so that rounding cancels.
        cases = [(row, group) for row in groups for group in [[], *groups[row]]]
        ends = np.cumsum([len(of_row) + 1 for of_row in groups.values()])
        by_row = np.split(self._mean_scores(cases), ends[:-1])
        return {
            row: (scores[0] - scores[1:])[:, self.is_predicted[row]]
            for row, scores in zip(groups, by_row, strict=True)
        }

    def _mean_scores(self, cases: list[tuple[int, list[Feature]]]) -> np.ndarray:
        """Score each row without some features, as the mean over its variants."""
        batch_size = min(_MAX_BATCH_ROWS, _MAX_BATCH_CELLS // self.variants.width + 1)
        stream = (
            (case, variant)
            for case, (row, group) in enumerate(cases)
            for variant in self.variants.without(row, group)
        )
        totals = np.zeros((len(cases), len(self.scorer.labels)))
        counts = np.zeros(len(cases))
        while batch := list(islice(stream, batch_size)):
            owners = [case for case, _ in batch]
            rows = self.variants.stack([variant for _, variant in batch])
            np.add.at(totals, owners, self.scorer.scores(rows))
            np.add.at(counts, owners, 1)
        return totals / counts[:, None]
