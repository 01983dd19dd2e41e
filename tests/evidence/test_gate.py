"""The experts' common interface, and the gate that weighs them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris, load_wine, make_classification
from sklearn.linear_model import LogisticRegression

from benchmarks.common.folds import FOLDS, gate_for
from benchmarks.gate._episodes import Episode, task_of
from benchmarks.gate._objective import Objective, episode_loss
from skhet import Domain, HeteroEmbeddingClassifier, Teacher
from skhet.embedding._protocol import Pool
from skhet.evidence._experts import Expert, FixedScores
from skhet.evidence._gate import gate_blend, gate_outputs, load_gate
from skhet.evidence._gathering import gather_experts
from skhet.evidence._kinds import evidence_kinds
from skhet.evidence._opinions import ask_experts
from skhet.evidence._statistics import expert_terms
from skhet.evidence._weighing import weigh_opinions
from skhet.model_selection import mask_labels
from skhet.pretrained._pinned import PinnedEncoder
from skhet.target._family import ONE_CLASS, TAGS


def task_and_experts(classifier, X, y):
    task = task_of(classifier, Pool.prepare(classifier, X), y, wants_graph=True)
    return task, gather_experts(task, evidence_kinds("auto")).experts


@pytest.fixture(params=["texts", "table"])
def problem(request, text_classifier, corpus, blobs):
    if request.param == "texts":
        return text_classifier, corpus.X, corpus.y
    return HeteroEmbeddingClassifier(), blobs.X, blobs.y


def test_every_expert_is_informative_and_on_one_scale(problem):
    classifier, X, y = problem
    task, experts = task_and_experts(classifier, X, mask_labels(y, 5, random_state=0))
    opinions = ask_experts(task, experts, task.rows)
    truth = np.unique(y, return_inverse=True)[1][task.pool]
    for expert, scores in zip(experts, opinions.scores[:, task.pool], strict=True):
        assert np.mean(scores.argmax(axis=1) == truth) > 0.6, expert.kinds
        assert scores.std() == pytest.approx(1, abs=0.15), expert.kinds


def test_held_out_scores_know_nothing_of_random_labels():
    rng = np.random.default_rng(0)
    y = np.where(np.arange(400) < 300, rng.integers(2, size=400), None)
    task, experts = task_and_experts(
        HeteroEmbeddingClassifier(), rng.normal(size=(400, 30)), y
    )
    opinions = ask_experts(task, experts, task.rows)
    assert (opinions.scores[:, :300].argmax(axis=2) == task.codes).mean(
        axis=1
    ).max() > 0.95
    assert (opinions.held_out.argmax(axis=2) == task.codes).mean(axis=1).max() < 0.6


@pytest.mark.parametrize(("noise", "low", "high"), [(0.3, 0.5, 1), (1000, 0, 0.1)])
def test_a_kind_that_the_gate_has_never_met_is_judged_by_its_scores(noise, low, high):
    def share(seed):
        X, y = make_classification(400, 20, random_state=seed)
        few = mask_labels(y, 25, random_state=seed)
        task, experts = task_and_experts(HeteroEmbeddingClassifier(), X, few)
        scores = np.eye(2)[y] + noise * np.random.default_rng(seed).normal(
            size=(400, 2)
        )
        finds = np.ones(2, dtype=bool)
        experts.append(
            Expert(("new",), task.views[0], FixedScores(scores), finds=finds)
        )
        opinions = ask_experts(task, experts, task.rows)
        terms = expert_terms(task, experts, opinions)
        weights = weigh_opinions(terms, opinions, load_gate()).weights
        return weights[-1] / weights.sum()

    # Fifty labels can agree with noise by chance, so one draw says little.
    assert low < np.median([share(seed) for seed in range(7)]) < high


def test_the_gate_is_fitted_on_the_formula_that_it_is_used_in(blobs):
    task, experts = task_and_experts(HeteroEmbeddingClassifier(), blobs.X, blobs.few)
    opinions = ask_experts(task, experts, task.rows)
    leanings = np.random.default_rng(1).normal(size=opinions.means.shape)
    opinions = replace(opinions, leanings=leanings)
    terms, truth = expert_terms(task, experts, opinions), np.eye(3)[blobs.codes]
    tags = terms | {"tags": np.ones(len(experts))}
    episodes = [
        Episode("blobs", 3, experts, terms, opinions, truth),
        Episode("tags", 3, experts, tags, replace(opinions, family=TAGS), truth),
    ]
    objective, rng = Objective(episodes), np.random.default_rng(0)
    objective.penalties[:] = 0
    coef, step = rng.normal(size=(2, *objective.is_free.shape)) * objective.is_free / 30
    gate, expected = dict(zip(objective.names, coef.tolist(), strict=True)), 0
    for episode, worth in zip(episodes, objective.worths, strict=True):
        blend = gate_blend(gate_outputs(episode.terms, gate), opinions)
        logits = blend.logits(opinions.scores)
        expected += worth * episode_loss(logits, truth, episode.opinions.family)[0]
    total, gradient = objective(coef)
    assert total == pytest.approx(expected, rel=1e-5)
    slope = (objective(coef + step / 50)[0] - objective(coef - step / 50)[0]) * 25
    assert np.vdot(gradient, step) == pytest.approx(slope, rel=0.01)


def test_every_term_of_the_gate_is_one_that_the_code_makes(blobs, corpus, make_bert):
    """A term whose name the code no longer makes would be ignored in silence."""
    teacher = Teacher(LogisticRegression().fit(blobs.X, blobs.y))
    table = pd.DataFrame(blobs.X, columns=list("abcdef"))
    with_models = HeteroEmbeddingClassifier(source=[Domain(table, blobs.y), teacher])
    with_layers = HeteroEmbeddingClassifier(
        encoder=PinnedEncoder(str(make_bert()), "", (1, 2))
    )
    made = set()
    for classifier, X, y, guesses in [
        (with_models, table, blobs.few, blobs.y),
        (with_layers, corpus.X, corpus.few, None),
    ]:
        pool = Pool.prepare(classifier, X)
        task = task_of(classifier, pool, y, guesses, wants_graph=True)
        experts = gather_experts(task, evidence_kinds("auto")).experts
        made |= set(expert_terms(task, experts, ask_experts(task, experts, task.rows)))
    for gate in [load_gate(), *map(gate_for, range(len(FOLDS)))]:
        assert set(gate) - made == set()


def test_the_loss_is_finite_when_rows_differ_widely_in_their_logits():
    logits = np.array([[300, 290], [0, 1]], dtype=np.float32)
    truth = np.eye(2, dtype=np.float32)
    loss, slope = episode_loss(logits, truth, ONE_CLASS)
    shifted = logits - logits.max(axis=1, keepdims=True)
    assert loss == pytest.approx(episode_loss(shifted, truth, ONE_CLASS)[0])
    assert np.isfinite(slope).all()


def proba(X, y, X_test):
    return HeteroEmbeddingClassifier(random_state=0).fit(X, y).predict_proba(X_test)


@pytest.mark.parametrize("loader", [load_iris, load_wine])
@pytest.mark.parametrize("n_copies", [2, 3, 12])
def test_copies_of_the_columns_change_little(loader, n_copies):
    X, y = loader(return_X_y=True)
    few, wide = mask_labels(y, 3, random_state=0), np.tile(X, n_copies)
    assert abs(proba(wide, few, wide) - proba(X, few, X)).mean() < 0.03


def test_one_more_column_is_no_cliff():
    X, y = load_iris(return_X_y=True)
    few, tables = (
        mask_labels(y, 3, random_state=0),
        [np.tile(X, 3)[:, :n] for n in range(8, 13)],
    )
    found = np.array([proba(table, few, table) for table in tables])
    assert abs(np.diff(found, axis=0)).mean(axis=(1, 2)).max() < 0.04


@pytest.mark.parametrize("limit", ["MAX_KERNEL_ROWS", "MAX_SAMPLE_ROWS", None])
def test_one_more_row_is_no_cliff(monkeypatch, limit):
    X, y = make_classification(300, 8, n_informative=4, n_classes=3, random_state=0)
    if limit:
        monkeypatch.setattr(f"skhet._constants.{limit}", 150)
    # Without a limit, the row is the first that has no label.
    more = y[:151] if limit else np.where(np.arange(151) < 150, y[:151], None)
    assert_allclose(
        abs(proba(X[:150], y[:150], X) - proba(X[:151], more, X)).mean(), 0, atol=0.04
    )


def test_a_grid_of_widths_and_margins_gives_six_models(problem):
    classifier, X, y = problem
    few = mask_labels(y, 3, random_state=0)
    found = [
        classifier.set_params(n_components=width, margin=margin, random_state=0)
        .fit(X, few)
        .predict_proba(X)
        for width in (20, 80, 320)
        for margin in (0.1, 0.5)
    ]
    assert min(abs(a - b).max() for i, a in enumerate(found) for b in found[:i]) > 0.005
