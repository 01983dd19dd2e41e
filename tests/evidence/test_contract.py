"""What the combiner relies on, checked for every kind of evidence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skhet.data._folds import deal_folds
from skhet.embedding._label_space import read_label_space
from skhet.embedding._protocol import prepare
from skhet.evidence._base import ZeroShotEvidence
from skhet.evidence._combiner import combine
from skhet.evidence._context import Context
from skhet.evidence._discriminant import DiscriminantEvidence
from skhet.evidence._kinds import KINDS
from skhet.evidence._labelled import LabelledRowsEvidence
from skhet.evidence._propagation import LabelPropagation
from skhet.evidence._weighting import spread
from skhet.model_selection import mask_labels
from skhet.preparation._cache import PreparationCache

ALL_KINDS = [
    LabelledRowsEvidence,
    DiscriminantEvidence,
    LabelPropagation,
    *KINDS.values(),
]


@pytest.fixture
def context(text_classifier, corpus, monkeypatch):
    monkeypatch.setattr("skhet.evidence._propagation._MIN_LOCALITY", 0)
    data = prepare(text_classifier, PreparationCache(corpus.X))
    few = mask_labels(corpus.y, 5, random_state=0)
    labels = read_label_space(text_classifier, few, len(few))
    return Context(data, labels, wants_graph=True)


def gathered(kind, context):
    if kind is DiscriminantEvidence:  # which would wait for a narrow table
        return kind(context, 1.0)
    (found,) = kind.gather(context).values()
    return found[0]


def accuracy(scores, rows, corpus):
    return np.mean(np.array(corpus.classes)[scores.argmax(axis=1)] == corpus.y[rows])


@pytest.mark.parametrize("kind", ALL_KINDS)
def test_scores_are_informative_and_on_one_scale(kind, context, corpus):
    evidence, given = gathered(kind, context), context.given
    folds = deal_folds(given.codes, 5, restart=True)
    assert evidence.default_weight > 0
    for scores, rows in [
        (evidence.held_out_scores(given, folds), context.labelled),
        (evidence.pool_scores(given), context.pool),
    ]:
        assert scores.shape == (len(rows), 3)
        assert spread(scores) == pytest.approx(1, abs=0.25)
        assert accuracy(scores, rows, corpus) > 0.7


@pytest.mark.parametrize("kind", ALL_KINDS)
def test_a_held_out_row_is_scored_without_its_own_label(kind, context):
    evidence, given = gathered(kind, context), context.given
    folds = deal_folds(given.codes, 5, restart=True)
    # The first fold has one row of each class, so their labels can change places.
    codes = np.where(folds == 0, (given.codes + 1) % 3, given.codes)
    before, after = (
        evidence.held_out_scores(examples, folds)[folds == 0]
        for examples in (given, given._replace(codes=codes))
    )
    assert_allclose(before / spread(before), after / spread(after), atol=1e-4)


@pytest.mark.parametrize("kind", ALL_KINDS)
def test_it_says_truly_whether_it_needs_labels(kind, context):
    evidence, given = gathered(kind, context), context.given
    wrong = given._replace(codes=(given.codes + 1) % 3)
    scores = [evidence.pool_scores(examples) for examples in (given, wrong)]
    assert np.allclose(*scores) != kind.needs_labels
    assert (evidence.column_map is None) == kind.needs_labels


def test_the_combiner_weighs_a_kind_that_it_has_never_met(context, corpus):
    class Reversed(ZeroShotEvidence):
        @classmethod
        def gather(cls, context):
            names = gathered(KINDS["names"], context).column_map
            return {"reversed": [cls(context, names.positions, -names.coef, 1.0)]}

    evidence = KINDS["neighbors"].gather(context) | Reversed.gather(context)
    result = combine(context, evidence)
    assert result.weights["reversed"] < 0.8 < result.weights["neighbors"]
    assert accuracy(result.logits, result.rows, corpus) > 0.9


@pytest.mark.parametrize("kind", [LabelledRowsEvidence, *KINDS.values()])
def test_tag_scores_are_informative_and_held_out(kind, context, corpus):
    evidence, given = gathered(kind, context), context.given
    targets = np.eye(3)[given.codes] - 1 / 3
    scores = evidence.tag_scores(given, targets)
    assert accuracy(scores, np.r_[context.labelled, context.pool], corpus) > 0.7
    targets[0] *= -1
    assert_allclose(evidence.tag_scores(given, targets)[0], scores[0], atol=1e-6)


def test_evidence_that_barely_counts_does_not_overrule_the_labels(corpus, context):
    names = gathered(KINDS["names"], context).column_map
    wrong = np.roll(names.coef, 1, axis=1)
    # Light labels, which the first prototypes could outweigh.
    context.given = context.given._replace(weights=context.given.weights / 10)
    learnt = {"rows": [gathered(LabelledRowsEvidence, context)]}
    faint = {"faint": [KINDS["names"](context, names.positions, wrong, 0.01)]}
    without, with_it = (
        accuracy(combine(context, evidence).logits, context.pool, corpus)
        for evidence in (learnt, learnt | faint)
    )
    assert with_it > without - 0.02 > 0.7
