import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression

from skhet import ProactiveLearner
from skhet.model_selection import query_curve
from skhet.plotting import QueryCurveDisplay

RESULTS = {
    "strategy": ["_mine", "$\\frac$", "_mine", "$\\frac$"],
    "n_labels": [20, 10, 10, 20],
    "mean_test_score": [0.8, 0.5, 0.6, 0.7],
    "std_test_score": [0.05, 0.2, 0.1, 0.0],
}


def legend(display):
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


@pytest.mark.parametrize("container", [dict, pd.DataFrame])
def test_curves_and_bands(container):
    display = QueryCurveDisplay.from_results(container(RESULTS))
    display.figure_.canvas.draw()  # as a formula, the second name would raise
    assert legend(display) == ["_mine", "$\\frac$"]
    assert_allclose(display.lines_["_mine"].get_xydata(), [[10, 0.6], [20, 0.8]])
    corners = display.bands_["_mine"].get_paths()[0].vertices.round(6).tolist()
    assert set(map(tuple, corners)) == {(10, 0.5), (10, 0.7), (20, 0.75), (20, 0.85)}


def test_a_second_display_shares_the_axes_and_legend():
    first = QueryCurveDisplay.from_results(RESULTS)
    first.ax_.axhline(0.9)
    more = RESULTS | {"strategy": ["a", "b", "a", "b"]}
    second = QueryCurveDisplay.from_results(more, ax=first.ax_, bands=False)
    assert legend(second) == ["_mine", "$\\frac$", "a", "b"]
    assert len(second.ax_.collections) == 2
    lines = [*first.lines_.values(), *second.lines_.values()]
    assert len({line.get_color() for line in lines}) == 4
    assert len({line.get_marker() for line in lines}) == 4


def test_from_estimator_draws_what_query_curve_returns():
    X, y = load_wine(return_X_y=True)
    classifier = LogisticRegression(solver="newton-cholesky")
    learner = ProactiveLearner(classifier, budget=12, batch_size=6, random_state=0)
    options = {"strategies": ["random"], "cv": 2, "scoring": "balanced_accuracy"}
    display = QueryCurveDisplay.from_estimator(learner, X, y, **options)
    expected = query_curve(learner, X, y, **options)["mean_test_score"]
    assert_allclose(display.lines_["random"].get_ydata(), expected)
    assert display.ax_.get_ylabel() == "Balanced accuracy"


def test_results_of_another_function_are_refused():
    with pytest.raises(ValueError, match=r"query_curve returns.*'n_labels'"):
        QueryCurveDisplay.from_results({"strategy": []})
