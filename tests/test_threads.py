import subprocess
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.preprocessing import FunctionTransformer
from threadpoolctl import threadpool_info, threadpool_limits

from skhet import HeteroEmbeddingClassifier, _threads


def blas_threads():
    pools = threadpool_info()
    return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}


def test_a_fit_holds_blas_at_one_thread_and_restores_it_after_an_error():
    seen = []

    def fail(X):
        seen.append(blas_threads())
        raise RuntimeError("no features")

    classifier = HeteroEmbeddingClassifier(vectorizer=FunctionTransformer(fail))
    with threadpool_limits(2):
        with pytest.raises(RuntimeError, match="no features"):
            classifier.fit(np.eye(4), list("aabb"))
        assert seen == [{1}]
        assert blas_threads() == {2}


def test_the_limit_lasts_until_the_last_of_overlapping_fits_ends():
    first, second = _threads.one_blas_thread(), _threads.one_blas_thread()
    with threadpool_limits(2):
        allowed = _threads.allowed_threads()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        assert _threads.allowed_threads() == allowed
        second.__exit__(None, None, None)
        assert blas_threads() == {2}


def test_the_limit_on_threads_is_kept():
    with threadpool_limits(1):
        threads = _threads.map_in_threads(lambda _: threading.get_ident(), range(9))
    assert set(threads) == {threading.get_ident()}


def test_a_shared_product_is_exact(monkeypatch):
    monkeypatch.setattr(_threads, "allowed_threads", lambda: 3)
    monkeypatch.setattr(_threads, "_LEAST_SHARED_PRODUCT", 0)
    matrix = sparse.random(50, 50, density=0.3, format="csr", random_state=0)
    values = np.random.RandomState(0).normal(size=(50, 7))
    for each in (matrix, matrix.T):
        assert_array_equal(_threads.sparse_product(each, values), each @ values)


def test_a_model_does_not_depend_on_the_threads(monkeypatch):
    random = np.random.RandomState(0)
    X = sparse.random(600, 300, density=0.1, format="csr", random_state=random)
    y = np.where(np.arange(600) < 30, random.choice(["a", "b", "c"], 600), None)
    monkeypatch.setattr(_threads, "_LEAST_SHARED_PRODUCT", 0)
    results = []
    for n_threads in (1, 3):
        monkeypatch.setattr(_threads, "allowed_threads", lambda n=n_threads: n)
        classifier = HeteroEmbeddingClassifier(lsa_components=20, random_state=0)
        results.append(classifier.fit(X, y).predict_proba(X))
    assert_array_equal(*results)


def test_a_thread_can_finish_its_work_after_the_main_thread():
    program = """
import threading
from skhet import _threads
_threads.allowed_threads = lambda: 2

def work():
    threading.main_thread().join()
    print(_threads.map_in_threads(abs, [-1, -2]))

threading.Thread(target=work).start()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True)
    assert done.stdout.strip() == b"[1, 2]"
