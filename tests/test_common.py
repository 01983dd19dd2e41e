"""The contract that every estimator keeps."""

import subprocess
import sys

import pytest
import sklearn
from sklearn.utils.estimator_checks import parametrize_with_checks

from skhet import (
    Featurizer,
    HeteroEmbeddingClassifier,
    KernelAlignmentSelector,
    ProactiveLearner,
    RBMFeatureAugmenter,
    StackedRBM,
)

ESTIMATORS = [
    HeteroEmbeddingClassifier(),
    HeteroEmbeddingClassifier(head="softmax", n_components=None),
    ProactiveLearner(),
    Featurizer(),
    KernelAlignmentSelector(),
    StackedRBM(hidden_layer_sizes=(8,), max_iter=3),
    RBMFeatureAugmenter(hidden_layer_sizes=(8,), max_iter=3),
]
# Routing concerns how arguments are passed on, so one short training of each will do.
ROUTED = [
    HeteroEmbeddingClassifier(tol=0.3),
    ProactiveLearner(HeteroEmbeddingClassifier(tol=0.3)),
    *ESTIMATORS[3:],
]


def excused_checks(estimator):
    if not isinstance(estimator, HeteroEmbeddingClassifier):
        return {}
    reason = "minibatches differ, as in SGDClassifier; tested on the loss instead"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason
        for kind in ("dense", "sparse")
    }


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=excused_checks)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(ROUTED, expected_failed_checks=excused_checks)
def test_routing_keeps_the_contract(estimator, check):
    with sklearn.config_context(enable_metadata_routing=True):
        check(estimator)


def test_import_is_light_and_changes_nothing():
    program = """
import sys, sklearn
before = sklearn.get_config()
import skhet, skhet.active, skhet.model_selection, skhet.plotting
assert sklearn.get_config() == before
assert not {"gensim", "torch", "matplotlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
