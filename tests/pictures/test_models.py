"""The values of `image_encoder`, with tiny random models in place of downloads."""

import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import normalize

from skhet import Featurizer, HeteroEmbeddingClassifier
from skhet.pretrained._vision_graph import PinnedImageModel, central_square

Image = pytest.importorskip("PIL.Image")
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}


@pytest.mark.parametrize("value", [3, ["a"], Featurizer, b"name", " "])
def test_an_invalid_parameter(stones, value):
    with pytest.raises((TypeError, ValueError), match=r"^image_encoder "):
        HeteroEmbeddingClassifier(image_encoder=value).fit(stones.paths, stones.few)


def test_an_encoder_that_gives_no_vectors(stones, encoder):
    encoder.gain = np.ones((2, 1, 1))
    with pytest.raises(ValueError, match="one vector for each image"):
        Featurizer(image_encoder=encoder).fit(stones.paths)


def test_an_encoder_that_gives_nan(stones, encoder):
    encoder.gain = np.nan
    with pytest.raises(ValueError, match="row 0 gets NaN"):
        Featurizer(image_encoder=encoder).fit(stones.paths)


def test_a_changed_encoder_is_refused(stones, encoder):
    saved = pickle.dumps(Featurizer(image_encoder=encoder).fit(stones.paths))
    loaded = pickle.loads(saved)
    loaded.image_encoder.gain = 2
    with pytest.raises(ValueError, match="weights have changed"):
        loaded.transform(stones.paths)


def test_a_name_says_which_extra_it_needs(stones, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match=r"\.\[encoder\]"):
        Featurizer(image_encoder="some/model").fit(stones.paths)


@pytest.fixture
def transformers():
    pytest.importorskip("torch").manual_seed(0)
    return pytest.importorskip("transformers")


def test_auto_gives_the_vectors_of_transformers(
    stones, transformers, tmp_path, monkeypatch
):
    import torch

    pytest.importorskip("onnxruntime")
    config = transformers.Dinov2Config(**SIZES, image_size=70, patch_size=14)
    network = transformers.Dinov2Model(config).eval()
    for weights in network.parameters():
        weights.data += 0.1 * torch.randn_like(weights)
    network.save_pretrained(tmp_path)
    tiny = PinnedImageModel(str(tmp_path), None, 42)
    monkeypatch.setattr("skhet.pretrained._vision.AUTO_IMAGE_MODEL", tiny)

    model = HeteroEmbeddingClassifier(encoder="auto").fit(stones.paths, stones.few)
    assert model.score(stones.paths, stones.y) > 0.9
    featurizer = Featurizer(encoder="auto")
    vectors = featurizer.fit_transform(stones.paths)
    pixels = np.array([central_square(Image.open(p), 42) for p in stones.paths])
    with torch.inference_mode():
        output = network(torch.from_numpy(pixels).permute(0, 3, 1, 2))
    assert_allclose(normalize(vectors), normalize(output.pooler_output), atol=1e-4)

    # The saved model keeps its choice, whatever a later release would choose.
    monkeypatch.undo()
    loaded = pickle.loads(pickle.dumps(featurizer))
    assert_array_equal(loaded.transform([Image.open(stones.paths[7])]), vectors[7:8])


def tiny_network(transformers, architecture):
    vision = SIZES | {"intermediate_size": 32, "image_size": 32, "patch_size": 16}
    if architecture == "ViT":  # whose classifier has no pooler
        return transformers.ViTForImageClassification(transformers.ViTConfig(**vision))
    if architecture == "CLIP":
        text = SIZES | {"intermediate_size": 32, "vocab_size": 50}
        config = transformers.CLIPConfig(text_config=text, vision_config=vision)
        return transformers.CLIPModel(config)
    config = transformers.ResNetConfig(hidden_sizes=[16, 32], depths=[1, 1])
    return transformers.ResNetModel(config)


@pytest.mark.parametrize("architecture", ["ViT", "CLIP", "ResNet"])
def test_a_folder_runs_through_transformers(
    stones, transformers, tmp_path, architecture
):
    tiny_network(transformers, architecture).save_pretrained(tmp_path)
    featurizer = Featurizer(image_encoder=tmp_path)
    with pytest.raises(ValueError, match=r"cannot load.*preprocessor_config"):
        featurizer.fit(stones.paths[:6])
    settings = tmp_path / "preprocessor_config.json"
    settings.write_text('{"image_processor_type": "ViTImageProcessor", "size": 32}')
    vectors = featurizer.fit_transform(stones.paths[:6])
    assert np.ptp(vectors, axis=0).any()

    # A rewritten folder is loaded again, as it would be by another process.
    settings.write_text(settings.read_text() + "\n")
    loaded = pickle.loads(pickle.dumps(featurizer))
    assert_array_equal(loaded.transform(stones.paths[3:4]), vectors[3:4])
    tiny_network(transformers, architecture).save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="weights have changed"):
        loaded.transform(stones.paths[:1])
