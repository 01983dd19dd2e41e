import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

from skhet.plotting import LabelSimilarityDisplay


def ticks(labels):
    return [label.get_text() for label in labels]


def test_cells_are_cosines_of_source_rows_and_target_columns(shop):
    display = LabelSimilarityDisplay.from_estimator(shop.classifier)
    assert_allclose(display.im_.get_array(), [[0.6, 0, 0.8], [0, 1, 0]], atol=1e-6)
    assert ticks(display.ax_.get_yticklabels()) == ["bargain", "luxury"]
    assert ticks(display.ax_.get_xticklabels()) == ["$5-$10", "$\\frac$", "_free"]
    assert display.text_[0, 2].get_text() == "0.80"
    assert display.text_[0, 2].get_position() == (2, 0)
    assert [text.get_color() for text in display.text_[1, :2]] == ["black", "white"]


def test_terms_of_the_domain_and_of_the_classifier(shop):
    display = LabelSimilarityDisplay.from_estimator(shop.classifier, show_terms=True)
    assert display.source_labels == ["bargain", "dear"]
    assert display.target_labels == ["cheap", "dear", "_free"]


def test_source_by_name_is_drawn_as_typed(shop):
    display = LabelSimilarityDisplay.from_estimator(shop.classifier, source="$b_$")
    display.figure_.canvas.draw()  # as formulas, these labels would raise
    assert display.source_labels == ["$1^$2", "gift"]
    assert display.ax_.get_ylabel() == "Source: $b_$"


def test_target_against_itself_needs_no_source(shop):
    alone = clone(shop.classifier).set_params(source=None).fit(shop.X, shop.few)
    display = LabelSimilarityDisplay.from_estimator(alone, source=None)
    assert_allclose(display.similarity, np.eye(3), atol=1e-6)
    with pytest.raises(ValueError, match="no source"):
        LabelSimilarityDisplay.from_estimator(alone)


def test_plot_options(shop, pyplot):
    figure, ax = pyplot.subplots()
    display = LabelSimilarityDisplay.from_estimator(
        shop.classifier, ax=ax, include_values=False, colorbar=False, im_kw={"vmin": 0}
    )
    assert figure.axes == [display.ax_]
    assert display.text_ is None
    assert display.im_.get_clim() == pytest.approx((0, 1))


def test_many_classes_get_no_numbers():
    display = LabelSimilarityDisplay(
        np.zeros((31, 1)), source_labels=list(map(str, range(31))), target_labels=["a"]
    )
    assert display.plot().text_ is None


def test_bad_input(shop):
    with pytest.raises(NotFittedError):
        LabelSimilarityDisplay.from_estimator(clone(shop.classifier))
    with pytest.raises(TypeError, match="got LogisticRegression"):
        LabelSimilarityDisplay.from_estimator(LogisticRegression().fit(shop.X, shop.y))
    with pytest.raises(ValueError, match="position below 2"):
        LabelSimilarityDisplay.from_estimator(shop.classifier, source=2)
    with pytest.raises(ValueError, match="1 source_labels"):
        LabelSimilarityDisplay(np.eye(2), source_labels="a", target_labels="bc").plot()
