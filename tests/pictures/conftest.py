import numpy as np
import pytest
from sklearn.utils import Bunch

COLOURS = np.array(["ruby", "jade", "lapis"], dtype=object)


class MeanColour:
    """An encoder that needs no download, and remembers what it was shown."""

    def __init__(self):
        self.seen = []
        self.gain = 1

    def encode(self, images):
        self.seen += images
        means = [np.asarray(image).mean(axis=(0, 1)) for image in images]
        return self.gain * np.array(means) / 255

    def __getstate__(self):
        return vars(self) | {"seen": []}


@pytest.fixture
def encoder():
    return MeanColour()


@pytest.fixture(scope="session")
def stones(tmp_path_factory):
    """Ninety files in three colours, with a caption and a useless weight for each."""
    pillow = pytest.importorskip("PIL.Image")
    folder = tmp_path_factory.mktemp("stones")
    rng = np.random.default_rng(0)
    codes = np.arange(90) % 3
    paths = []
    for row, code in enumerate(codes):
        colour = rng.integers(0, 80, 3) + 140 * np.eye(3, dtype=int)[code]
        pixels = colour + rng.integers(0, 30, (12, 16, 3))
        paths.append(str(folder / f"secret{row:02}.png"))
        pillow.fromarray(pixels.astype(np.uint8)).save(paths[-1])
    words = [["red", "crimson"], ["green", "olive"], ["blue", "navy"]]
    shapes = ["round", "flat", "small", "large", "rough"]
    y = COLOURS[codes]
    return Bunch(
        paths=paths,
        y=y,
        few=np.where(np.arange(90) < 9, y, None),
        captions=[
            f"a {rng.choice(shapes)} and {rng.choice(words[code])} stone from the river"
            for code in codes
        ],
        weights=rng.normal(50_000, 10_000, 90),
    )
