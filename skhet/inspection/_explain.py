"""Explaining predictions by taking words and columns away."""

import re
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from numbers import Integral, Real
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_scalar, gen_even_slices

from skhet._exceptions import warn
from skhet._persistence import public
from skhet._pipelines import unwrap
from skhet._validation import check_count
from skhet.data._rows import (
    check_rows,
    frame_columns,
    frame_of_cells,
    is_frame,
    plain_frame,
    reads_texts,
)
from skhet.preparation._cells import as_number, is_date, read_texts
from skhet.preparation._input import N_REFERENCE_ROWS, reference_rows
from skhet.preparation._table import as_table, has_numeric_dtype, infer_kinds, is_table
from skhet.preparation._text import normal_form, word_pattern
from skhet.preparation._vectorizer import feature_name, first_steps, is_dropped

# A row with more features than this is first searched in groups.
MAX_FEATURES_TRIED = 400
_ROWS_AT_ONCE, _MAX_BATCH_ROWS, _MAX_BATCH_CELLS = 100, 2000, 5_000_000
# Probabilities are floored, so that one of exactly zero has finite log-odds.
_SMALLEST_PROBABILITY = 1e-15
# Less than this is the rounding of single precision.
_SMALLEST_CONTRIBUTION = 1e-5

# A word, or the position of a column.
Feature = str | int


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
    labels, has_tags = _labels(estimator, predicted), predicted.ndim == 2
    explained = predicted.astype(bool) if has_tags else predicted[:, None] == labels
    rows = np.flatnonzero(explained.any(axis=1)).tolist()
    if only_row is not None:
        check_scalar(only_row, "row", Integral, min_val=0, max_val=len(predicted) - 1)
        rows = [row for row in rows if row == only_row]
    parts = unwrap(estimator)
    first_step = parts.steps[0] if parts.steps else parts.last_step
    table = _SparseRows(X) if sparse.issparse(X) else _Rows(first_step, X, background)
    batch_size = min(_MAX_BATCH_ROWS, _MAX_BATCH_CELLS // table.width + 1)

    def drops(groups: dict[int, list[list[Feature]]]) -> list[np.ndarray]:
        """Return how far each row's scores fall, of shape (n_groups, n_explained)."""
        # The whole row is scored like its variants, so that rounding cancels.
        cases = [(row, group) for row in groups for group in [[], *groups[row]]]
        variants = (
            (i, variant)
            for i, case in enumerate(cases)
            for variant in table.without(*case)
        )
        totals, counts = np.zeros((len(cases), len(labels))), np.zeros(len(cases))
        while batch := list(islice(variants, batch_size)):
            owners, cells = map(list, zip(*batch, strict=True))
            np.add.at(totals, owners, _scores(estimator, table.stack(cells), has_tags))
            np.add.at(counts, owners, 1)
        ends = np.cumsum([len(own) + 1 for own in groups.values()])
        means = zip(groups, np.split(totals / counts[:, None], ends[:-1]), strict=True)
        return [(mean[0] - mean[1:])[:, explained[row]] for row, mean in means]

    def shortlist(row: int) -> list[Feature]:
        """Narrow many features down to those in the groups that matter most."""
        features, limit = table.features(row), max(MAX_FEATURES_TRIED, 8 * n_features)
        while len(features) > limit:
            groups = [features[s] for s in gen_even_slices(len(features), limit // 2)]
            # By size, since a feature that speaks against may hide one that speaks for.
            sizes = np.abs(drops({row: groups})[0]).max(axis=1)
            best = np.sort(np.argsort(-sizes, kind="stable")[: limit // 8])
            features = [feature for group in best for feature in groups[group]]
        return features

    records = []
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        chunk = rows[start : start + _ROWS_AT_ONCE]
        singles = {row: [[feature] for feature in shortlist(row)] for row in chunk}
        for row, drop in zip(chunk, drops(singles), strict=True):
            for label, values in zip(labels[explained[row]], drop.T, strict=True):
                order = np.argsort(-values, kind="stable")
                order = order[np.abs(values[order]) > _SMALLEST_CONTRIBUTION]
                for i in order[:n_features]:
                    records.append(
                        (row, label, table.name(*singles[row][i]), values[i])
                    )
    frame = pd.DataFrame(records, columns=["row", "label", "feature", "contribution"])
    return frame.astype({"row": int, "contribution": float}).sort_values(
        ["row", "contribution"], ascending=[True, False], ignore_index=True
    )


def _labels(estimator: Any, predicted: np.ndarray) -> np.ndarray:
    if not hasattr(estimator, "classes_"):
        raise TypeError(f"explain takes a classifier; got {type(estimator).__name__}.")
    # Some of scikit-learn's multilabel classifiers list [0, 1] for each tag.
    if predicted.ndim == 2 and np.ndim(estimator.classes_[0]):
        return np.arange(predicted.shape[1])
    return np.asarray(estimator.classes_)


def _scores(estimator: Any, X: Any, has_tags: bool) -> np.ndarray:
    if hasattr(estimator, "predict_proba"):
        probabilities = estimator.predict_proba(X)
        if has_tags and isinstance(probabilities, list):
            probabilities = np.column_stack([tag[:, -1] for tag in probabilities])
        return log_odds(np.asarray(probabilities), has_tags)
    scores = np.asarray(estimator.decision_function(X))
    if scores.ndim == 2 and scores.shape[1] != len(estimator.classes_):
        raise ValueError(
            "explain needs one score for each class. Give the estimator "
            "decision_function_shape='ovr'."
        )
    return margins(scores, has_tags)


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


class _SparseRows:
    """Variants of the rows of a sparse matrix, with entries set to zero."""

    def __init__(self, X: Any) -> None:
        self.matrix = sparse.csr_matrix(X, copy=True)
        self.matrix.sum_duplicates()
        self.matrix.eliminate_zeros()
        self.width = int(np.diff(self.matrix.indptr).max(initial=1))

    def _entries(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        span = slice(*self.matrix.indptr[row : row + 2])
        return self.matrix.indices[span], self.matrix.data[span]

    def features(self, row: int) -> list[Feature]:
        return self._entries(row)[0].tolist()

    def without(self, row: int, features: list[Feature]) -> list[Any]:
        columns, values = self._entries(row)
        kept = ~np.isin(columns, features)
        return [(columns[kept], values[kept])]

    def stack(self, variants: list[Any]) -> Any:
        columns, values = zip(*variants, strict=True)
        ends = np.cumsum([0, *map(len, columns)])
        entries = np.concatenate(values), np.concatenate(columns), ends
        return sparse.csr_matrix(entries, (len(variants), self.matrix.shape[1]))

    def name(self, feature: Feature) -> str:
        return feature_name(feature)


class _Rows:
    """Variants of texts or of a table, with words deleted and columns made typical."""

    def __init__(self, first_step: Any, X: Any, background: Any) -> None:
        self.X = X = _columns_as_read(first_step, X)
        self.table, self.is_table = as_table(X), is_table(X)
        self.width = self.table.shape[1]
        reference, self.texts = np.full((1, 1), None), [0]
        if self.is_table:
            reference, self.texts = _describe(first_step, self.table, background)
        has_strings = self.texts or any(isinstance(cell, str) for cell in reference[0])
        is_numeric = has_numeric_dtype(self.table, "biuf").all() and not has_strings
        dtype = float if is_numeric else object
        cells = self.table.astype(object).to_numpy()
        self.cells = np.where(pd.isna(cells), np.nan, cells).astype(dtype)
        for column in self.texts:
            self.cells[:, column] = read_texts(self.table.iloc[:, column])
        self.reference = reference.astype(dtype)
        self.is_replaceable = pd.notna(self.reference).all(axis=0)
        self.is_replaceable[self.texts] = False
        # To a reader "hasn't" is one word, whatever a vectorizer makes of it.
        word = f"(?:{word_pattern().pattern})"
        self._word = re.compile(f"({word}(?:['\u2019]{word})*)")
        self._split = lru_cache(maxsize=1)(self._split_texts)

    def _split_texts(self, row: int) -> list[tuple[int, list[str], list[str]]]:
        """Return each text's column, its pieces, and every second piece as a word."""
        split = {i: self._word.split(self.cells[row, i]) for i in self.texts}
        return [(i, own, [*map(normal_form, own[1::2])]) for i, own in split.items()]

    def features(self, row: int) -> list[Feature]:
        """Return what can be taken from a row."""
        words = [word for _, _, words in self._split(row) for word in words]
        # A list, unlike an array, compares as one value.
        own = (c.tolist() if isinstance(c, np.ndarray) else c for c in self.cells[row])
        differs = (self.reference != np.fromiter(own, self.cells.dtype)).any(axis=0)
        columns = np.flatnonzero(differs & self.is_replaceable).tolist()
        return [*dict.fromkeys(words), *columns]

    def without(self, row: int, features: list[Feature]) -> list[Any]:
        """Return the variants of a row whose mean score stands for their absence."""
        cells, gone = self.cells[row].copy(), set(features)
        for column, pieces, words in self._split(row):
            if not gone.isdisjoint(words):
                kept, pairs = list(pieces), zip(pieces[1::2], words, strict=True)
                # A space, so that a word's neighbours do not join into a new one.
                kept[1::2] = [" " if word in gone else piece for piece, word in pairs]
                cells[column] = re.sub(" +", " ", "".join(kept)).strip()
        columns = [feature for feature in features if isinstance(feature, int)]
        if not columns:
            return [cells]
        variants = np.tile(cells, (len(self.reference), 1))
        variants[:, columns] = self.reference[:, columns]
        return list(variants)

    def stack(self, variants: list[Any]) -> Any:
        """Return the variants in the container and, if possible, the dtypes of `X`."""
        cells = np.array(variants, dtype=self.cells.dtype)
        is_pandas = isinstance(self.X, pd.DataFrame)
        if not self.is_table:
            return cells[:, 0].tolist()
        if is_frame(self.X) and not is_pandas:
            return _like_frame(cells, self.X)
        if not (is_pandas or isinstance(self.table.columns[0], str)):
            return cells
        frame = frame_of_cells(cells, self.table.columns)
        for name, dtype in self.table.dtypes.items():
            if dtype.kind != "f":
                frame[name] = _with_dtype(frame[name], dtype)
        return frame.set_axis(self.X.columns, axis=1) if is_pandas else frame

    def name(self, feature: Feature) -> str:
        """Return what the user calls a feature."""
        if isinstance(feature, int):
            return feature_name(self.table.columns[feature])
        # Quotes tell the word "price" from a column of that name.
        is_column = self.is_table and feature in self.table.columns
        return f'"{feature}"' if is_column else feature


def _columns_as_read(first_step: Any, X: Any) -> Any:
    """Return a frame with the columns that an estimator of skhet reads from it."""
    names = list(getattr(first_step, "column_kinds_", ()))
    if not (names and isinstance(names[0], str) and frame_columns(X) is not None):
        return X
    table = plain_frame(X, names)
    return table[shared] if (shared := [c for c in names if c in table.columns]) else X


def _describe(
    first_step: Any, table: pd.DataFrame, background: Any
) -> tuple[np.ndarray, list[int]]:
    """Return rows of typical values for `table`, and the positions of its texts.

    The values come from the `background`, or else from what the estimator kept of its
    training rows, or else from the table itself.
    """
    names = table.columns.tolist()
    steps = first_steps(getattr(first_step, "vectorizer_", None) or first_step, names)
    kinds = _column_kinds(first_step, steps, table)
    texts = [i for i, name in enumerate(names) if kinds[name] == "text"]
    kept = getattr(first_step, "_reference_rows", None)
    if background is None and kept is not None:
        columns = getattr(first_step, "feature_names_in_", None)
        rows = pd.DataFrame(np.array(kept, object), columns=columns, dtype=object)
        return _with_columns(as_table(rows), names).to_numpy(dtype=object), texts
    if background is not None:
        table = _with_columns(as_table(_columns_as_read(first_step, background)), names)
    reference = np.array(reference_rows(table, kinds, is_saved=False), dtype=object)
    if background is not None:
        return reference, texts
    unknown = []
    for position, name in enumerate(names):
        if kinds[name] in ("text", "ignored"):
            continue
        if (values := _learnt_values(*steps[name])) is not None:
            reference[:, position] = values
        elif len(table) < N_REFERENCE_ROWS:
            unknown.append(name)
    if unknown:
        warn(
            f"The estimator keeps no typical value of the columns {unknown[:5]}, and X "
            "has too few rows to show one, so their contributions are missing or "
            "unreliable. Pass some training rows as background=.",
        )
    return reference, texts


def _with_columns(rows: pd.DataFrame, names: list[Any]) -> pd.DataFrame:
    if isinstance(names[0], str) and isinstance(rows.columns[0], str):
        if absent := [name for name in names if name not in rows.columns]:
            raise ValueError(f"The background lacks these columns of X: {absent[:10]}.")
        return rows[names]
    if rows.shape[1] != len(names):
        raise ValueError(
            f"The background has {rows.shape[1]} columns, but X has {len(names)}."
        )
    return rows.set_axis(names, axis=1)


def _column_kinds(
    first_step: Any, steps: dict[Any, Any], table: pd.DataFrame
) -> dict[Any, str]:
    """Ask the estimator where it can tell, since a few rows of `X` say little."""
    names = table.columns.tolist()
    if known := getattr(first_step, "column_kinds_", None):
        if not known.keys() & set(names):
            known = dict(zip(names, known.values(), strict=False))
        return {name: known.get(name, "ignored") for name in names}
    inferred = infer_kinds(table, {})
    kinds = {}
    for name in names:
        step = steps[name][0]
        if is_dropped(step):
            kinds[name] = "ignored"
        elif reads_texts(step) or (
            not hasattr(step, "categories_")
            and table[name].dtype.kind == "O"
            and _looks_like_text(table[name], inferred[name])
        ):
            kinds[name] = "text"
        else:
            kinds[name] = "category"
    return kinds


def _looks_like_text(column: pd.Series, inferred: str) -> bool:
    if inferred == "ignored":  # as every column of a single row is
        cell = column.iloc[0]
        is_value = is_date(cell) or not np.isnan(as_number(cell))
        return not is_value and len(read_texts(column[:1])[0].split()) >= 3
    return inferred == "text"


def _learnt_values(step: Any, position: int) -> Any:
    """Return what a scaler, an imputer or a category encoder knows of a column."""
    for attribute in ("mean_", "center_", "statistics_"):
        if (values := getattr(step, attribute, None)) is not None:
            return values[position]
    if hasattr(step, "data_range_"):
        return step.data_min_[position] + step.data_range_[position] / 2
    if hasattr(step, "categories_"):
        known = pd.Series(step.categories_[position]).dropna().to_numpy()
        shares = (np.arange(N_REFERENCE_ROWS) + 0.5) / N_REFERENCE_ROWS
        return known[(shares * len(known)).astype(int)] if len(known) else None
    return None


def _with_dtype(column: pd.Series, dtype: Any) -> pd.Series:
    """Give a column of cells its pandas dtype back, where that changes no value."""
    if isinstance(dtype, pd.CategoricalDtype):
        return column.astype("category")
    with suppress(TypeError, ValueError):
        if isinstance(dtype, pd.StringDtype):
            return column.astype(dtype)
        if dtype.kind == "M" and not isinstance(dtype, pd.ArrowDtype):
            dates = pd.to_datetime(column, format="mixed", utc=True)
            return dates.dt.tz_convert(getattr(dtype, "tz", None))
        if dtype.kind in "biu" and (converted := column.astype(dtype)).eq(column).all():
            return converted
    return column


def _like_frame(cells: np.ndarray, X: Any) -> Any:
    """Return `cells` in the library of `X`, which is not pandas."""
    original, columns = nw.from_native(X, eager_only=True), {}
    for own, (name, dtype) in zip(cells.T, original.schema.items(), strict=True):
        known = iter(_of_one_type(own[~pd.isna(own)].tolist(), dtype))
        # These libraries tell NaN from null.
        gap = np.nan if dtype.is_float() and not original[name].null_count() else None
        columns[name] = [gap if is_gap else next(known) for is_gap in pd.isna(own)]
    frame = nw.from_dict(columns, backend=nw.get_native_namespace(original))
    for name, dtype in original.schema.items():
        would_round = dtype.is_integer() and frame[name].dtype.is_float()
        if not (would_round or dtype.is_nested()):
            # Each library has its own errors for a value that a dtype cannot hold.
            with suppress(Exception):
                frame = frame.with_columns(frame[name].cast(dtype))
    return frame.to_native()


def _of_one_type(cells: list[Any], dtype: Any) -> list[Any]:
    """Reference values are floats and strings, whatever the column holds."""
    if dtype == nw.Boolean:
        return [bool(cell) for cell in cells]
    if dtype == nw.Decimal:
        return [Decimal(str(cell)) for cell in cells]
    if dtype.is_numeric():
        are_whole = dtype.is_integer() and all(cell % 1 == 0 for cell in cells)
        return [int(cell) if are_whole else float(cell) for cell in cells]
    if dtype == nw.Duration:
        spans = (pd.Timedelta(c, "s" if isinstance(c, Real) else None) for c in cells)
        return [span.to_pytimedelta() for span in spans]
    if not dtype.is_temporal():
        return cells if len(set(map(type, cells))) < 2 else list(map(str, cells))
    times = pd.to_datetime([str(cell) for cell in cells], format="mixed", utc=True)
    if dtype == nw.Datetime:
        return list(times.tz_convert(dtype.time_zone).to_pydatetime())
    return list(times.date if dtype == nw.Date else times.time)
