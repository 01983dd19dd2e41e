"""Reading the augmenter's rows and the auxiliary ones into the same columns."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from skhet.columns._kinds import typical_rows
from skhet.data._domain import Domain
from skhet.data._names import match_columns, pooling_matrix
from skhet.data._rows import Matrix, Rows
from skhet.data._table import Form, Table
from skhet.features._contrastive import c_ordered
from skhet.features._ranges import RangedReader
from skhet.reading._featurizer import Featurizer, is_matrix
from skhet.reading._readers import Reader, typical_rows_as_written
from skhet.reading._steps import Transformer, reads_labels

_AUXILIARY = "The auxiliary data"


@dataclass(frozen=True, eq=False)
class SharedColumns:
    """The target's rows and the auxiliary ones, ready for the RBM."""

    raw: Matrix  # X, as the first block of the output
    raw_reader: RangedReader
    visible: Matrix  # X, as the RBM reads it
    visible_reader: RangedReader | None  # None if the RBM reads `raw`
    auxiliary: Matrix  # in the columns of `visible`


def share_columns(
    table: Table, domains: list[Domain], vectorizer: Transformer
) -> SharedColumns:
    """Fit the readers of X and of the RBM. With no `domains`, the RBM trains on X."""
    if reads_labels(vectorizer):
        raise ValueError(
            "The vectorizer of RBMFeatureAugmenter has steps that read labels, but it "
            "is fitted without any. Put those steps after the augmenter in a Pipeline."
        )
    featurizer = Featurizer(vectorizer=vectorizer)
    table = featurizer.as_read(table)
    if domains and not (vectorizer is None and _are_matrices(table, domains)):
        return _read_together(featurizer, table, domains)
    reader, raw = RangedReader.fit(*featurizer.fit_reader(table))
    auxiliary = _matched_matrices(domains, table) if domains else raw
    return SharedColumns(raw, reader, raw, None, auxiliary)


def _are_matrices(table: Table, domains: list[Domain]) -> bool:
    """Tell whether no cell of X or of the domains needs to be read by its kind."""
    if table.form is Form.SPARSE:
        return True
    unread = [domain.table for domain in domains if domain.vectorizer is None]
    return all(map(is_matrix, [table, *unread]))


def _matched_matrices(domains: list[Domain], table: Table) -> Matrix:
    """Return the domains' numbers in the columns of X."""
    matrices = []
    names = table.feature_names
    for domain in domains:
        if domain.vectorizer is not None:
            matrices.append(_vectorized_by_name(domain, table.feature_names))
            continue
        matrix = _named_table(domain).matrix()
        if names is None:  # the first domain with names sets the order for the others
            names = domain.feature_names
        matrices.append(matrix[:, _column_order(domain, names, table.n_columns)])
    return _stacked(matrices)


def _read_together(
    featurizer: Featurizer, table: Table, domains: list[Domain]
) -> SharedColumns:
    """Fit one reader on all the rows, and the RBM's on the auxiliary ones alone."""
    *parts, rows = _stackable_rows(domains, table, featurizer)
    all_rows = _stacked([*parts, rows])
    n_auxiliary = all_rows.shape[0] - len(table)
    raw_reader, matrix = _fit_on_all_rows(featurizer, all_rows, n_auxiliary)
    raw_reader = replace(raw_reader, reader=_typical_of(table, raw_reader.reader))
    raw = matrix[n_auxiliary:]
    visible_reader: RangedReader | None
    try:
        # Columns that do not depend on X let one cached RBM serve every fold.
        alone = Table.of(_stacked(parts), _AUXILIARY)
        visible_reader, auxiliary = _fit_ranged(featurizer, alone)
        visible = visible_reader.transform(rows)
    except ValueError:
        # X has a category that the auxiliary rows lack, or they are too few alone.
        visible_reader = None
        auxiliary = matrix[:n_auxiliary]
        visible = raw
    if any(domain.vectorizer is not None for domain in domains):
        auxiliary = _read_one_by_one(domains, parts, visible_reader or raw_reader)
    if visible_reader is not None:
        # Only the raw reader's typical rows are used, and these might reveal a row.
        reader = replace(visible_reader.reader, typical_rows=None)
        visible_reader = replace(visible_reader, reader=reader)
    return SharedColumns(raw, raw_reader, visible, visible_reader, auxiliary)


def _fit_ranged(featurizer: Featurizer, table: Table) -> tuple[RangedReader, Matrix]:
    return RangedReader.fit(*featurizer.fit_reader(table, by_kinds=True))


def _fit_on_all_rows(
    featurizer: Featurizer, rows: Rows, n_auxiliary: int
) -> tuple[RangedReader, Matrix]:
    """Fit on the auxiliary rows and then X, and return the matrix of them all."""
    table = Table.of(rows)
    if featurizer.vectorizer is not None or table.form is Form.SPARSE:
        return _fit_ranged(featurizer, table)
    # The words of a row that is both auxiliary and in X would seem to recur, and so
    # would be saved with the model.
    is_copy = _are_rows_of_target(rows, n_auxiliary)
    reader, _ = _fit_ranged(featurizer, table.take(np.flatnonzero(~is_copy)))
    return reader, reader.transform(table)


def _are_rows_of_target(rows: Rows, n_auxiliary: int) -> np.ndarray:
    """Mark each of the first `n_auxiliary` rows that is also among the others."""
    cells = pd.DataFrame(rows, dtype=object)
    spelled = cells.map(ascii).where(cells.notna(), "")
    keys = pd.util.hash_pandas_object(spelled, index=False)
    is_copy = keys.isin(keys.iloc[n_auxiliary:]).to_numpy(copy=True)
    is_copy[n_auxiliary:] = False
    return is_copy


def _typical_of(table: Table, reader: Reader) -> Reader:
    """Return the reader with the typical rows of X, and not of the auxiliary rows."""
    if reader.typical_rows is None or table.form is Form.SPARSE:
        return reader
    if reader.column_kinds:
        typical = typical_rows(table.cells, reader.column_kinds)
    else:
        typical = typical_rows_as_written(table.cells)
    return replace(reader, typical_rows=typical)


def _read_one_by_one(
    domains: list[Domain], parts: list[Rows], reader: RangedReader
) -> Matrix:
    """Return the domains in the reader's columns, through any vectorizer of theirs."""
    matrices = []
    for domain, rows in zip(domains, parts, strict=True):
        if domain.vectorizer is None:
            matrices.append(reader.transform(Table.of(rows, _AUXILIARY)))
        else:
            matrices.append(_vectorized_by_name(domain, reader.get_feature_names_out()))
    return _stacked(matrices)


def _stackable_rows(
    domains: list[Domain], table: Table, featurizer: Featurizer
) -> list[Rows]:
    """Return the rows of each domain and then of X, in one container and order."""
    for domain in domains:
        _check_same_shape(domain, table)
    takes_records = table.form is Form.RECORDS and featurizer.vectorizer is not None
    if takes_records or not table.has_columns:
        return [*(domain.X for domain in domains), table.given]
    parts = []
    names = table.feature_names
    for domain in domains:
        if names is None:  # the first domain with names sets the order for the others
            names = domain.feature_names
        order = _column_order(domain, names, table.n_columns)
        if table.feature_names is None:
            parts.append(domain.X[:, order])
        elif domain.feature_names is None or sparse.issparse(domain.X):
            values = c_ordered(domain.X)[:, order]
            parts.append(pd.DataFrame(values, columns=names).infer_objects())
        else:
            parts.append(domain.table.unflattened().cells.iloc[:, order])
    if table.feature_names is None:
        return [*parts, Domain(table.given).X]
    return [*parts, table.cells]


def _check_same_shape(domain: Domain, table: Table) -> None:
    holds = {True: "a table", False: "texts"}
    if domain.table.has_columns != table.has_columns:
        raise ValueError(
            f"X holds {holds[table.has_columns]}, but {_auxiliary_name(domain)} holds "
            f"{holds[not table.has_columns]}. One vectorizer reads both, so give them "
            "the same form."
        )


def _column_order(
    domain: Domain, names: np.ndarray | None, n_columns: int
) -> np.ndarray | slice:
    """Return the index that puts the columns of `domain` in the order of `names`."""
    table = domain.table.unflattened()
    if table.n_columns != n_columns:
        raise ValueError(
            f"X has {n_columns} columns, but {_auxiliary_name(domain)} has "
            f"{table.n_columns}. The RBM reads both, so they need the same columns. "
            "For texts, pass the texts themselves, so that one vectorizer gives them "
            "one vocabulary."
        )
    given = domain.feature_names
    if names is None or given is None or np.array_equal(given, names):
        return slice(None)
    positions = {name: position for position, name in enumerate(given)}
    if set(names) != set(given) or len(positions) < n_columns:
        raise ValueError(
            f"Columns are matched by name, but {_auxiliary_name(domain)} lacks "
            f"{sorted(set(names) - set(given))[:5]} and has "
            f"{sorted(set(given) - set(names))[:5]} instead. Give both the same names, "
            "each once."
        )
    return np.array([positions[name] for name in names])


def _vectorized_by_name(domain: Domain, names: np.ndarray | None) -> Matrix:
    """Apply the domain's own vectorizer, and keep the columns called `names`."""
    featurizer = Featurizer(vectorizer=domain.vectorizer)
    reader, matrix = featurizer.fit_reader(_named_table(domain))
    groups = match_columns(reader.feature_names, names)
    if not any(groups):
        raise ValueError(
            f"The vectorizer of {_auxiliary_name(domain)} gives no column with the "
            "name of one of X's, so they cannot be matched. Pass the vectorizer to "
            "RBMFeatureAugmenter instead, which fits it on both."
        )
    return matrix @ pooling_matrix(groups, matrix.shape[1])


def _stacked(parts: list[Rows]) -> Rows:
    if any(map(sparse.issparse, parts)):
        return sparse.vstack([sparse.csr_matrix(part) for part in parts], format="csr")
    if isinstance(parts[0], pd.DataFrame):
        return pd.concat(parts, ignore_index=True)
    return np.concatenate(parts)


def _named_table(domain: Domain) -> Table:
    """Return the domain's rows, under the name by which messages call them."""
    return replace(domain.table, name=_auxiliary_name(domain))


def _auxiliary_name(domain: Domain) -> str:
    if domain.name is None:
        return "the auxiliary Domain"
    return f"the auxiliary Domain {domain.name!r}"
