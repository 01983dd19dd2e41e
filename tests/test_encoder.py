"""With the real model, which is downloaded on first use."""

import copy
import pickle

import pytest
import skops.io
from numpy.testing import assert_allclose

from skhet import HeteroEmbeddingClassifier, ProactiveLearner
from skhet.data._encoders import FittedEncoder, encode, load_encoder, saved_encoder

pytest.importorskip("sentence_transformers")

NAME = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["Has my card arrived?", "Is the delivery late?", "A recipe for soup"]


def test_name_folder_and_object_agree(tmp_path):
    model = load_encoder(NAME)
    assert load_encoder(NAME) is model
    expected = model.encode(TEXTS)
    model.save(str(tmp_path))
    for encoder in [NAME, tmp_path, model]:
        assert_allclose(encode(encoder, TEXTS), expected, atol=1e-5)


def test_an_object_is_saved_by_name_until_it_is_tuned():
    model = copy.deepcopy(load_encoder(NAME))
    before = encode(model, TEXTS)
    assert saved_encoder(model) == NAME
    next(model.parameters()).data[5000, 3] += 1e-3
    assert saved_encoder(model) is model
    for weights in list(model.parameters())[-6:]:
        weights.data += 0.1
    assert saved_encoder(model) is model
    assert abs(encode(model, TEXTS) - before).max() > 0.01


def test_all_of_a_long_text_is_read():
    notice = "This message is confidential and meant for its addressee. " * 30
    texts = [notice + text * 20 for text in TEXTS[::2]] + ["half an emoji \ud83d"]
    similarities = encode(NAME, texts[:2]) @ encode(NAME, TEXTS[::2]).T
    assert (similarities.argmax(axis=0) == [0, 1]).all()
    assert similarities.diagonal().min() > 0.25
    assert encode(NAME, texts).all()
    # The models of older files predict as they did.
    cutting = FittedEncoder(NAME, splits_texts=False)
    assert_allclose(*encode(cutting, texts[:2]), atol=1e-5)


def test_a_prefix_is_added_once(tmp_path):
    folder, model = tmp_path / "e5-small-v2", load_encoder(NAME)
    model.save(str(folder))
    expected = model.encode(["query: a card"] * 2)
    assert_allclose(encode(folder, ["a card", "query: a card"]), expected, atol=1e-5)


def test_a_folder_without_a_model(tmp_path):
    with pytest.raises(ValueError, match="encoder: cannot load"):
        encode(tmp_path, TEXTS)


QUESTIONS = [
    *(f"{s} my plastic {e}" for s in ["where is", "I await"] for e in ["now", "today"]),
    *(f"{s} money back {e}" for s in ["I want my", "give"] for e in ["now", "today"]),
]


@pytest.mark.parametrize("as_object", [False, True])
@pytest.mark.parametrize("module", [pickle, skops.io])
def test_a_classifier_knows_synonyms_and_saves_only_the_name(as_object, module):
    classifier = HeteroEmbeddingClassifier(
        classes=["card_delivery", "refund"],
        encoder=load_encoder(NAME) if as_object else NAME,
    ).fit(QUESTIONS)
    assert (
        classifier.predict(QUESTIONS).tolist() == ["card_delivery"] * 4 + ["refund"] * 4
    )
    saved = module.dumps(classifier)
    assert len(saved) < 5e6  # the encoder has 90e6
    options = {}
    if module is skops.io:
        options["trusted"] = skops.io.get_untrusted_types(data=saved)
    loaded = module.loads(saved, **options)
    assert loaded.encoder == NAME
    assert_allclose(loaded.predict_proba(TEXTS), classifier.predict_proba(TEXTS), 1e-5)


def test_a_learner_saves_only_the_name():
    classifier = HeteroEmbeddingClassifier(
        classes=["card_delivery", "refund"], encoder=load_encoder(NAME)
    )
    learner = ProactiveLearner(classifier).fit(QUESTIONS).label([0], ["card_delivery"])
    assert len(saved := pickle.dumps(learner)) < 5e6  # the encoder has 90e6
    assert pickle.loads(saved).predict(["reimburse me"]).tolist() == ["refund"]
