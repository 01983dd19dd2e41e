"""The main job: from English newsgroups to French news."""

import pytest
from sklearn.model_selection import GridSearchCV

from benchmarks.common import protocol
from skhet.model_selection import LabeledKFold, mask_labels

pytest.importorskip("gensim")


def test_english_to_french(real_data):
    french = real_data.load_texts("masakhanews-fra")
    classifier = protocol.text_classifier("masakhanews-fra", "20news", False)
    classifier.set_params(random_state=0)
    assert classifier.fit(french.X).score(french.X_test, french.y_test) > 0.75

    search = GridSearchCV(
        classifier,
        {"n_components": [40, 320], "margin": [0.1, 0.5]},
        cv=LabeledKFold(3, random_state=0),
        n_jobs=2,
        error_score="raise",
    ).fit(french.X, mask_labels(french.y, 2, random_state=0))
    features = protocol.as_lsa(french, False)
    baseline = protocol.baseline_accuracy(features, 2, [0])[0] / 100
    assert search.score(french.X_test, french.y_test) > max(baseline + 0.1, 0.75)

    news = real_data.load_texts("20news")
    predicted = search.best_estimator_.predict_source(news.X_test)
    assert (predicted == news.y_test).mean() > 0.74
