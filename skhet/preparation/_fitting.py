"""Fitting a Featurizer: each block is scaled alone, so that none drowns another."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from skhet import _constants
from skhet._constants import EMBEDDING_WORTH, ONE_HOT_WEIGHT, WORDS_WORTH
from skhet.data._encoders import FittedEncoder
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
    WORDS,
    Block,
    find_blocks,
)
from skhet.preparation._cells import read_texts
from skhet.preparation._features import as_dense, canonical_csr
from skhet.preparation._featurizer import Featurizer
from skhet.preparation._scaling import Scaler, mixed_units
from skhet.preparation._steps import first_steps, is_dropped
from skhet.preparation._table import as_table, infer_kinds, is_table
from skhet.preparation._text import fit_word_pairs
from skhet.preparation._vectorizer import DefaultVectorizer

_DEFAULT_LSA_COMPONENTS = 200


def fit_featurizer(
    rows: Any,
    vectorizer: Any,
    *,
    lsa_components: int | None,
    scale: str | bool,
    is_embedding: bool,
    name: str,
) -> tuple[Featurizer, Matrix, np.ndarray | None]:
    """Fit the vectorizer, and the scale and LSA of each of its blocks.

    Returns
    -------
    featurizer : Featurizer
    matrix : the rows after the vectorizer, before scaling
    names : the vectorizer's column names, or None
    """
    if vectorizer is None:
        matrix, names = as_matrix(rows, name), None
    else:
        vectorizer, matrix = fit_vectorizer(vectorizer, rows, name)
        names = output_names(vectorizer)
    n_components = lsa_components or _DEFAULT_LSA_COMPONENTS
    sample = matrix[sample_rows(matrix.shape[0])]
    if is_embedding:
        blocks = [Block(EMBEDDING, EMBEDDING, np.arange(matrix.shape[1]))]
    else:
        blocks = find_blocks(vectorizer, sample, n_components)
    blocks = [
        _fit_block(block, sample[:, block.positions], n_components, scale)
        for block in blocks
    ]
    if len(blocks) == 1:
        # Alone, it keeps its units, and W_T multiplies what the user gave.
        blocks = [replace(blocks[0], weight=1.0)]
    return Featurizer(vectorizer, blocks, lsa_components is None), matrix, names


def _fit_block(
    block: Block, sample: Matrix, n_components: int, scale: str | bool
) -> Block:
    if block.kind == WORDS:
        basis = lsa_basis(sample, n_components)
        return replace(block, lsa_basis=basis, weight=WORDS_WORTH**0.5)
    if block.kind == CATEGORIES:
        is_wide = sample.shape[1] > n_components
        reduced = lsa_basis(sample, n_components) if is_wide else None
        return replace(block, lsa_basis=reduced, weight=ONE_HOT_WEIGHT)
    table = as_dense(sample)
    if block.kind == EMBEDDING:
        scaler = Scaler.fit(table, 1.0) if scale is True else None
        return replace(block, scaler=scaler, weight=WORDS_WORTH**0.5)
    strength = mixed_units(table) if scale == "auto" else float(scale)
    if strength := 1.0 if block.kind == DATE else strength:
        scaler = Scaler.fit(table, strength)
        block, table = replace(block, scaler=scaler), scaler(table)
    # The mean numeric column, or a whole date, gets a variance of 1.
    variances = table.var(axis=0)[np.ptp(table, axis=0) > 0]
    if not variances.any():
        return replace(block, weight=0.0)
    variance = variances.sum() if block.kind == DATE else variances.mean()
    return replace(block, weight=float(variance**-0.5))


def with_text_blocks(
    featurizer: Featurizer,
    rows: Any,
    encoder: Any,
    *,
    word_pairs: bool,
    memory: Any,
    verbose: int,
) -> tuple[Featurizer, list[Matrix]]:
    """Add the encoder's vectors and the word pairs of each text, and return them."""
    texts = text_columns(rows, featurizer.vectorizer)
    encoded = {} if encoder is None else texts
    vocabularies = {}
    # With a vectorizer of their own, users have chosen which terms count.
    if word_pairs and isinstance(featurizer.vectorizer, DefaultVectorizer):
        for i in texts:
            sample = as_table(rows).iloc[sample_rows(len(rows)), i]
            if (vocabulary := fit_word_pairs(read_texts(sample))).positions:
                vocabularies[i] = vocabulary
    featurizer = replace(
        featurizer,
        encoder=FittedEncoder.of(encoder) if encoded else None,
        encoded_columns=tuple(encoded),
        word_pairs=vocabularies,
    )
    parts = featurizer.read_texts(rows, memory, verbose)
    blocks = list(featurizer.blocks)
    words = max(block.weight for block in blocks) or 1.0
    for i, part in zip([*encoded, *vocabularies], parts, strict=True):
        positions = sum(len(b.positions) for b in blocks) + np.arange(part.shape[1])
        if sparse.issparse(part):
            # Their LSA would follow the commonest pairs, and lose the topics.
            no_lsa = np.zeros((len(positions), 0), dtype=np.float32)
            blocks.append(Block(f"{texts[i]}:pairs", WORDS, positions, no_lsa, words))
        else:
            name, weight = (
                f"{texts[i]}:{EMBEDDING}",
                (EMBEDDING_WORTH / WORDS_WORTH) ** 0.5,
            )
            blocks.append(Block(name, EMBEDDING, positions, None, weight * words))
    return replace(featurizer, blocks=blocks), parts


def text_columns(rows: Any, vectorizer: Any) -> dict[int, Any]:
    """Return the name of each column of texts, by its position."""
    if vectorizer is None or sparse.issparse(rows):
        return {}
    if not is_table(rows):
        return {0: "text"}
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
    return {i: name for i, name in enumerate(kinds) if kinds[name] == "text"}


def sample_rows(n_rows: int, n_kept: int | None = None) -> np.ndarray:
    """Return the positions of all rows, or of a fixed random sample of too many."""
    n_kept = n_kept or _constants.MAX_SAMPLE_ROWS
    if n_rows <= n_kept:
        return np.arange(n_rows)
    return np.sort(np.random.RandomState(0).permutation(n_rows)[:n_kept])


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
