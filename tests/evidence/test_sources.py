"""Each link between a source and the target, and sources that are wrong."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.datasets import load_wine, make_blobs
from sklearn.model_selection import cross_val_score

from benchmarks.transfer.sources import misnamed, shuffled, two_sites
from skhet import Domain, HeteroEmbeddingClassifier
from skhet.evidence._credence import correlation, is_contradicted, skill
from skhet.evidence._links import in_other_units
from skhet.evidence._sources import gaussian_slope
from skhet.model_selection import LabeledKFold, mask_labels, transfer_gain
from skhet.target._family import ONE_CLASS

CODES = np.arange(240) % 3


def classifier(source, classes=(0, 1, 2), **parameters):
    return HeteroEmbeddingClassifier(
        source=source, classes=list(classes), random_state=0, **parameters
    )


def clinic(share_ill, seed):
    """A table with gaps and a category, whose classes overlap."""
    rng = np.random.default_rng(seed)
    y = 1 * (rng.random(300) < share_ill)
    table = pd.DataFrame(rng.normal(50 + 5 * y[:, None], 5, (300, 3)), None, [*"abc"])
    table.loc[rng.random(300) < 0.1, "a"] = np.nan
    table["pain"] = np.where(rng.random(300) < 0.3 + 0.4 * y, "sharp", "dull")
    return table, y


@pytest.mark.parametrize("share_ill", [0.1, 0.9])
def test_a_shift_between_populations_is_kept(share_ill):
    X, y = clinic(share_ill, 1)
    predicted = classifier(Domain(*clinic(0.5, 0)), [0, 1]).fit(X).predict(X)
    # Standardising each site alone would call half of the rows ill.
    assert predicted.mean() == pytest.approx(share_ill, abs=0.17)
    assert np.mean(predicted == y) > 0.82


def test_one_column_in_other_units_is_told_from_a_shift():
    (theirs, their_y), (X, y) = clinic(0.5, 0), clinic(0.5, 1)
    source = Domain(theirs.assign(b=1.8 * theirs["b"] + 32), their_y)
    assert classifier(source, [0, 1]).fit(X).score(X, y) > 0.78
    means, deviations = np.array([[0, 0, 0, 5.0], [0.5, 0.2, 1, 190]]), np.ones((2, 4))
    deviations[1, 3] = 38
    assert in_other_units(means, deviations).tolist() == [False, False, False, True]


def test_a_doubtful_column_has_other_units_where_the_rest_do():
    deviations = np.array([[1.0] * 9, [1.5] + [100] * 8])
    assert in_other_units(deviations, deviations).all()
    deviations[1, 1:] = 1
    assert not in_other_units(deviations, deviations).any()


class TwoLanguages:
    """An encoder that gives a word and its translation one vector."""

    def encode(self, texts, **options):
        vectors = np.random.default_rng(0).normal(size=(60, 16))
        vectors[:, :3] += 1.5 * np.eye(3)[np.arange(60) % 3]
        return np.array(
            [vectors[[len(w) - 2 for w in t.split()]].sum(0) for t in texts]
        )


def texts(letter, seed):
    words = 3 * np.random.default_rng(seed).integers(20, size=(240, 6)) + CODES[:, None]
    return [" ".join(letter * (2 + word) for word in row) for row in words]


def test_an_encoder_links_texts_that_share_no_word():
    X, source = texts("a", 0), Domain(texts("b", 1), CODES)
    model = classifier(source, encoder=TwoLanguages()).fit(X)
    assert model.score(texts("a", 2), CODES) > 0.9
    with pytest.warns(UserWarning, match="no named column in common"):
        classifier(source).fit(X, mask_labels(CODES, 2, random_state=0))


def readings(seed):
    """Unnamed numbers about the same things as `texts`."""
    return np.random.default_rng(seed).normal(size=(240, 8)) + 3 * np.eye(3, 8)[CODES]


@pytest.fixture(scope="module")
def paired():
    return Domain(texts("b", 1), CODES, pairs=(texts("b", 2)[:60], readings(1)[:60]))


def test_pairs_link_different_kinds_of_data(paired):
    assert classifier(paired).fit(readings(0)).score(readings(2), CODES) > 0.85
    reverse = Domain(readings(0), CODES, pairs=paired.pairs[::-1])
    assert classifier(reverse).fit(texts("b", 3)).score(texts("b", 4), CODES) > 0.85


def test_pairs_carry_classes_that_only_resemble_the_targets(paired, corpus):
    source = replace(paired, y=np.array(["medicine", "banking", "football"])[CODES])
    model = classifier(source, corpus.classes, label_embeddings=corpus.vectors)
    truth = np.array(corpus.classes)[CODES]
    assert model.fit(readings(0)).score(readings(2), truth) > 0.85


def test_cross_validation_leaves_the_pairs_whole(paired):
    X, few = readings(0)[:60], mask_labels(CODES[:60], 2, missing_label=-1)
    cv = LabeledKFold(2, missing_label=-1)
    n_pairs = cross_val_score(
        classifier(paired, missing_label=-1),
        X,
        few,
        cv=cv,
        scoring=lambda model, X, y: model.source.pairs[1].X.shape[0],
    )
    assert n_pairs.tolist() == [60, 60]


def test_transfer_gain_spoils_the_pairs(paired):
    few = mask_labels(CODES, 3, missing_label=-1, random_state=0)
    model = classifier(paired, missing_label=-1, evidence="source", lsa_components=10)
    cv = LabeledKFold(2, missing_label=-1, random_state=0)
    results = transfer_gain(model, readings(0), few, cv=cv)
    assert results["variant"][-1] == "shuffled pairs"
    assert results["informative"][-1]


@pytest.mark.parametrize(
    ("side", "message"),
    [
        (readings(1)[:60, :5], "target side of pairs has 5 columns"),
        (texts("a", 0)[:60], "target side of pairs holds texts"),
        (np.full((60, 8), np.inf), "target side of pairs cannot be read.*infinity"),
    ],
)
def test_a_wrong_target_side_is_named(paired, side, message):
    source = replace(paired, pairs=(paired.pairs[0], side))
    with pytest.raises(ValueError, match=message):
        classifier(source).fit(readings(0))


def test_the_target_side_needs_the_targets_column_names():
    X, y = clinic(0.5, 0)
    source = Domain(X, y, pairs=(X[:20], X[:20].rename(columns={"a": "z"})))
    with pytest.raises(ValueError, match=r"target side.*lacks \['a'\] and has \['z'\]"):
        classifier(source, [0, 1]).fit(X)


@pytest.mark.parametrize("spoilt", ["labels", "pairs"])
def test_a_useless_paired_source_changes_nothing(paired, spoilt):
    theirs, ours = paired.pairs
    mismatched = (theirs, np.random.default_rng(0).permutation(ours.X))
    useless = {
        "labels": shuffled(paired, 0),
        "pairs": replace(paired, pairs=mismatched),
    }
    X, few = readings(0), mask_labels(CODES, 2, random_state=0)
    model, alone = (classifier(s).fit(X, few) for s in (useless[spoilt], None))
    assert model.evidence_weights_["source"] == 0
    assert np.mean(model.predict(X) == alone.predict(X)) > 0.98


def test_two_labels_a_class_expose_swapped_names():
    X, y = load_wine(return_X_y=True, as_frame=True)
    source, X, y = misnamed(Domain(X[::2], y[::2]), 0), X[1::2], y[1::2]
    # With no label, nothing can.
    assert classifier(source).fit(X).score(X, y) < 0.1
    few = mask_labels(y, 2, random_state=0)
    with pytest.warns(UserWarning, match="do not bear out the source"):
        model = classifier(source).fit(X, few)
    assert model.evidence_weights_["source"] == 0
    alone = classifier(None).fit(X, few)
    # The source's branch draws random numbers too, so the two runs differ a little.
    assert abs(model.predict_proba(X) - alone.predict_proba(X)).mean() < 0.03


def test_two_labels_a_class_expose_one_swapped_pair():
    X, y = make_blobs(400, 12, centers=5, random_state=0)
    X = pd.DataFrame(X, columns=list("abcdefghijkl"))
    swapped = np.array([1, 0, 2, 3, 4])[y]
    source, X, y = Domain(X[::2], swapped[::2]), X[1::2], y[1::2]
    few = mask_labels(y, 2, random_state=0)
    with pytest.warns(UserWarning, match="do not bear out the source"):
        model = classifier(source, range(5)).fit(X, few)
    assert model.evidence_weights_["source"] == 0


def test_a_source_finds_a_class_that_lies_between_two_others():
    rng = np.random.default_rng(0)
    theirs, ours = (
        pd.DataFrame({"size": 4 * CODES + rng.normal(size=240)}) for _ in range(2)
    )
    predicted = classifier(Domain(theirs, CODES)).fit(ours).predict(ours)
    assert np.mean(predicted[CODES == 1] == 1) > 0.6


def test_labels_of_one_class_cannot_contradict():
    assert not is_contradicted(np.eye(2)[[1] * 9], np.eye(2)[[0] * 9], 0.9)


def test_a_sound_source_survives_its_labels():
    source, data = two_sites(0)
    model = classifier(source, np.unique(data.y))
    model.fit(data.X, mask_labels(data.y, 2, random_state=0))
    assert model.evidence_weights_["source"] > model.evidence_weights_["neighbors"]


def test_the_error_of_a_correlation_is_that_of_permutations():
    rng = np.random.default_rng(0)
    scores, truth = rng.normal(size=(30, 3)) * [1, 2, 5], np.eye(3)[CODES[:30]]
    found = [correlation(scores, rng.permutation(truth))[0] for _ in range(2000)]
    assert correlation(scores, truth)[1] == pytest.approx(np.std(found), rel=0.05)


def test_a_huge_source_does_not_pass_on_a_trace_of_skill():
    truth = np.eye(2)[np.arange(200_000) % 2]
    noise = np.random.RandomState(0).normal(size=truth.shape)
    assert skill(noise + 0.04 * truth, truth) == 0
    assert skill(noise + 0.4 * truth, truth) > 0.15


def test_the_gaussian_slope_is_calibrated():
    truth = np.eye(4)[np.arange(8000) % 4]
    scores = truth + np.random.default_rng(0).normal(size=truth.shape)
    scores -= scores.mean(axis=1, keepdims=True)
    slope = gaussian_slope(correlation(scores, truth)[0], 4)
    # With unit noise, the scores themselves are the true logits.
    found = softmax(slope * scores / ONE_CLASS.root_mean_square(scores), axis=1)
    assert_allclose(found, softmax(scores, axis=1), atol=0.03)


def test_a_source_may_have_a_tag_that_none_of_its_rows_has():
    X = pd.DataFrame(readings(0), columns=[*"abcdefgh"])
    tags = np.eye(3, 4, dtype=int)[CODES]
    model = HeteroEmbeddingClassifier(source=Domain(X, tags), random_state=0)
    model.fit(X, np.where(np.arange(240)[:, None] < 9, tags, -1))
    assert model.evidence_weights_["source"] > 0
