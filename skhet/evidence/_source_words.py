"""A source that shares words with the target: its class profiles on those pivots."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from skhet.data._column_names import pooling_matrix
from skhet.data._targets import Targets
from skhet.evidence._source_base import LinkEvidence, SourceModel
from skhet.evidence._source_tests import self_test
from skhet.preparation._columns import centred_map
from skhet.preparation._data import PreparedData
from skhet.preparation._pivots import find_pivots


class SharedWordsEvidence(LinkEvidence):
    """Each word votes by itself, as the target may have few of the others."""

    is_trained = False

    @staticmethod
    def fit_model(
        data: PreparedData, index: int, targets: Targets
    ) -> SourceModel | None:
        source = data.sources[index]
        positions, theirs = find_pivots(data.target, source, are_words=True)
        if not positions.size:
            return None
        (labelled, codes), n_classes = targets.examples(), len(targets.classes)
        columns = sparse.csr_matrix(source.columns(labelled).joined())
        shared = columns @ pooling_matrix(theirs, columns.shape[1])
        centre = np.asarray(shared.mean(axis=0)).ravel()

        def predict(train: np.ndarray, test: np.ndarray) -> np.ndarray:
            profiles = class_profiles(shared[train], codes[train], n_classes)
            return shared[test] @ profiles - centre @ profiles

        profiles = class_profiles(shared, codes, n_classes)
        # How often a word occurs differs too much between corpora to tell class sizes.
        scores = centred_map(data.sample_columns, positions, profiles)
        return SourceModel(scores, self_test(codes, n_classes, predict), len(codes))


def class_profiles(
    counts: sparse.csr_matrix, codes: np.ndarray, n_classes: int
) -> np.ndarray:
    """Return what sets each class apart, of shape (n_columns, n_classes)."""
    membership = sparse.csr_matrix(
        (1 / np.bincount(codes)[codes], (np.arange(len(codes)), codes)),
        shape=(len(codes), n_classes),
    )
    means = (membership.T @ counts).T.toarray()
    # The root evens out the noise of frequent and rare words.
    means = np.sign(means) * np.sqrt(abs(means))
    return normalize(means - means.mean(axis=1, keepdims=True), axis=0)
