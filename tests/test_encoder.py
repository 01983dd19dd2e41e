"""With the real model, which is downloaded on first use."""

import copy

import pytest
from numpy.testing import assert_allclose

from skhet.data._encoders import encode, load_encoder, saved_encoder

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
    for weights in list(model.parameters())[-6:]:
        weights.data += 0.1
    assert saved_encoder(model) is model
    assert abs(encode(model, TEXTS) - before).max() > 0.01


def test_a_folder_without_a_model(tmp_path):
    with pytest.raises(ValueError, match="encoder: cannot load"):
        encode(tmp_path, TEXTS)
