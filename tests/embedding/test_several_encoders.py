"""Each encoder of a list is a block of its own, and the labels choose among them."""

import pickle
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skhet import Domain, Featurizer, HeteroEmbeddingClassifier, ProactiveLearner


class Cue:
    """Knows one digit of a text such as "2 0 row17", and adds noise."""

    def __init__(self, position):
        self.position = position

    def encode(self, texts):
        return np.array([self.vector(text) for text in texts])

    def vector(self, text):
        seed = zlib.crc32(f"{self.position}{text}".encode())
        vector = np.random.default_rng(seed).normal(0, 0.15, 8)
        if text[:1] == "#":
            vector[int(text[1:], 16) // 3**self.position % 3] += 1
        return vector


def rows(seed, n_rows=150):
    """No word or run of characters shows the two digits, in base 3, of a number."""
    numbers = np.random.default_rng(seed).integers(2**40, size=n_rows)
    return [f"#{number:x}" for number in numbers], np.array(
        [numbers % 3, numbers // 3 % 3]
    )


X, DIGITS = rows(0)
X_TEST, TEST_DIGITS = rows(1)
ENCODERS = [Cue(0), Cue(1)]


def few(y):
    return np.where(np.arange(len(y)) < 30, y, np.nan)


def classifier(**parameters):
    return HeteroEmbeddingClassifier(encoder=ENCODERS, random_state=0, **parameters)


@pytest.mark.parametrize("digit", [0, 1])
def test_the_labels_find_the_encoder_that_suits_them(digit):
    model = classifier().fit(X, few(DIGITS[digit]))
    assert model.score(X_TEST, TEST_DIGITS[digit]) > 0.95
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.predict_proba(X_TEST), model.predict_proba(X_TEST))


def test_each_encoder_links_a_source_in_its_own_space():
    texts, digits = rows(2)
    model = classifier(source=Domain(texts, digits[1]), classes=[0, 1, 2]).fit(X)
    assert model.score(X_TEST, TEST_DIGITS[1]) > 0.9


def test_the_encoders_in_use_are_listed():
    assert classifier().fit(X, few(DIGITS[0])).encoders_ == ENCODERS
    assert classifier().set_params(encoder=None).fit(X, DIGITS[0]).encoders_ == []


def test_a_list_of_one_is_that_encoder():
    alone, listed = (
        classifier().set_params(encoder=encoder).fit(X, few(DIGITS[0])).predict_proba(X)
        for encoder in (ENCODERS[0], ENCODERS[:1])
    )
    assert_allclose(alone, listed)


def test_each_has_named_columns():
    names = Featurizer(encoder=ENCODERS).fit(X).get_feature_names_out()
    assert {"text:embedding[7]", "text:embedding 2[7]"} < set(names)


def test_a_learner_takes_a_list():
    learner = ProactiveLearner(classifier()).fit(X, few(DIGITS[1]))
    assert learner.score(X_TEST, TEST_DIGITS[1]) > 0.95


def test_auto_needs_no_model_for_a_table_without_texts(blobs):
    with_auto, without = (
        classifier().set_params(encoder=encoder).fit(blobs.X, blobs.few)
        for encoder in ("auto", None)
    )
    assert_array_equal(with_auto.predict_proba(blobs.X), without.predict_proba(blobs.X))


@pytest.mark.parametrize("encoder", [[Cue(0), 3], ["auto", Cue(0)], "Auto"])
def test_a_list_holds_only_encoders(encoder):
    with pytest.raises((TypeError, ValueError), match="encoder"):
        classifier().set_params(encoder=encoder).fit(X, DIGITS[0])
