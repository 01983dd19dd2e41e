import sys
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skhet.data import _encoders
from skhet.data._encoders import check_encoder, encode, saved_encoder


class LengthEncoder:
    def __init__(self, factor=1):
        self.factor, self.seen = factor, []

    def encode(self, texts):
        self.seen += texts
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


def test_the_least_recently_used_text_is_dropped(monkeypatch):
    monkeypatch.setattr(_encoders, "MAX_CACHE_BYTES", 700)
    encoder = LengthEncoder()
    for text in "abacab":
        encode(encoder, [text])
    assert encoder.seen == list("abcb")
    assert len(encode(encoder, list("uvwxyz"))) == 6


def test_memory_keeps_each_text(tmp_path):
    encode(LengthEncoder(), ["a", "bb"], memory=tmp_path)
    later = LengthEncoder()
    vectors = encode(later, ["ccc", "bb", "a"], memory=str(tmp_path))
    assert_array_equal(vectors[:, 0], [3, 2, 1])
    assert later.seen == ["ccc"]
    assert encode(LengthEncoder(2), ["a"], memory=tmp_path)[0, 0] == 2

    joblib.Memory(str(tmp_path)).clear(warn=False)
    encode(cleared := LengthEncoder(), ["a"], memory=tmp_path)
    assert cleared.seen == ["a"]


def test_progress_is_for_long_work_or_verbose(capsys, monkeypatch):
    encode(LengthEncoder(), ["a"])
    assert capsys.readouterr().err == ""
    encode(LengthEncoder(), ["a"], verbose=1)
    assert "Encoding" in capsys.readouterr().err
    monkeypatch.setattr(_encoders, "_SECONDS_BEFORE_PROGRESS", 0)
    encode(LengthEncoder(), ["a"])
    assert "Encoding" in capsys.readouterr().err


def test_a_name_without_the_package_gets_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(ImportError, match=r'pip install "skhet\[encoder\]"'):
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
