"""Pictures are read as a viewer shows them, and a bad one is named."""

import io
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skhet import Domain, Featurizer, HeteroEmbeddingClassifier

Image = pytest.importorskip("PIL.Image")


def as_file(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


@pytest.fixture(params=["bytes", "path", "PIL"])
def shown(request, encoder, tmp_path):
    """Gives the pixels that an encoder gets of a file's content."""

    def show(content):
        cell = content
        if request.param == "path":
            cell = tmp_path / "picture.png"
            cell.write_bytes(content)
        elif request.param == "PIL":
            cell = Image.open(io.BytesIO(content))
        Featurizer(image_encoder=encoder).fit([cell])
        assert encoder.seen[-1].mode == "RGB"
        assert not encoder.seen[-1].getexif()
        return np.asarray(encoder.seen[-1]).astype(int)

    return show


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize(("orientation", "n_turns"), [(3, 2), (6, 1), (8, 3)])
def test_a_turned_picture_stands_upright(shown, format, orientation, n_turns):
    upright = np.zeros((32, 48, 3), dtype=np.uint8)
    upright[:16, :16] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = Image.fromarray(np.rot90(upright, n_turns))
    content = as_file(stored, format, exif=exif, lossless=True)
    assert_allclose(shown(content), upright, atol=30)


def with_palette():
    image = Image.new("P", (8, 8), 1)
    image.putpalette([0, 0, 0, 200, 100, 50])
    return image


def deep(value, dtype):
    return Image.fromarray(np.full((8, 8), value, dtype=dtype))


MODES = {
    "grey": (as_file(Image.new("L", (8, 8), 90)), (90, 90, 90)),
    "one bit": (as_file(Image.new("1", (8, 8), 1)), (255, 255, 255)),
    "16 bits": (as_file(deep(90 * 257, np.uint16)), (90, 90, 90)),
    "32 bits": (as_file(deep(90 * 257, np.int32), "TIFF"), (90, 90, 90)),
    "floats": (as_file(deep(0.4, np.float32), "TIFF"), (102, 102, 102)),
    "palette": (as_file(with_palette(), "GIF"), (200, 100, 50)),
    "clear palette": (as_file(with_palette(), transparency=1), (255, 255, 255)),
    "clear": (as_file(Image.new("RGBA", (8, 8), (0, 0, 0, 0))), (255, 255, 255)),
    "half clear": (as_file(Image.new("LA", (8, 8), (0, 128))), (127, 127, 127)),
    "clear colour": (
        as_file(Image.new("RGB", (8, 8), (1, 2, 3)), transparency=(1, 2, 3)),
        (255, 255, 255),
    ),
    "CMYK": (as_file(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG"), (255, 0, 0)),
    "bad profile": (
        as_file(Image.new("RGB", (8, 8), (9, 99, 199)), icc_profile=b"none"),
        (9, 99, 199),
    ),
    "bad EXIF": (
        as_file(Image.new("RGB", (8, 8), (9, 99, 199)), exif=b"Exif\0\0broken"),
        (9, 99, 199),
    ),
}


@pytest.mark.parametrize("mode", MODES)
def test_each_mode_has_the_colour_that_a_viewer_shows(shown, mode):
    content, colour = MODES[mode]
    assert_allclose(shown(content)[4, 4], colour, atol=2)


def test_a_large_picture_is_shrunk(shown):
    assert shown(as_file(Image.new("L", (3300, 2200)), "JPEG")).shape == (1024, 1536, 3)


def test_the_users_image_stays_as_it_is(encoder):
    image = Image.new("RGB", (1100, 1100), "red")
    image.info["comment"] = "mine"
    Featurizer(image_encoder=encoder).fit([image])
    assert (image.size, image.info) == ((1100, 1100), {"comment": "mine"})


def png_that_claims(width, height):
    """Its data is for one pixel, so decoding it would be another error."""
    content = as_file(Image.new("L", (1, 1)))
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


def write_too_many_bytes(path):
    with path.open("wb") as file:
        file.truncate(100_000_001)


NOISE = np.random.default_rng(0).integers(0, 256, (64, 64), dtype=np.uint8)
FAULTS = {
    "is missing": lambda path: None,
    "is not a file": Path.mkdir,
    "unknown format": lambda path: path.write_text("%!PS-Adobe-3.0 EPSF-3.0"),
    "truncated": lambda path: path.write_bytes(as_file(Image.fromarray(NOISE))[:2000]),
    "81,000,000 pixels": lambda path: path.write_bytes(png_that_claims(9000, 9000)),
    "too many pixels": lambda path: path.write_bytes(png_that_claims(10**5, 10**5)),
    "100,000,001 bytes": write_too_many_bytes,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_file_is_named_with_its_row_and_column(stones, encoder, tmp_path, fault):
    path = tmp_path / "bad.png"
    FAULTS[fault](path)
    good = pd.DataFrame({"photo": stones.paths})
    bad = good.copy()
    bad.loc[[17, 20], "photo"] = str(path)
    model = HeteroEmbeddingClassifier(image_encoder=encoder)
    message = f"bad.png' in row 17 of column 'photo' .*{fault}.*leave the cell blank"
    with pytest.raises(ValueError, match=message):
        model.fit(bad, stones.few)
    with pytest.raises(ValueError, match=message):
        model.fit(good, stones.few).predict(bad)
    bad.loc[[17, 20], "photo"] = None
    assert model.fit(bad, stones.few).score(good, stones.y) > 0.9


def test_other_bad_cells_are_named_too(stones, encoder):
    with Image.open(stones.paths[0]) as closed:
        pass
    cells = {
        "unknown format": b"\x89PNG and no more",
        "broken or closed": closed,
        "81,000,000 pixels": Image.open(io.BytesIO(png_that_claims(9000, 9000))),
        "is a URL": "https://example.invalid/a.jpg",
        "no path, bytes or PIL image": 7,
    }
    for fault, cell in cells.items():
        with pytest.raises(ValueError, match=f"in row 0 .*{fault}"):
            Featurizer(image_encoder=encoder).fit([cell, *stones.paths])


def test_a_bad_picture_of_a_source_is_said_to_be_so(stones, encoder):
    source = Domain(["gone.png", *stones.paths[1:]], stones.y)
    model = HeteroEmbeddingClassifier(image_encoder=encoder, source=source)
    with pytest.raises(ValueError, match="row 0 of the source's X is missing from"):
        model.fit(stones.paths, stones.few)


def test_a_content_is_encoded_once_and_a_changed_file_again(stones, encoder, tmp_path):
    contents = [Path(path).read_bytes() for path in stones.paths[:2]]
    path = tmp_path / "copy.png"
    path.write_bytes(contents[0])
    featurizer = Featurizer(image_encoder=encoder)
    vectors = featurizer.fit_transform(stones.paths)
    encoder.seen.clear()
    assert_array_equal(featurizer.transform([path, contents[1]]), vectors[:2])
    path.write_bytes(contents[1])
    assert_array_equal(featurizer.transform([path]), vectors[1:2])
    assert not encoder.seen


def test_memory_serves_another_copy_of_the_encoder(stones, encoder, tmp_path):
    vectors = Featurizer(image_encoder=encoder, memory=tmp_path).fit_transform(
        stones.paths
    )
    other = type(encoder)()
    again = Featurizer(image_encoder=other, memory=tmp_path).fit_transform(stones.paths)
    assert_array_equal(again, vectors)
    assert len(other.seen) == 1  # the picture by which an encoder is recognised


def test_only_decoding_needs_pillow(stones):
    program = f"""
import sys, pytest
sys.modules["PIL"] = None
from skhet import Featurizer
with pytest.raises(ValueError, match="holds pictures"):
    Featurizer().fit({stones.paths[:3]})
with pytest.raises(ImportError, match="pip install pillow"):
    Featurizer(encoder="auto").fit({stones.paths[:3]})
"""
    subprocess.run([sys.executable, "-c", program], check=True)
