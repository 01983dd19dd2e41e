"""What the combiner relies on, checked for every kind of evidence."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skhet.data._targets import read_targets
from skhet.embedding._inputs import read_label_space
from skhet.embedding._protocol import prepare
from skhet.evidence._base import Context, ZeroShotEvidence
from skhet.evidence._combiner import combine
from skhet.evidence._kinds import KINDS
from skhet.evidence._labelled import LabelledRowsEvidence
from skhet.evidence._weighting import spread
from skhet.model_selection import mask_labels
from skhet.preparation._cache import PreparationCache

ALL_KINDS = [LabelledRowsEvidence, *KINDS.values()]


@pytest.fixture
def context(text_classifier, corpus):
    data = prepare(text_classifier, PreparationCache(corpus.X))
    targets = read_targets(mask_labels(corpus.y, 5, random_state=0), len(corpus.y))
    labels = read_label_space(text_classifier, targets, corpus.vectors)
    return Context(data, labels, wants_graph=True)


def gathered(kind, context):
    (evidence,) = kind.gather(context).values()
    return evidence


def accuracy(scores, rows, corpus):
    return np.mean(np.array(corpus.classes)[scores.argmax(axis=1)] == corpus.y[rows])


@pytest.mark.parametrize("kind", ALL_KINDS)
def test_scores_are_informative_and_on_one_scale(kind, context, corpus):
    evidence, given = gathered(kind, context), context.given
    assert evidence.default_weight > 0
    for scores, rows in [
        (evidence.held_out_scores(), given.rows),
        (evidence.scores(given, on_pool=True), context.pool),
    ]:
        assert scores.shape == (len(rows), 3)
        assert spread(scores) == pytest.approx(1, abs=0.25)
        assert accuracy(scores, rows, corpus) > 0.7
    assert accuracy(evidence.scores(given, on_pool=False), given.rows, corpus) > 0.7


@pytest.mark.parametrize("kind", ALL_KINDS)
def test_a_held_out_row_is_scored_without_its_own_label(kind, context):
    # A row's weight can only reach its own score if the row was trained on.
    target, row = context.labels.target, context.given.rows[0]
    weights = np.where(np.arange(len(target.weights)) == row, 50.0, 1.0)
    labels = replace(context.labels, target=replace(target, weights=weights))
    changed = Context(context.data, labels, wants_graph=True)
    before, after = (gathered(kind, c).held_out_scores()[0] for c in (context, changed))
    assert_allclose(before / spread(before[None]), after / spread(after[None]), 1e-4)


@pytest.mark.parametrize("kind", ALL_KINDS)
def test_it_says_truly_whether_it_needs_labels(kind, context):
    evidence, given = gathered(kind, context), context.given
    wrong = given._replace(codes=(given.codes + 1) % 3)
    scores = [evidence.scores(examples, on_pool=True) for examples in (given, wrong)]
    assert np.allclose(*scores) != kind.needs_labels
    assert (evidence.column_map is None) == kind.needs_labels


def test_the_combiner_weighs_a_kind_that_it_has_never_met(context, corpus):
    class Reversed(ZeroShotEvidence):
        @classmethod
        def gather(cls, context):
            names = gathered(KINDS["names"], context).column_map
            return {"reversed": cls(context, names.positions, -names.coef, 1.0)}

    evidence = KINDS["neighbors"].gather(context) | Reversed.gather(context)
    result = combine(context, evidence)
    assert result.weights["reversed"] < 0.8 < result.weights["neighbors"]
    assert accuracy(result.logits, result.rows, corpus) > 0.9
