import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import pairwise_distances_argmin
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.random_projection import GaussianRandomProjection

from skhet import Domain, HeteroEmbeddingClassifier, ProactiveLearner
from skhet.model_selection import LabeledKFold
from skhet.plotting import ProjectionDisplay

FAST = {"tsne_kw": {"method": "exact", "max_iter": 300, "perplexity": 5}}


def drawn_labels(display):
    return np.array(display.target_labels)[display.target_codes]


def test_rows_lie_by_the_term_of_their_class(shop):
    display = ProjectionDisplay.from_estimator(shop.classifier, shop.X, shop.few)
    assert_array_equal(drawn_labels(display), shop.y)
    assert_array_equal(display.labelled, np.not_equal(shop.few, None))
    nearest = pairwise_distances_argmin(
        display.target_points, display.target_label_points
    )
    assert_array_equal(nearest, display.target_codes)
    nearest = pairwise_distances_argmin(
        display.source_points, display.source_label_points
    )
    assert_array_equal(
        np.array(display.source_labels)[nearest], shop.classifier.source[0].y
    )
    counts = {name: len(dots.get_offsets()) for name, dots in display.scatters_.items()}
    assert counts == {
        "source row": 40,
        "target row, predicted": 48,
        "target row, labelled": 12,
        "source label": 2,
        "target label": 3,
    }


def test_a_loaded_model_shows_its_sources_labels_without_rows(shop):
    loaded = pickle.loads(pickle.dumps(shop.classifier))
    display = ProjectionDisplay.from_estimator(loaded, shop.X, max_samples=9, **FAST)
    assert {"source label", "source row"} & {*display.scatters_} == {"source label"}


def test_a_given_label_wins_over_the_prediction(shop):
    wrong = np.roll(shop.y, 1)
    display = ProjectionDisplay.from_estimator(shop.classifier, shop.X, wrong, **FAST)
    assert_array_equal(drawn_labels(display), wrong)
    assert_allclose(
        display.scatters_["target row, labelled"].get_facecolors(),
        display.scatters_["target label"].get_facecolors()[display.target_codes],
    )


def test_names_are_drawn_as_typed(shop):
    display = ProjectionDisplay.from_estimator(
        shop.classifier, shop.X, source=1, **FAST
    )
    display.figure_.canvas.draw()  # as formulas, these labels would raise
    names = [text.get_text() for text in display.text_]
    assert names == ["$5-$10", "$\\frac$", "_free", "$1^$2", "gift"]


def test_sampling_keeps_the_labelled_rows_and_repeats(shop):
    first, second = (
        ProjectionDisplay.from_estimator(
            shop.classifier, shop.X, shop.few, max_samples=15, **FAST
        )
        for _ in range(2)
    )
    assert len(first.target_points) == len(first.source_points) == 15
    assert first.labelled.sum() == 12
    assert_array_equal(first.target_points, second.target_points)


@pytest.mark.parametrize(
    "container", [sparse.coo_matrix, pd.DataFrame, np.ndarray.tolist]
)
def test_containers(shop, container):
    display = ProjectionDisplay.from_estimator(
        shop.classifier, container(shop.X), source=None, **FAST
    )
    assert_array_equal(drawn_labels(display), shop.y)
    assert display.source_points is None


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: GridSearchCV(model, {}, cv=LabeledKFold(2)),
        ProactiveLearner,
    ],
)
def test_pipeline_inside_a_search_or_learner(shop, wrap):
    projection = GaussianRandomProjection(4, random_state=0)
    pipeline = make_pipeline(projection, "passthrough", HeteroEmbeddingClassifier())
    model = wrap(pipeline).fit(shop.X, shop.few)
    display = ProjectionDisplay.from_estimator(model, shop.X, **FAST)
    assert_array_equal(drawn_labels(display), model.predict(shop.X))


def test_a_few_texts_of_two_classes():
    texts = ["goal for Paris", "Paris goal", "euro shares", "euro falls"]
    classifier = HeteroEmbeddingClassifier(
        vectorizer=TfidfVectorizer(),
        source=Domain(
            ["but de Paris", "Paris gagne", "un euro", "euro bas"], list("aabb")
        ),
        evidence=None,
    ).fit(texts, list("aabb"))
    display = ProjectionDisplay.from_estimator(classifier, texts)
    assert drawn_labels(display).tolist() == list("aabb")
    assert display.source_points.shape == (4, 2)
    assert np.isfinite(display.target_points).all()


def test_twenty_crowded_classes_have_own_colours_and_separate_names():
    points = np.random.RandomState(0).normal(size=(20, 2))
    display = ProjectionDisplay(
        target_points=2 * points,
        target_codes=np.arange(20),
        target_labels=[f"newsgroup number {i}" for i in range(20)],
        target_label_points=points,
    ).plot()
    display.figure_.canvas.draw()
    boxes = [text.get_bbox_patch().get_window_extent() for text in display.text_]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    colours = display.scatters_["target label"].get_facecolors()
    assert len(np.unique(colours, axis=0)) == 20


def test_bad_input(shop):
    with pytest.raises(ValueError, match=r"does not know: \['other'\]"):
        ProjectionDisplay.from_estimator(shop.classifier, shop.X, ["other"] * 60)
    with pytest.raises(ValueError, match="inconsistent"):
        ProjectionDisplay.from_estimator(shop.classifier, shop.X, shop.y[1:])
    with pytest.raises(ValueError, match="max_samples"):
        ProjectionDisplay.from_estimator(shop.classifier, shop.X, max_samples=0)
    alone = clone(shop.classifier).set_params(source=None).fit(shop.X, shop.few)
    with pytest.raises(ValueError, match="no source"):
        ProjectionDisplay.from_estimator(alone, shop.X, source="news")
