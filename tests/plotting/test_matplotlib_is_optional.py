import subprocess
import sys

import pytest

from skhet.plotting import (
    LabelSimilarityDisplay,
    ProjectionDisplay,
    QueryCurveDisplay,
    TransferGainDisplay,
)


def test_importing_the_displays_does_not_import_matplotlib():
    code = "import sys, skhet.plotting; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    "display", [ProjectionDisplay, QueryCurveDisplay, TransferGainDisplay]
)
def test_missing_matplotlib_is_named_before_any_work(display, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        display.from_estimator("never used", None, None)


def test_missing_matplotlib_is_named_when_drawing(shop, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        LabelSimilarityDisplay.from_estimator(shop.classifier)
