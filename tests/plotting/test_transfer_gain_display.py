import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine

from skhet import HeteroEmbeddingClassifier
from skhet.model_selection import LabeledKFold, mask_labels, transfer_gain
from skhet.plotting import TransferGainDisplay

RESULTS = {
    "variant": ["full", "no names", "no source", "$\\frac$"],
    "gain": [0, 0.1, 0.01, -0.05],
    "gain_low": [0, 0.04, -0.02, -0.08],
    "gain_high": [0, 0.12, 0.04, -0.01],
}


@pytest.mark.parametrize("container", [dict, pd.DataFrame])
def test_each_interval_is_drawn_beside_its_variant(container, pyplot):
    _, ax = pyplot.subplots()
    display = TransferGainDisplay.from_results(container(RESULTS), ax=ax)
    display.figure_.canvas.draw()  # as a formula, the last name would raise
    assert [t.get_text() for t in ax.get_yticklabels()] == RESULTS["variant"][1:]
    assert len(display.errorbars_) == 3
    for row, (point, _, (bar,)) in enumerate(display.errorbars_):
        assert_allclose(
            point.get_xydata().astype(float), [[RESULTS["gain"][row + 1], row]]
        )
        ends = [[RESULTS[key][row + 1], row] for key in ("gain_low", "gain_high")]
        assert_allclose(bar.get_segments()[0], ends)


def test_the_verdict_follows_the_interval():
    display = TransferGainDisplay.from_results(RESULTS)
    assert [text.get_text() for text in display.ax_.get_legend().get_texts()] == [
        "full model is better",
        "no clear difference",
        "full model is worse",
    ]
    assert len({bar.lines[0].get_color() for bar in display.errorbars_}) == 3


def test_from_estimator_draws_what_transfer_gain_returns():
    X, y = load_wine(return_X_y=True)
    few = mask_labels(y, 4, missing_label=-1, random_state=0)
    classifier = HeteroEmbeddingClassifier(missing_label=-1)
    cv = LabeledKFold(2, missing_label=-1, random_state=0)
    options = {"cv": cv, "scoring": "neg_log_loss"}
    display = TransferGainDisplay.from_estimator(classifier, X, few, **options)
    expected = transfer_gain(classifier, X, few, **options)["gain_low"][1:]
    assert_allclose(display.gain_low, expected)
    assert display.ax_.get_xlabel().startswith("Negative log loss")


def test_bad_input():
    with pytest.raises(ValueError, match=r"transfer_gain returns.*'gain_low'"):
        TransferGainDisplay.from_results({"variant": [], "gain": []})
    with pytest.raises(ValueError, match="no variant"):
        TransferGainDisplay.from_results({k: v[:1] for k, v in RESULTS.items()})


def test_verdicts_stand_beside_the_gains():
    results = RESULTS | {"verdict": ["", "adds", "", "harms"]}
    texts = TransferGainDisplay.from_results(results).ax_.texts
    assert [t.get_text() for t in texts] == ["+0.100  adds", "+0.010", "-0.050  harms"]
