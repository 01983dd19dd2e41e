"""Encoders on ONNX Runtime, with tiny random models and no torch."""

import json
import pickle
import sys
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import erf, softmax

from skhet import HeteroEmbeddingClassifier, _threads
from skhet.data._encoders import FittedEncoder, encode
from skhet.pretrained._pinned import PinnedEncoder

pytest.importorskip("onnxruntime")

import safetensors.numpy

from tests.tiny_bert import TOKENS, WORDS, random_weights

rng = np.random.default_rng(0)
TEXTS = [" ".join(rng.choice(WORDS, 1 + i % 7)) for i in range(60)]
PROMPTS = {"prompts": {"task": "so " * 5}, "default_prompt_name": "task"}


@pytest.fixture(autouse=True)
def without_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)


def token_states(text, first_position=0):
    """BERT's equations, which give the states after each layer."""
    weights = random_weights(0, 64)

    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
        name += ".LayerNorm"
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    ids = [TOKENS.index(token) for token in ["[CLS]", *text.split(), "[SEP]"]]
    x = weights["embeddings.word_embeddings.weight"][ids]
    x += weights["embeddings.position_embeddings.weight"][first_position:][: len(ids)]
    x = norm(x + weights["embeddings.token_type_embeddings.weight"][0], "embeddings")
    states = []
    for layer in ["encoder.layer.0", "encoder.layer.1"]:
        query, key, value = (
            linear(x, f"{layer}.attention.self.{name}").reshape(-1, 4, 8).swapaxes(0, 1)
            for name in ["query", "key", "value"]
        )
        heads = softmax(query @ key.swapaxes(1, 2) / 8**0.5, axis=2) @ value
        change = linear(np.hstack(heads), f"{layer}.attention.output.dense")
        x = norm(x + change, f"{layer}.attention.output")
        inner = linear(x, f"{layer}.intermediate.dense")
        change = linear(inner * (1 + erf(inner / 2**0.5)) / 2, f"{layer}.output.dense")
        x = norm(x + change, f"{layer}.output")
        states.append(x)
    return states


def unit(vector):
    return vector / np.linalg.norm(vector)


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ({"pooling_mode_mean_tokens": True}, lambda x: x.mean(axis=0)),
        ({"pooling_mode_cls_token": True}, lambda x: x[0]),
        ({"pooling_mode": "max"}, lambda x: x.max(axis=0)),
        ({"pooling_mode": ["max", "cls"]}, lambda x: np.r_[x.max(axis=0), x[0]]),
    ],
)
def test_the_graph_follows_the_equations(make_bert, pooling, pool):
    expected = [unit(pool(token_states(text)[-1])) for text in TEXTS[:9]]
    assert_allclose(encode(make_bert(pooling=pooling), TEXTS[:9]), expected, atol=1e-5)


@pytest.mark.parametrize(("kind", "first_position"), [("bert", 0), ("xlm-roberta", 2)])
def test_a_plain_network_gets_the_mean(make_bert, kind, first_position):
    folder = make_bert(modules=(), config={"model_type": kind})
    expected = token_states("fee box", first_position)[-1].mean(axis=0)
    assert_allclose(encode(folder, ["fee box"])[0], expected, atol=1e-5)


def test_eight_bits_give_any_layers(make_bert):
    pinned = PinnedEncoder(str(make_bert()), "", (1, 2))
    expected = [unit(state.mean(axis=0)) for state in token_states("fee box so")]
    vectors = encode(pinned, ["fee box so", "fee box so " * 99]).reshape(2, 2, -1)
    assert 1e-4 < np.abs(vectors[0] - expected).max() < 0.02
    assert_allclose(np.linalg.norm(vectors, axis=2), 1, atol=1e-5)


def test_eight_bits_allow_for_rounding_but_not_for_other_weights(make_bert):
    folder = make_bert()
    fitted = FittedEncoder.of(PinnedEncoder(str(folder), ""))
    encode(replace(fitted, probe=FittedEncoder.of(folder).probe), ["fee"])
    other = PinnedEncoder(str(make_bert(seed=1)), "")
    with pytest.raises(ValueError, match="weights have changed"):
        encode(replace(fitted, encoder=other), ["fee"])


@pytest.mark.parametrize("eight_bits", [False, True])
def test_a_vector_depends_on_neither_batch_nor_threads(
    make_bert, monkeypatch, eight_bits
):
    def fresh():
        folder = make_bert()
        return PinnedEncoder(str(folder), "", (1, 2)) if eight_bits else folder

    encoder = fresh()
    alone = np.vstack([encode(encoder, [text]) for text in TEXTS])
    monkeypatch.setattr(_threads, "allowed_threads", lambda: 3)
    assert_allclose(encode(fresh(), TEXTS), alone, atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"transformer": {"max_seq_length": 16}, "model": PROMPTS},
        {"transformer": {"max_seq_length": 512}},
        {"modules": (), "config": {"model_type": "roberta"}},
    ],
    ids=["a default prompt", "too high a limit", "RoBERTa's positions"],
)
def test_the_end_of_a_text_is_read_at_every_length(make_bert, options):
    folder = make_bert(**options)
    for n_words in [*range(7, 16), *range(58, 66), 600]:
        first, second = encode(folder, ["so " * n_words + end for end in WORDS[:2]])
        assert np.abs(first - second).max() > 1e-5


@pytest.mark.parametrize("model", [PROMPTS, {"prompts": {"Classification": "so " * 5}}])
def test_a_prompt_can_be_left_out_of_the_mean(make_bert, model):
    pooling = {"pooling_mode": "mean", "include_prompt": False}
    expected = unit(token_states("so " * 5 + "fee")[-1][6:].mean(axis=0))
    vectors = encode(make_bert(model=model, pooling=pooling), ["fee"])
    assert_allclose(vectors[0], expected, atol=1e-5)


def test_older_models_pool_their_prefix_as_they_did(make_bert):
    folder = make_bert(pooling={"pooling_mode": "mean", "include_prompt": False})
    old = FittedEncoder(folder, prefix="so ", as_prompt=False)
    assert_allclose(encode(old, ["fee"]), encode(folder, ["so fee"]), atol=1e-6)


@pytest.mark.parametrize("lowers", [False, True])
def test_case(make_bert, lowers):
    folder = make_bert(
        tokenizer={"do_lower_case": False}, transformer={"do_lower_case": lowers}
    )
    assert np.allclose(*encode(folder, ["FEE", "fee"]), atol=1e-6) == lowers


def test_a_folder_without_its_tokenizer(make_bert):
    folder = make_bert()
    expected = encode(folder, TEXTS)
    (folder / "tokenizer.json").unlink()
    with pytest.raises(ValueError, match="has no tokenizer"):
        encode(folder, TEXTS)
    (folder / "vocab.txt").write_text("\n".join(TOKENS[:5]))
    with pytest.raises(ValueError, match="has no tokenizer"):
        encode(folder, TEXTS)
    (folder / "vocab.txt").write_text("\n".join(TOKENS))
    assert_array_equal(encode(folder, TEXTS), expected)


@pytest.mark.parametrize("file", ["tokenizer.json", "model.safetensors", "config.json"])
def test_a_damaged_file_is_named(make_bert, file):
    folder = make_bert()
    (folder / file).write_text("{damaged")
    with pytest.raises(ValueError, match="is damaged"):
        encode(folder, TEXTS)


@pytest.mark.parametrize("kind", ["F16", "BF16"])
def test_weights_of_16_bits_under_a_head(make_bert, kind):
    folder = make_bert()
    expected = encode(folder, TEXTS)
    halves = {}
    for name, tensor in random_weights(0, 64).items():
        upper = (tensor.view(np.uint32) >> 16).astype(np.uint16).view(np.float16)
        halves[f"bert.{name}"] = upper if kind == "BF16" else tensor.astype(np.float16)
    data = safetensors.numpy.save(halves)
    end = 8 + int.from_bytes(data[:8], "little")
    header = data[8:end].replace(b'"F16"', json.dumps(kind).encode())
    size = len(header).to_bytes(8, "little")
    (folder / "model.safetensors").write_bytes(size + header + data[end:])
    assert_allclose(encode(folder, TEXTS), expected, atol=0.02)


@pytest.mark.parametrize(
    "options",
    [
        {"config": {"model_type": "mpnet"}},
        {"config": {"hidden_act": "relu"}},
        {"modules": ["Transformer", "Pooling", "Dense"]},
        {"pooling": {"pooling_mode_lasttoken": True}},
        {"transformer": {"tokenizer_args": {"add_prefix_space": True}}},
    ],
)
def test_any_other_model_names_the_extra(make_bert, options):
    with pytest.raises(ImportError, match=r'pip install "\.\[encoder\]"'):
        encode(make_bert(**options), TEXTS)


def test_auto_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[text\]"'):
        encode(PinnedEncoder("some/model", "abc"), TEXTS)


def test_four_models_stay_loaded(make_bert):
    fitted = [FittedEncoder.of(make_bert()) for _ in range(4)]
    assert [one.open() for one in fitted] == [one.open() for one in fitted]


def test_a_classifier_is_saved_without_the_weights(make_bert):
    folder = make_bert()
    encoders = [folder, PinnedEncoder(str(folder), "", (1, 2))]
    labels = ["refund" in text for text in TEXTS]
    classifier = HeteroEmbeddingClassifier(encoder=encoders).fit(TEXTS, labels)
    saved = pickle.dumps(classifier)
    assert b"onnx" not in saved
    expected = classifier.predict_proba(TEXTS)
    assert_allclose(pickle.loads(saved).predict_proba(TEXTS), expected)
