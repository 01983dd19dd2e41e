"""Exact samplers of visible units whose output is sparse.

A sparse sample turns two of the three dense products of a contrastive divergence
step into sparse ones.
"""

import numpy as np
from scipy import sparse

_BLOCK_SIZE = 12
# exp() of this is finite in float32, even after a multiplication by 256.
_LARGEST_LOGIT = 80.0


def sample_words(
    logits: np.ndarray, lengths: np.ndarray, rng: np.random.Generator
) -> sparse.csr_array:
    """Draw ``lengths[i]`` words from the softmax of row i. Overwrites `logits`.

    Parameters
    ----------
    logits : ndarray of shape (n_samples, n_words)
    lengths : ndarray of shape (n_samples,)
        Whole numbers.

    Returns
    -------
    counts : sparse array of shape (n_samples, n_words)
        A word that was drawn twice is stored twice.
    """
    n_samples, n_words = logits.shape
    logits -= logits.max(axis=1, keepdims=True)
    mass = np.exp(logits, out=logits)

    # A running sum over all words is slow, so first draw a block, then a word in it.
    # Block b holds the words b, b + n_blocks, ..., so that its sum vectorises.
    n_blocks = -(-n_words // _BLOCK_SIZE)
    block_mass = mass[:, :n_blocks].copy()
    for start in range(n_blocks, n_words, n_blocks):
        part = mass[:, start : start + n_blocks]
        block_mass[:, : part.shape[1]] += part
    running = np.cumsum(block_mass, dtype=np.float64)
    row_ends = running[n_blocks - 1 :: n_blocks]
    row_mass = np.diff(row_ends, prepend=0.0)

    n_draws = lengths.astype(np.intp)
    rows = np.repeat(np.arange(n_samples), n_draws)
    # Sorting keeps the rows in order, and makes the search several times faster.
    points = np.sort(row_ends[rows] - rng.random(len(rows)) * row_mass[rows])
    blocks = np.searchsorted(running, points)
    remainder = (running[blocks] - points).astype(mass.dtype)

    first_words = (blocks - rows * n_blocks).clip(0, n_blocks - 1)
    positions = first_words + rows * n_words
    steps = np.zeros(len(rows), dtype=np.intp)
    for start in range(0, n_words - n_blocks, n_blocks):
        remainder -= mass.take(positions + start, mode="clip")
        steps += remainder >= 0
    # Rounding must not carry a draw past the last word of its block.
    words = first_words + n_blocks * np.minimum(
        steps, (n_words - 1 - first_words) // n_blocks
    )
    return _ones_at(words, np.append(0, np.cumsum(n_draws)), mass)


def sample_rare_bits(logits: np.ndarray, rng: np.random.Generator) -> sparse.csr_array:
    """Draw each unit with probability ``sigmoid(logit)``. Overwrites `logits`.

    One random byte a unit rules out most of them; only the few that remain get a
    sigmoid and the rest of their uniform number.
    """
    n_samples, n_units = logits.shape
    logits += np.log(256, dtype=logits.dtype)
    if logits.max() > _LARGEST_LOGIT:
        np.minimum(logits, _LARGEST_LOGIT, out=logits)
    scaled_odds = np.exp(logits, out=logits).ravel()
    random_words = rng.bit_generator.random_raw(-(-logits.size // 8))
    first_byte = random_words.view(np.uint8)[: logits.size]
    # The odds are never below the probability, so no true draw is lost here.
    candidates = np.flatnonzero(first_byte < scaled_odds)
    uniform = (first_byte[candidates] + rng.random(len(candidates))) / 256
    odds = scaled_odds[candidates]
    drawn = candidates[uniform < odds / (256 + odds)]
    row_starts = np.searchsorted(drawn, np.arange(n_samples + 1) * n_units)
    return _ones_at(drawn % n_units, row_starts, logits)


def sample_bits(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw each unit with its probability, as a dense array of the same type."""
    uniform = rng.random(probabilities.shape, dtype=np.float32)
    return (uniform < probabilities).astype(probabilities.dtype)


def _ones_at(
    columns: np.ndarray, row_starts: np.ndarray, like: np.ndarray
) -> sparse.csr_array:
    ones = np.ones(len(columns), dtype=like.dtype)
    return sparse.csr_array((ones, columns, row_starts), shape=like.shape)
