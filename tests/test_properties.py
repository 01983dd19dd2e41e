"""What holds for any input."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skhet import Domain, HeteroEmbeddingClassifier

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@st.composite
def problems(draw):
    n_rows, n_columns = draw(st.integers(2, 15)), draw(st.integers(1, 8))
    values = st.sampled_from([0, 0, 0, 0, 1, 2, -3, 0.25, 1000])
    X = draw(arrays(float, (n_rows, n_columns), elements=values, fill=st.nothing()))
    labels = st.sampled_from(["a", "b", "c", None])
    rest = draw(st.lists(labels, min_size=n_rows - 2, max_size=n_rows - 2))
    return X, np.array(["a", "b", *rest], dtype=object)


def fit(X, y, **parameters):
    model = HeteroEmbeddingClassifier(lsa_components=3, random_state=0, **parameters)
    return model.fit(X, y)


@quick
@given(problems())
def test_sparse_equals_dense(problem):
    X, y = problem
    stored = sparse.csr_array(X)
    assert_array_equal(fit(stored, y).predict_proba(stored), fit(X, y).predict_proba(X))


@pytest.mark.parametrize(
    ("parameters", "tolerance"),
    # The classes' order changes the rounding, which training then magnifies.
    [({"learning_rate": 1e-7, "max_iter": 1, "tol": None}, 1e-4), ({}, 0.05)],
)
@settings(quick, phases=[Phase.generate])
@given(problems(), st.permutations(["x", "y", "z"]))
def test_renaming_classes_changes_only_names(parameters, tolerance, problem, names):
    X, y = problem
    rename = dict(zip("abc", names, strict=True))
    model, renamed = (
        fit(X, own, **parameters) for own in (y, [rename.get(label) for label in y])
    )
    order = np.searchsorted(renamed.classes_, [rename[c] for c in model.classes_])
    assert_allclose(
        renamed.predict_proba(X)[:, order], model.predict_proba(X), atol=tolerance
    )


@quick
@given(problems(), st.sampled_from(["nearest", "softmax"]))
def test_probabilities_sum_to_one(problem, head):
    proba = fit(*problem, head=head).predict_proba(problem[0])
    assert proba.min() >= 0
    assert_allclose(proba.sum(axis=1), 1)


@quick
@given(problems(), st.sampled_from([np.array, sparse.csr_matrix]))
def test_inputs_are_never_modified(problem, container):
    X, y = problem
    rows, labels = container(X.astype(np.float32)), y.copy()
    model = fit(rows, labels, source=Domain(rows, labels))
    model.predict(rows)
    model.predict_source(rows)
    assert_array_equal(sparse.csr_matrix(rows).toarray(), X)
    assert_array_equal(labels, y)
