"""With real models, which are downloaded on first use. None of this needs torch."""

import pickle
import sys
from pathlib import Path

import joblib
import pytest
from numpy.testing import assert_allclose

from skhet import HeteroEmbeddingClassifier
from skhet.pretrained._auto import ENGLISH, MULTILINGUAL, choose_encoders

pytestmark = pytest.mark.usefixtures("downloads")


@pytest.fixture(autouse=True)
def without_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_models_that_were_fitted_in_torch_predict_as_before():
    cases = joblib.load(Path(__file__).parents[1] / "saved" / "named_encoders3.joblib")
    for classifier, texts, probabilities in cases:
        assert_allclose(classifier.predict_proba(texts), probabilities, atol=1e-4)


def test_auto_knows_synonyms_and_saves_no_weights():
    texts = [
        f"{start} {end}"
        for start in ["my plastic is in the post", "I want my money back"]
        for end in ["now", "today", "please", "again"]
    ]
    truth = ["card_delivery"] * 4 + ["refund"] * 4
    classifier = HeteroEmbeddingClassifier(classes=set(truth), encoder="auto")
    saved = pickle.dumps(classifier.fit(texts))
    assert len(saved) < 2e7  # the encoders have 22e7
    assert all(encoder.revision.encode() in saved for encoder in ENGLISH)
    assert pickle.loads(saved).predict(texts).tolist() == truth


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("texts/product-titles", ENGLISH),
        ("texts/ade", ENGLISH),
        ("tweet-emotion", ENGLISH),
        ("texts/tweet-sentiment-de", MULTILINGUAL),
        ("masakhanews-fra", MULTILINGUAL),
        ("sib200-tha", MULTILINGUAL),
        ("sib200-zho", MULTILINGUAL),
    ],
)
def test_the_language_of_real_texts(real_data, name, expected):
    texts = list(real_data.load_texts(name, True).X[:100])
    assert choose_encoders([texts]) == list(expected)
