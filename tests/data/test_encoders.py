import sys
from dataclasses import replace
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skhet.data import _cache
from skhet.data._encoders import FittedEncoder, check_encoder, encode, saved_encoder
from skhet.pretrained import _loaded, _opening


class LengthEncoder:
    def __init__(self, factor=1):
        self.factor, self.seen = factor, []

    def encode(self, texts):
        self.seen += [text for text in texts if text not in _loaded.PROBES]
        return [[self.factor * len(text), 1] for text in texts]


def test_each_text_is_encoded_once_and_blank_ones_never():
    encoder = LengthEncoder()
    vectors = encode(encoder, ["a", "", "bbb", "a", " "])
    assert vectors.dtype == np.float32
    assert_array_equal(vectors, [[1, 1], [0, 0], [3, 1], [1, 1], [0, 0]])
    vectors[:] = 9
    assert_array_equal(encode(encoder, ["cc", "a"]), [[2, 1], [1, 1]])
    assert_array_equal(encode(encoder, [""]), [[0, 0]])
    assert sorted(encoder.seen) == ["a", "bbb", "cc"]
    assert encode(LengthEncoder(), []).shape == (0, 2)


def test_encoders_do_not_share_vectors():
    for factor in range(1, 5):
        assert encode(LengthEncoder(factor), ["a"])[0, 0] == factor
        unhashable = SimpleNamespace(encode=LengthEncoder(factor).encode)
        assert encode(unhashable, ["a"])[0, 0] == factor


def test_only_so_many_texts_are_kept(monkeypatch):
    monkeypatch.setattr(_loaded, "MAX_KEPT_TEXTS", 2)
    encoder = LengthEncoder()
    for text in "abacda":
        encode(encoder, [text])
    assert encoder.seen == list("abcda")
    assert len(encode(encoder, list("uvwxyz"))) == 6


def test_a_memory_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    assert encode(LengthEncoder(), ["a"], memory=tmp_path / "file" / "cache")[0, 0] == 1


def test_another_model_in_the_place_of_the_fitted_one():
    fitted = FittedEncoder.of(LengthEncoder())
    assert encode(replace(fitted, encoder=LengthEncoder()), ["a"])[0, 0] == 1
    with pytest.raises(ValueError, match="weights have changed"):
        encode(replace(fitted, encoder=LengthEncoder(1.01)), ["a"])


def test_a_name_that_has_moved_on_is_loaded_at_its_revision(monkeypatch):
    models = {None: LengthEncoder(2), "abc": LengthEncoder()}
    probe = FittedEncoder.of(models["abc"]).probe
    monkeypatch.setattr(
        _opening, "_load_named", lambda _, at, __: _loaded.LoadedEncoder(models[at])
    )
    assert encode(FittedEncoder("some/model", probe, "abc"), ["a"])[0, 0] == 1


def test_a_long_text_is_read_in_parts_up_to_a_limit():
    encoder = LengthEncoder()
    encoder.max_seq_length, words = 7, [f"w{i}" for i in range(100)]
    encode(encoder, [" ".join(words)])
    assert " ".join(encoder.seen).split() == words
    assert max(len(part.split()) for part in encoder.seen) <= 7
    with pytest.raises(ValueError, match="at most 1,000,000"):
        encode(encoder, ["a" * 1_000_001])


def test_memory_keeps_the_vectors(tmp_path):
    encode(LengthEncoder(), ["a", "bb"], memory=tmp_path)
    later = LengthEncoder()
    encode(later, ["bb", "a"], memory=str(tmp_path))
    assert_array_equal(encode(later, ["ccc", "bb", "a"])[:, 0], [3, 2, 1])
    assert later.seen == ["ccc"]
    assert encode(LengthEncoder(2), ["a", "bb"], memory=tmp_path)[0, 0] == 2

    joblib.Memory(str(tmp_path)).clear(warn=False)
    encode(cleared := LengthEncoder(), ["a"], memory=tmp_path)
    assert cleared.seen == ["a"]


def test_memory_serves_any_subset_and_is_rebuilt_if_damaged(tmp_path):
    def seen(texts):
        vectors = encode(encoder := LengthEncoder(), texts, memory=tmp_path)
        assert vectors[:, 0].tolist() == list(map(len, texts))
        return encoder.seen

    assert (seen(["a", "bb"]), seen(["ccc", "a"])) == (["bb", "a"], ["ccc"])
    for file in tmp_path.rglob("*.sqlite"):
        file.write_bytes(b"damaged" * 100)
    assert (seen(["a"]), seen(["a"])) == (["a"], [])


def test_progress_is_for_long_work_or_verbose(capsys, monkeypatch):
    encode(LengthEncoder(), ["a"])
    assert capsys.readouterr().err == ""
    encode(LengthEncoder(), ["a"], verbose=1)
    assert "Encoding" in capsys.readouterr().err
    monkeypatch.setattr(_cache, "SECONDS_BEFORE_PROGRESS", 0)
    encode(LengthEncoder(), ["a"])
    assert "Encoding" in capsys.readouterr().err


def test_a_name_without_the_package_gets_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[encoder\]"'):
        encode("some/model", ["a"])


def test_errors():
    for value in [3, LengthEncoder, {"a": [1]}]:
        with pytest.raises(TypeError, match="encoder must be"):
            check_encoder(value)
    with pytest.raises(ValueError, match="one vector for each text"):
        encode(SimpleNamespace(encode=lambda texts: [1.0]), ["a"])
    with pytest.raises(ValueError, match="NaN or infinity for 'a'"):
        encode(LengthEncoder(np.nan), ["a"])


def test_what_is_saved(tmp_path):
    encoder = LengthEncoder()
    assert saved_encoder(encoder) is encoder
    assert saved_encoder(tmp_path) == str(tmp_path)
