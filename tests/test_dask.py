from functools import partial

import joblib
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV

from skhet.model_selection import LabeledKFold, transfer_gain


def test_dask_gives_the_serial_results(text_classifier, corpus):
    search = GridSearchCV(
        text_classifier.set_params(tol=0.3),
        {"n_components": [2, 320], "margin": [0.1, 0.5]},
        cv=LabeledKFold(2, random_state=0),
        scoring="neg_log_loss",
        error_score="raise",
    )
    serial = search.fit(corpus.X, corpus.few).cv_results_["mean_test_score"]
    words = TfidfVectorizer(tokenizer=lambda text: text.split(), token_pattern=None)
    model = clone(text_classifier).set_params(vectorizer=words, source=None)
    gain = partial(transfer_gain, model, corpus.X, corpus.few, cv=search.cv)
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        search.set_params(n_jobs=2).fit(corpus.X, corpus.few)
        gains = gain(n_jobs=2)
        n_run = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(n_run.values()) > 0
    assert_allclose(search.cv_results_["mean_test_score"], serial, rtol=1e-4)
    assert_allclose(gains["mean_score"], gain()["mean_score"])
