"""Tiny models as they really come, against transformers and sentence-transformers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skhet import HeteroEmbeddingClassifier, Teacher
from skhet.data._encoders import FittedEncoder, encode
from skhet.data._text_classifier import open_classifier
from skhet.pretrained._onnx_encoder import OnnxEngine

pytest.importorskip("sentence_transformers")

import torch
import transformers
from sentence_transformers import SentenceTransformer

from tests.tiny_bert import TOKENS

TEXTS = ["fee bill", " Refund my PARCEL, café! ", "box" + " so" * 6, "火 [PAD] depot"]
DEFAULT_PROMPT = {"prompts": {"task": "so " * 5}, "default_prompt_name": "task"}
NLI = ["contradiction", "neutral", "entailment"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"modules": ()},
        {"config": {"model_type": "roberta"}},
        {"pooling": {"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": True}},
        {"tokenizer": {"do_lower_case": False}},
        {"tokenizer": {"do_lower_case": False}, "transformer": {"do_lower_case": True}},
        {"model": DEFAULT_PROMPT | {"truncate_dim": 8}},
        {
            "model": DEFAULT_PROMPT,
            "pooling": {"pooling_mode": "max", "include_prompt": False},
        },
    ],
)
def test_onnx_gives_the_same_vectors(make_bert, tmp_path, options):
    folder = make_bert(**options)
    model = SentenceTransformer(str(folder))
    model.save(str(tmp_path), create_model_card=False)
    for encoder in [folder, tmp_path]:
        assert isinstance(FittedEncoder.of(encoder).open().engine, OnnxEngine)
        assert_allclose(encode(encoder, TEXTS), model.encode(TEXTS), atol=1e-5)


def save(folder, kind, *, labels=None, tokenizer=(), **options):
    """Save a random network of 24 positions. With `labels`, it is a classifier."""
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(TOKENS), max_position_embeddings=24, **sizes, **options
    )
    config.initializer_range = 0.5
    config.intermediate_size = 16
    maker = transformers.AutoModel
    if labels:
        config.id2label = dict(enumerate(labels))
        maker = transformers.AutoModelForSequenceClassification
    torch.manual_seed(0)
    maker.from_config(config).save_pretrained(folder)
    if tokenizer is not None:
        vocabulary = {token: i for i, token in enumerate(TOKENS)}
        words = transformers.BertTokenizer(vocabulary).backend_tokenizer
        transformers.PreTrainedTokenizerFast(
            tokenizer_object=words, **{"pad_token": "[PAD]"} | dict(tokenizer)
        ).save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("kind", ["bert", "roberta", "gpt2"])
def test_a_model_without_its_tokenizer(tmp_path, kind):
    folder = save(tmp_path, kind, labels=["a", "b"], tokenizer=None)
    classifier = HeteroEmbeddingClassifier(classes=["a", "b"], source=Teacher(folder))
    with pytest.raises(ValueError, match="tokenizer"):
        classifier.fit(TEXTS)
    for load in [str, SentenceTransformer]:
        with pytest.raises(ValueError, match="tokenizer"):
            encode(load(folder), TEXTS)
    classifier.set_params(source=Teacher(save(tmp_path, kind, labels=["a", "b"])))
    classifier.fit(TEXTS)


@pytest.mark.parametrize("kind", ["bert", "roberta", "mpnet", "gpt2"])
def test_a_text_longer_than_the_positions(tmp_path, kind):
    folder = save(tmp_path, kind, labels=["a", "b"])
    texts = ["so " * n + "fee" for n in [*range(18, 26), 600]]
    assert np.isfinite(open_classifier(folder).logits(texts)).all()
    for encoder in [folder, SentenceTransformer(folder)]:
        assert np.isfinite(encode(encoder, texts)).all()


@pytest.mark.parametrize(
    ("tokenizer", "pad_token_id"),
    [({"pad_token": None}, None), ({}, None), ({}, 0), ({"padding_side": "left"}, 1)],
    ids=["no padding", "none in the config", "another in the config", "on the left"],
)
def test_no_text_depends_on_its_batch(tmp_path, tokenizer, pad_token_id):
    folder = save(
        tmp_path,
        "gpt2",
        labels=["a", "b"],
        tokenizer=tokenizer,
        pad_token_id=pad_token_id,
    )
    teacher = open_classifier(folder)
    assert teacher.matches(teacher.probe)
    assert_allclose(teacher.logits(TEXTS)[:1], teacher.logits(TEXTS[:1]), atol=1e-4)
    alone = encode(SentenceTransformer(folder), TEXTS[:1])
    assert_allclose(encode(folder, TEXTS)[:1], alone, atol=1e-4)


def test_a_hypothesis_is_never_cut(tmp_path):
    folder = save(tmp_path, "bert", labels=NLI)
    hypotheses = ["so " * 19 + word for word in ["fee", "box"]]
    logits = open_classifier(folder).logits(["bill " * 60] * 2, hypotheses)
    assert np.ptp(logits, axis=0).max() > 1e-5

    def fit(n_words):
        teacher = Teacher(folder, label_terms={"fee": "so " * n_words + "fee."})
        HeteroEmbeddingClassifier(classes=["fee", "so"], source=teacher).fit(TEXTS)

    with pytest.raises(ValueError, match="Shorten it"):
        fit(19)
    fit(18)


def test_a_default_prompt_counts_toward_the_limit(make_bert):
    folder = make_bert(model=DEFAULT_PROMPT, transformer={"max_seq_length": 16})
    model = SentenceTransformer(str(folder))
    for n_words in range(7, 16):
        texts = ["so " * n_words + end for end in ["fee", "box"]]
        assert np.ptp(encode(model, texts), axis=0).max() > 1e-5
        assert_allclose(encode(model, texts), encode(folder, texts), atol=1e-5)


def test_a_prompt_that_is_left_out_of_the_mean(make_bert):
    folder = make_bert(
        model={"prompts": {"classification": "so " * 5}},
        pooling={"pooling_mode": "mean", "include_prompt": False},
    )
    model = SentenceTransformer(str(folder))
    expected = model.encode(TEXTS, prompt_name="classification")
    for encoder in [folder, model]:
        assert_allclose(encode(encoder, TEXTS), expected, atol=1e-5)
