"""Fitting a FeatureMap: each block is scaled alone, so that none drowns another."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.utils.extmath import randomized_svd, row_norms

from skhet.data._rows import (
    Matrix,
    as_matrix,
    fit_vectorizer,
    output_names,
    reads_texts,
)
from skhet.preparation._blocks import (
    CATEGORIES,
    DATE,
    EMBEDDING,
    NUMBERS,
    WORDS,
    Block,
    find_blocks,
)
from skhet.preparation._features import FeatureMap, encode_columns
from skhet.preparation._matrix import canonical_csr, side_by_side
from skhet.preparation._steps import first_steps, is_dropped
from skhet.preparation._table import as_table, infer_kinds, is_table
from skhet.preparation._vectorizer import DefaultVectorizer

# Statistics of the rows, and the neighbour graph, are taken on at most this many.
MAX_SAMPLE_ROWS = 20_000
DEFAULT_LSA_COMPONENTS = 200
# Before any label is seen, a text's words count as much as this many numeric columns,
_WORDS_WORTH = 200
# and its embedding as much as this many.
_EMBEDDING_WORTH = 500
# So few columns seldom share their units, unlike pixels, spectra or embeddings.
_FEW_COLUMNS = 40


def fit_feature_map(
    rows: Any,
    vectorizer: Any,
    *,
    lsa_components: int | None,
    scale: str | bool,
    is_embedding: bool,
    name: str,
) -> tuple[FeatureMap, Matrix, np.ndarray | None]:
    """Fit all the steps but the encoder.

    Returns
    -------
    feature_map : FeatureMap
    matrix : the rows after the vectorizer, before scaling
    names : the vectorizer's column names, or None
    """
    if vectorizer is None:
        matrix, names = as_matrix(rows, name), None
    else:
        vectorizer, matrix = fit_vectorizer(vectorizer, rows, name)
        names = output_names(vectorizer)
    n_components, n_columns = lsa_components or DEFAULT_LSA_COMPONENTS, matrix.shape[1]
    sample = matrix[sample_rows(matrix.shape[0])]
    if is_embedding:
        blocks = [Block(EMBEDDING, EMBEDDING, np.arange(n_columns))]
    else:
        blocks = find_blocks(vectorizer, sample, n_components)

    offset, scales = np.zeros(n_columns), np.ones(n_columns)
    for index, block in enumerate(blocks):
        columns = block.positions
        is_wide_category = block.kind == CATEGORIES and len(columns) > n_components
        if block.kind == WORDS or is_wide_category:
            basis = lsa_basis(matrix[:, columns], n_components)
            block = replace(block, lsa_basis=basis)
        if block.kind in (NUMBERS, DATE) or (block.kind == EMBEDDING and scale is True):
            table = sample[:, columns]
            table = table.toarray() if sparse.issparse(table) else table
            table = np.ascontiguousarray(table, dtype=float)
            is_mixed = has_mixed_units(table) if scale == "auto" else scale
            if is_mixed or block.kind == DATE:
                scaler = StandardScaler().fit(table)
                offset[columns], scales[columns] = scaler.mean_, scaler.scale_
            block = replace(
                block, weight=_numbers_weight(block, table / scales[columns])
            )
        elif block.has_unit_rows:
            block = replace(block, weight=np.sqrt(_WORDS_WORTH))
        blocks[index] = block
    if len(blocks) == 1:
        # Alone, it keeps its units, and W_T multiplies what the user gave.
        blocks = [replace(blocks[0], weight=1.0)]
    feature_map = FeatureMap(vectorizer, blocks, offset, scales, lsa_components is None)
    return feature_map, matrix, names


def _numbers_weight(block: Block, table: np.ndarray) -> float:
    """Give the mean column a variance of 1, as a category has at most."""
    variances = table.var(axis=0)[np.ptp(table, axis=0) > 0]
    if not variances.any():
        return 0.0
    return float((variances.sum() if block.kind == DATE else variances.mean()) ** -0.5)


def with_encoder(
    feature_map: FeatureMap,
    matrix: Matrix,
    rows: Any,
    encoder: Any,
    memory: Any,
    verbose: int,
) -> tuple[FeatureMap, Matrix]:
    """Append a block of the encoder's vectors for each text in the rows."""
    texts = _text_columns(rows, feature_map.vectorizer)
    if encoder is None or not texts:
        return feature_map, matrix
    positions = tuple(texts.values())
    vectors = encode_columns(encoder, rows, positions, memory, verbose)
    blocks, n_columns = list(feature_map.blocks), matrix.shape[1]
    # Whatever holds the words is the largest block, and sets the scale.
    features = feature_map.dense_features(
        feature_map.columns(matrix[sample_rows(matrix.shape[0])[:2000]])
    )
    words = np.bincount(feature_map.block_of_feature, features.var(axis=0)).max() or 1.0
    for name, block in zip(texts, vectors, strict=True):
        weight = float(np.sqrt(words * _EMBEDDING_WORTH / _WORDS_WORTH))
        columns = n_columns + np.arange(block.shape[1])
        blocks.append(Block(f"{name}:{EMBEDDING}", EMBEDDING, columns, None, weight))
        n_columns += block.shape[1]
    added = n_columns - matrix.shape[1]
    extended = replace(
        feature_map,
        blocks=blocks,
        offset=np.append(feature_map.offset, np.zeros(added)),
        scale=np.append(feature_map.scale, np.ones(added)),
        encoder=encoder,
        encoded_columns=positions,
    )
    return extended, side_by_side([matrix, *vectors])


def _text_columns(rows: Any, vectorizer: Any) -> dict[Any, int]:
    """Return the position of each column of texts, by its name."""
    if vectorizer is None or sparse.issparse(rows):
        return {}
    if not is_table(rows):
        return {"text": 0}
    if isinstance(vectorizer, DefaultVectorizer):
        kinds = vectorizer.column_kinds_
    else:
        table = as_table(rows)
        # What the vectorizer leaves out, the encoder must not bring back in.
        given = {
            name: "text" if reads_texts(step) else "ignored"
            for name, (step, _) in first_steps(vectorizer, list(table)).items()
            if reads_texts(step) or is_dropped(step) or hasattr(step, "categories_")
        }
        kinds = infer_kinds(table, given)
    return {name: i for i, name in enumerate(kinds) if kinds[name] == "text"}


def sample_rows(n_rows: int) -> np.ndarray:
    """Return the positions of all rows, or of a fixed random sample of too many."""
    if n_rows <= MAX_SAMPLE_ROWS:
        return np.arange(n_rows)
    return np.sort(np.random.RandomState(0).permutation(n_rows)[:MAX_SAMPLE_ROWS])


def lsa_basis(columns: Matrix, n_components: int) -> np.ndarray:
    """Return the leading right singular vectors of the rows at unit length."""
    columns = canonical_csr(columns)
    if columns.nnz == 0:
        return np.zeros((columns.shape[1], 1), dtype=np.float32)
    columns = normalize(columns[np.diff(columns.indptr) > 0], copy=False)
    # A fixed seed lets `memory` serve estimators with any random_state.
    _, strengths, basis = randomized_svd(
        columns, min(n_components, *columns.shape), n_iter=5, random_state=0
    )
    return np.ascontiguousarray(basis[strengths >= 1e-4 * strengths[0]].T)


def has_mixed_units(table: np.ndarray) -> bool:
    """Tell whether the widest column would drown many of the others."""
    ranges = np.ptp(table, axis=0)
    ranges = ranges[ranges > 0]
    if ranges.size == 0:
        return False
    # A low quantile, not the minimum: border pixels and dead units are not units.
    narrow = np.quantile(ranges, 0.2, method="lower")
    allowed = 5 if ranges.size > _FEW_COLUMNS else 1
    # LSA of tf-idf is uneven by nature, but fills the unit ball and stays inside it.
    if 0.1 < row_norms(table).max() <= 1.001:
        allowed = 30
    return bool(ranges.max() > allowed * narrow)
