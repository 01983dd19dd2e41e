"""`fine_tune=True`, on real models, which are downloaded. Most use a single layer."""

import copy
import pickle
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

from skhet import Domain, HeteroEmbeddingClassifier, ProactiveLearner, Teacher
from skhet.data import _tuned_encoder
from skhet.data._encoders import load_encoder
from skhet.embedding import _tuning

pytest.importorskip("sentence_transformers")
torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("downloads")

# Only the article tells the class, and the frozen encoder makes little of it.
NOUNS = ["fox", "piano", "doctor", "volcano", "bicycle", "soup", "lawyer", "planet"]
NOUNS += ["rose", "ship", "coin", "nurse"]
Y = np.random.RandomState(0).permutation(120) % 2
WORDS = np.random.RandomState(1).choice(NOUNS, (120, 6))
X = np.array(
    [" ".join([["a", "the"][y], *words]) for y, words in zip(Y, WORDS, strict=True)],
    dtype=object,
)


def first(n, y=Y):
    return [*y[:n], *[None] * (len(y) - n)]


@pytest.fixture(scope="module")
def encoder():
    model = copy.deepcopy(load_encoder("sentence-transformers/all-MiniLM-L6-v2"))
    del model[0].auto_model.encoder.layer[1:]
    model[0].auto_model.config.num_hidden_layers = 1
    return model


@pytest.fixture(scope="module")
def classifier(encoder):
    return HeteroEmbeddingClassifier(encoder=encoder, fine_tune=True, random_state=0)


@pytest.fixture(scope="module")
def fitted(classifier):
    return clone(classifier).fit(X, first(60))


@pytest.fixture
def trained_on(monkeypatch):
    """The texts of each copy of the encoder that is trained, for just two steps."""
    monkeypatch.setattr(_tuned_encoder, "_MAX_STEPS", 2)
    calls, train_copy = [], _tuning.train_copy

    def record(base, examples, *rest):
        calls.append(set(examples.texts))
        return train_copy(base, examples, *rest)

    monkeypatch.setattr(_tuning, "train_copy", record)
    return calls


def test_tuning_learns_what_the_frozen_encoder_misses(fitted):
    tuned = fitted.model_.tuning.encoder
    untrained = replace(tuned, changes=0 * tuned.changes)
    before, after = (
        np.mean(own.scores(X[60:]).argmax(axis=1) == Y[60:])
        for own in (untrained, tuned)
    )
    assert after > before + 0.08
    assert fitted.score(X[60:], Y[60:]) > 0.95


def test_labels_that_it_can_only_memorise_earn_it_no_weight(classifier, fitted):
    noise = np.random.RandomState(0).permutation(Y)
    model = clone(classifier).fit(X, first(60, noise))
    held_out = model.model_.tuning.scores(X, range(60))
    seen = model.model_.tuning.encoder.scores(X[:60])
    right = [np.mean(own.argmax(axis=1) == noise[:60]) for own in (held_out, seen)]
    assert right[0] < 0.62 < right[1]
    weights = [own.evidence_weights_["fine_tune"] for own in (model, fitted)]
    assert weights[0] < 0.5 * weights[1]


def test_class_sizes_survive(classifier):
    excess = []
    for seed in (1, 2, 3):
        y = (np.random.RandomState(seed).permutation(len(X)) % 6 == 0).astype(int)
        proba = clone(classifier).fit(X, first(60, y)).predict_proba(X[60:])
        excess.append(proba[:, 1].mean() - y[:60].mean())
    assert abs(np.mean(excess)) < 0.05


@pytest.mark.usefixtures("trained_on")
def test_a_seed_repeats_it_and_nothing_else_changes(classifier, encoder, capsys):
    weights = copy.deepcopy(encoder.state_dict())
    state = torch.get_rng_state()
    one, same, other = (
        clone(classifier).set_params(random_state=seed, verbose=seed).fit(X, first(9))
        for seed in (0, 0, 1)
    )
    assert_array_equal(one.predict_proba(X), same.predict_proba(X))
    assert (
        one.model_.tuning.encoder.changes != other.model_.tuning.encoder.changes
    ).any()
    assert "Tuning: 100%" in capsys.readouterr().err
    assert all(weights[name].equal(own) for name, own in encoder.state_dict().items())
    assert all(own.grad is None and own.requires_grad for own in encoder.parameters())
    assert torch.get_rng_state().equal(state)


@pytest.mark.usefixtures("trained_on")
def test_the_changes_are_saved_and_the_texts_are_not(encoder, tmp_path):
    encoder.save(str(tmp_path))
    model = HeteroEmbeddingClassifier(encoder=tmp_path, fine_tune=True)
    expected = model.fit(X[:20], first(9)[:20]).predict_proba(X)
    saved = pickle.dumps(model)
    assert 3e6 < len(saved) < 6e6
    assert b"skhet.data" not in saved and X[8].encode() not in saved
    assert_allclose(pickle.loads(saved).predict_proba(X), expected, atol=1e-5)
    saved = skops.io.dumps(model)
    loaded = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    assert_allclose(loaded.predict_proba(X), expected, atol=1e-5)
    # As if another version of transformers listed the weights in another order.
    tuned = loaded.model_.tuning.encoder
    with pytest.raises(ValueError, match="tuned encoder no longer gives"):
        replace(tuned, changes=tuned.changes[::-1].copy()).scores(X)


def test_tags(classifier):
    tags = np.column_stack([Y, np.isin(WORDS, NOUNS[:2]).any(axis=1)])
    model = clone(classifier).fit(X[:60], tags[:60])
    assert model.evidence_weights_["fine_tune"] > 0.1
    scores = model.model_.tuning.encoder.scores(X[60:])
    assert roc_auc_score(tags[60:], scores, average=None).min() > 0.8
    proba = model.predict_proba(X[60:])
    assert roc_auc_score(tags[60:], proba, average=None).min() > 0.8


@pytest.mark.parametrize("evidence", ["auto", None])
def test_a_table_with_gaps_a_teacher_and_a_source(classifier, evidence):
    table = pd.DataFrame({"n": np.arange(len(X)) % 7, "title": "a tale", "body": X})
    table.loc[::2, "title"] = "the story"
    table.loc[[3, 70], ["title", "body"]] = None
    model = clone(classifier).set_params(
        column_kinds={"title": "text", "body": "text"},
        source=[Teacher(lambda rows: rows["n"] / 7), Domain(table[:20], Y[:20])],
        evidence=evidence,
    )
    assert model.fit(table, first(60)).score(table[60:], Y[60:]) > 0.9


def test_too_few_labels_give_the_frozen_model(classifier, fitted):
    frozen = clone(classifier).set_params(fine_tune=False).fit(X, first(5))
    again = copy.copy(fitted).fit(X, first(5))
    assert "fine_tune" not in again.evidence_weights_
    assert_array_equal(again.predict_proba(X), frozen.predict_proba(X))


def test_the_learner_tunes_again_when_the_labels_have_grown(classifier, trained_on):
    learner = ProactiveLearner(classifier, random_state=0).fit(X[:100], first(16)[:100])
    learner.query()
    assert len(trained_on) == 3
    assert all(sum(text in own for own in trained_on) == 2 for text in X[:16])
    learner.label([0, 16, 17], [1 - Y[0], *Y[16:18]])
    learner.query()
    learner.add_pool(X[100:])
    learner.query()
    learner.suspects(3)
    assert len(trained_on) == 3
    learner.label([18, 19], Y[18:20])
    learner.query()
    assert len(trained_on) == 6
    loaded = pickle.loads(pickle.dumps(learner))
    assert_allclose(loaded.predict_proba(X), learner.predict_proba(X), atol=1e-5)


class Hashing:
    def encode(self, texts):
        return np.array([[len(text), 1.0] for text in texts])


@pytest.mark.parametrize("encoder", [None, Hashing(), [Hashing()]])
def test_an_encoder_that_cannot_be_trained(encoder):
    with pytest.raises(ValueError, match="fine_tune=True needs an encoder to train"):
        HeteroEmbeddingClassifier(encoder=encoder, fine_tune=True).fit(X, Y)


def test_texts_in_the_source_alone(classifier):
    model = clone(classifier).set_params(source=Domain(X, Y))
    with pytest.raises(ValueError, match="needs texts in X"):
        model.fit(np.eye(8), Y[:8])


def test_auto_tunes_e5_at_its_pinned_revision(trained_on):
    model = HeteroEmbeddingClassifier(encoder="auto", fine_tune=True, random_state=0)
    expected = model.fit(X[:16], first(12)[:16]).predict_proba(X[16:24])
    assert len(trained_on) == 3
    assert model.evidence_weights_["fine_tune"] > 0
    loaded = pickle.loads(pickle.dumps(model))
    assert_allclose(loaded.predict_proba(X[16:24]), expected, atol=1e-5)
    tuned = loaded.model_.tuning.encoder
    assert tuned.base.encoder.name == "intfloat/e5-small-v2"
    assert len(tuned.base.encoder.revision) == 40
    assert tuned.base.prefix == "query: "
    assert tuned.changes.any()


@pytest.mark.usefixtures("trained_on")
@pytest.mark.parametrize("evidence", ["auto", None])
def test_the_first_encoder_of_a_list_that_can_be_trained(classifier, encoder, evidence):
    encoders = [Hashing(), encoder, "sentence-transformers/all-MiniLM-L6-v2"]
    alone = clone(classifier).set_params(evidence=evidence)
    listed = clone(alone).set_params(encoder=encoders)
    changes = [
        model.fit(X[:16], first(9)[:16]).model_.tuning.encoder.changes
        for model in (alone, listed)
    ]
    assert_array_equal(*changes)
    assert listed.predict_proba(X[16:20]).shape == (4, 2)


def test_auto_with_no_text(classifier, trained_on):
    table = pd.DataFrame({"n": np.arange(12), "word": np.array(["a", "the"])[Y[:12]]})
    model = HeteroEmbeddingClassifier(encoder="auto", fine_tune=True)
    for rows in (table, np.eye(12)):
        with pytest.raises(ValueError, match=r"needs texts in X.*column_kinds"):
            model.fit(rows, Y[:12])
    model.set_params(fine_tune=False).fit(table, Y[:12])
    clone(classifier).set_params(column_kinds={"word": "text"}).fit(table, Y[:12])
    assert len(trained_on) == 3


@pytest.mark.parametrize("module", ["torch", "sentence_transformers"])
def test_the_extra_is_named_before_there_are_labels_to_tune_on(module, monkeypatch):
    model = HeteroEmbeddingClassifier(encoder="auto", fine_tune=True)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=r"fine_tune=True needs.*\.\[encoder\]"):
        model.fit(X, first(4))
