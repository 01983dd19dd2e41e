"""With real models, which are downloaded on first use."""

import pickle

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skhet import HeteroEmbeddingClassifier, Teacher
from skhet.app.__main__ import main
from skhet.data._text_classifier import TextClassifier, open_classifier

pytest.importorskip("sentence_transformers")

NLI = "cross-encoder/nli-deberta-v3-xsmall"
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
THINGS = ["film", "meal", "hotel", "book"]
PRAISE = ["I loved this {}.", "What a wonderful {}!", "The best {} in years."]
BLAME = ["I hated this {}.", "What a dreadful {}!", "The worst {} in years."]
TEXTS = [form.format(thing) for form in PRAISE + BLAME for thing in THINGS]
TRUTH = ["positive"] * 12 + ["negative"] * 12


@pytest.mark.parametrize("name", [NLI, SENTIMENT])
def test_no_label_is_needed_and_no_weight_is_saved(name):
    classifier = HeteroEmbeddingClassifier(source=Teacher(name), classes=set(TRUTH))
    saved = pickle.dumps(classifier.fit(TEXTS))
    assert len(saved) < 1_000_000
    new = ["A delightful evening.", "An awful evening."]
    assert pickle.loads(saved).predict(new).tolist() == ["positive", "negative"]


def test_an_nli_model_needs_words():
    classifier = HeteroEmbeddingClassifier(source=Teacher(NLI), classes=[0, 1])
    with pytest.raises(ValueError, match="Describe them in label_terms"):
        classifier.fit(TEXTS)
    teacher = Teacher(NLI, label_terms={0: "negative", 1: "The writer is pleased."})
    assert (
        classifier.set_params(source=teacher)
        .fit(TEXTS)
        .score(TEXTS, [1] * 12 + [0] * 12)
        > 0.9
    )


def test_two_classes_help_with_others():
    classes = ["bad", "good", "mixed"]
    teacher = Teacher(SENTIMENT, label_terms={"NEGATIVE": "bad", "POSITIVE": "good"})
    classifier = HeteroEmbeddingClassifier(source=teacher, classes=classes).fit(TEXTS)
    assert classifier.predict(TEXTS).tolist() == ["good"] * 12 + ["bad"] * 12


def test_changed_weights_are_refused(tmp_path):
    from transformers import AutoModelForSequenceClassification

    model = open_classifier(SENTIMENT)
    network = AutoModelForSequenceClassification.from_pretrained(SENTIMENT, n_layers=1)
    for part in model.tokenizer, network:
        part.save_pretrained(tmp_path)
    classifier = HeteroEmbeddingClassifier(source=Teacher(tmp_path)).fit(TEXTS, TRUTH)
    assert_allclose(classifier.predict_proba(TEXTS).sum(axis=1), 1, atol=1e-5)
    network.classifier.bias.data += 1
    network.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="its weights have changed"):
        classifier.predict(TEXTS)


def test_an_encoder_is_no_teacher():
    teacher = Teacher("sentence-transformers/all-MiniLM-L6-v2")
    with pytest.raises(ValueError, match="belongs in encoder="):
        HeteroEmbeddingClassifier(source=teacher).fit(TEXTS, TRUTH)


def test_the_command_scores_a_row_once_for_good(tmp_path, monkeypatch):
    pytest.importorskip("flask")
    sheet, out = tmp_path / "reviews.csv", tmp_path / "out.csv"
    pd.DataFrame({"review": TEXTS}).to_csv(sheet, index=False)
    arguments = ["export", sheet, "--out", out, "--model", tmp_path / "model.joblib"]
    arguments += ["--teacher", SENTIMENT, "--classes", "positive,negative"]
    arguments += ["--encoder", "none"]
    assert main(list(map(str, arguments))) == 0
    out.unlink()
    monkeypatch.delattr(TextClassifier, "logits")
    assert main(list(map(str, arguments))) == 0
    assert pd.read_csv(out)["label"].tolist() == TRUTH
