import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from skhet.inspection import explain
from skhet.plotting import ExplanationDisplay

RESULTS = pd.DataFrame(
    [(3, "fee", "$5", 2.0), (3, "card", "visa", 1.0), (3, "fee", "free", -1.0)],
    columns=["row", "label", "feature", "contribution"],
)


def ticks(display):
    return [tick.get_text() for tick in display.ax_.get_yticklabels()]


def test_the_bars_are_the_rows_contributions(blobs):
    model = LogisticRegression().fit(blobs.X, blobs.y)
    expected = explain(model, blobs.X, n_features=3).query("row == 4")
    display = ExplanationDisplay.from_estimator(model, blobs.X, row=4, n_features=3)
    assert ticks(display) == expected.feature.tolist()
    assert_allclose([bar.get_width() for bar in display.bars_], expected.contribution)
    assert display.ax_.get_title() == f"Predicted: {model.predict(blobs.X)[4]}"
    with pytest.raises(ValueError, match="row == 90, must be <= 89"):
        ExplanationDisplay.from_estimator(model, blobs.X, row=90)


def test_tags_are_grouped_and_the_sign_has_a_colour():
    display = ExplanationDisplay.from_results(RESULTS)
    assert ticks(display) == ["fee: $5", "fee: free", "card: visa"]
    first, against, last = (bar.get_facecolor() for bar in display.bars_)
    assert first == last != against
    with pytest.raises(ValueError, match="nothing for row 1"):
        ExplanationDisplay.from_results(RESULTS, row=1)
