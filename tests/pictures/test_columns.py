"""Columns of pictures, in every part of skhet."""

import io
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skhet import (
    Domain,
    Featurizer,
    HeteroEmbeddingClassifier,
    ProactiveLearner,
    RBMFeatureAugmenter,
    SkhetWarning,
)
from skhet.inspection import explain
from skhet.model_selection import transfer_gain

Image = pytest.importorskip("PIL.Image")
pytestmark = pytest.mark.filterwarnings("error::skhet.SkhetWarning")


def content(path):
    return Path(path).read_bytes()


def opened(path):
    return Image.open(io.BytesIO(content(path)))


def objects(cells):
    return np.fromiter(cells, dtype=object)


CELLS = {"str": str, "Path": Path, "bytes": content, "PIL": opened}
CONTAINERS = {
    "list": list,
    "array": objects,
    "Series": lambda cells: pd.Series(objects(cells)),
    "frame": lambda cells: pd.DataFrame({"photo": objects(cells)}),
    "2-d array": lambda cells: objects(cells)[:, None],
    "records": lambda cells: [{"photo": cell} for cell in cells],
}


@pytest.fixture(params=CELLS)
def cells(request, stones):
    return list(map(CELLS[request.param], stones.paths))


@pytest.fixture
def model(encoder):
    return HeteroEmbeddingClassifier(image_encoder=encoder, random_state=0)


@pytest.fixture
def table(stones):
    return pd.DataFrame({"photo": stones.paths, "weight": stones.weights})


@pytest.mark.parametrize("container", CONTAINERS)
def test_any_cell_in_any_container(stones, encoder, cells, container):
    expected = Featurizer(image_encoder=encoder).fit_transform(stones.paths)
    cells[5] = None
    expected[5] = 0
    featurizer = Featurizer(image_encoder=encoder)
    assert_allclose(featurizer.fit_transform(CONTAINERS[container](cells)), expected)
    assert list(featurizer.column_kinds_.values()) == ["image"]
    assert len(featurizer.get_feature_names_out()) == 3


@pytest.mark.parametrize("library", [pl.DataFrame, pa.table])
@pytest.mark.parametrize("cell", [str, content])
def test_frames_of_other_libraries(stones, model, library, cell):
    X = library({"photo": list(map(cell, stones.paths)), "weight": stones.weights})
    assert model.fit(X, stones.few).score(X, stones.y) > 0.9
    assert set(explain(model, X[:3], n_features=1)["feature"]) == {"photo"}


def test_cells_may_be_mixed_or_blank(stones, encoder):
    featurizer = Featurizer(image_encoder=encoder)
    expected = featurizer.fit_transform(stones.paths)
    mixed = [
        cell(path) for cell, path in zip(CELLS.values(), stones.paths, strict=False)
    ]
    assert_allclose(featurizer.transform(mixed), expected[:4])
    blanks = featurizer.transform([None, "", " ", b"", "n/a", np.nan])
    assert_allclose(blanks, [expected.mean(axis=0)] * 6, rtol=1e-5)


def test_beside_texts_and_numbers_with_large_units(stones, model, table, encoder):
    assert model.fit(table, stones.few).score(table, stones.y) > 0.9
    spreads = Featurizer(image_encoder=encoder).fit_transform(table).std(axis=0)
    assert spreads.max() < 10 * spreads.min()
    table["note"] = np.random.default_rng(0).permutation(stones.captions)
    assert model.fit(table, stones.few).score(table, stones.y) > 0.9
    assert model.column_kinds_ == {"photo": "image", "weight": "number", "note": "text"}


def test_paths_with_no_suffix_are_stated(stones, model, tmp_path):
    paths = [str(tmp_path / str(row)) for row in range(90)]
    for copy, path in zip(paths, stones.paths, strict=True):
        Path(copy).write_bytes(content(path))
    X = pd.DataFrame({"photo": paths})
    model.set_params(column_kinds={"photo": "image"})
    assert model.fit(X, stones.few).score(X, stones.y) > 0.9
    model.set_params(column_kinds={"text": "image"})
    assert model.fit(paths, stones.few).score(paths, stones.y) > 0.9


def test_urls_are_no_pictures(table, encoder):
    table["url"] = [f"https://example.invalid/{row}.jpg" for row in range(90)]
    kinds = Featurizer(image_encoder=encoder).fit(table).column_kinds_
    assert kinds["url"] == "ignored"


def test_an_image_encoder_with_no_picture_is_reported(stones, model, table):
    table["photo"] = [f"https://example.invalid/{row}.jpg" for row in range(90)]
    with pytest.warns(SkhetWarning, match="no column of pictures.*URLs.*column_kinds"):
        model.fit(table.rename(columns={"photo": "url"}), stones.few)


def test_names_of_no_file_are_reported_only_with_an_encoder(stones, encoder, table):
    names = [f"{caption}.jpg" for caption in stones.captions]
    assert Featurizer().fit(names).column_kinds_ == {"text": "text"}
    featurizer = Featurizer(image_encoder=encoder)
    with pytest.raises(ValueError, match=r"missing.* in row 0.*column_kinds"):
        featurizer.fit(names)
    table["photo"] = names
    with pytest.warns(SkhetWarning, match=r"missing.*\{'photo': 'text'\}"):
        featurizer.fit(table)
    featurizer.set_params(column_kinds={"photo": "text"}).fit(table)


def test_paths_start_from_the_working_folder(stones, model, monkeypatch):
    monkeypatch.chdir(Path(stones.paths[0]).parent)
    names = [Path(path).name for path in stones.paths]
    assert model.fit(names, stones.few).score(names, stones.y) > 0.9


def test_no_encoder_is_an_error_if_there_is_nothing_else(stones, cells):
    for X in (cells, pd.DataFrame({"photo": objects(cells), "id": range(90)})):
        with pytest.raises(ValueError, match=r'pictures.*encoder="auto".*image_enc'):
            HeteroEmbeddingClassifier().fit(X, stones.few)


def test_no_encoder_is_otherwise_a_warning(stones, cells, table, tmp_path):
    table["photo"] = objects(cells)
    model = HeteroEmbeddingClassifier(memory=tmp_path)
    for _ in range(2):
        with pytest.warns(SkhetWarning, match=r"'photo' holds pictures.*'ignored'"):
            model.fit(table, stones.few)
    assert model.column_kinds_["photo"] == "ignored"
    model.set_params(column_kinds={"photo": "ignored"}).fit(table, stones.few)


def test_the_augmenter_needs_a_featurizer_before_it(stones, encoder):
    augmenter = RBMFeatureAugmenter(random_state=0)
    with pytest.raises(ValueError, match="Put Featurizer"):
        augmenter.fit(stones.paths, stones.y)
    steps = make_pipeline(Featurizer(image_encoder=encoder), augmenter)
    with warnings.catch_warnings(action="ignore"):
        assert len(steps.fit_transform(stones.paths, stones.y)) == 90


def test_cross_validation_encodes_each_picture_once(stones, model, encoder, cells):
    assert cross_val_score(model, cells, stones.y, cv=2).min() > 0.9
    assert len(encoder.seen) == 91


def test_a_saved_model_holds_no_picture_or_path(stones, model, table, cells):
    table["photo"] = objects(cells)
    model.set_params(source=Domain(cells, stones.y)).fit(table, stones.few)
    saved = pickle.dumps(model)
    loaded = pickle.loads(saved)
    assert not any(part in saved for part in (b"secret", b"PNG", b"PIL"))
    assert_array_equal(loaded.predict_proba(table), model.predict_proba(table))


def test_a_source_of_pictures_links_by_their_space(stones, model, cells):
    source = Domain(pd.DataFrame({"scan": objects(cells[:45])}), stones.y[:45])
    model.set_params(source=source, classes=np.unique(stones.y))
    assert model.fit(stones.paths[45:]).score(stones.paths[45:], stones.y[45:]) > 0.9
    assert np.mean(model.predict_source(cells) == stones.y) > 0.9


@pytest.mark.parametrize("vectorizer", [None, TfidfVectorizer()])
def test_pairs_let_pictures_label_texts(stones, model, cells, vectorizer):
    pairs = cells[30:60], stones.captions[30:60]
    source = Domain(cells[:30], stones.y[:30], pairs=pairs)
    model.set_params(source=source, classes=np.unique(stones.y), vectorizer=vectorizer)
    texts = stones.captions[60:]
    with pytest.warns(SkhetWarning, match="The names of these classes match nothing"):
        model.fit(texts)
    assert model.score(texts, stones.y[60:]) > 0.9


def test_pairs_let_texts_label_pictures(stones, model, cells):
    pairs = stones.captions[30:60], cells[30:60]
    source = Domain(stones.captions[:30], stones.y[:30], pairs=pairs)
    model.set_params(source=source, classes=np.unique(stones.y))
    assert model.fit(cells[60:]).score(cells[60:], stones.y[60:]) > 0.9


def test_transfer_gain_shuffles_whole_pictures(stones, model):
    source = Domain(list(map(content, stones.paths[:30])), stones.y[:30])
    model.set_params(source=source)
    transfer_gain(model, stones.paths[30:], stones.y[30:], cv=2)


def test_a_picture_is_one_feature_of_an_explanation(stones, model, table, cells):
    explanation = explain(model.fit(cells, stones.few), cells[:3])
    assert explanation["feature"].tolist() == ["picture"] * 3
    assert (explanation["contribution"] > 0).all()
    table["photo"] = objects(cells)
    model.fit(table, stones.few)
    for background in (None, table):
        explanation = explain(model, table[:3], n_features=1, background=background)
        assert explanation["feature"].tolist() == ["photo"] * 3


def test_a_pipeline_with_a_featurizer(stones, encoder, table):
    steps = make_pipeline(Featurizer(image_encoder=encoder), LogisticRegression())
    assert steps.fit(table, stones.y).score(table, stones.y) > 0.9
    assert set(explain(steps, table[:3], n_features=1)["feature"]) == {"photo"}
    learner = ProactiveLearner(steps, random_state=0).fit(table, stones.few)
    assert len(learner.query(n_instances=2)[0]) == 2


def mean_colours(paths):
    return np.array([np.asarray(opened(p)).mean(axis=(0, 1)) for p in np.ravel(paths)])


def test_the_users_own_reading_of_pictures_still_works(stones, table):
    read = FunctionTransformer(mean_colours)
    columns = make_column_transformer((read, ["photo"]))
    for X, vectorizer in [(stones.paths, read), (table, columns)]:
        model = HeteroEmbeddingClassifier(vectorizer=vectorizer).fit(X, stones.few)
        assert model.score(X, stones.y) > 0.9
        assert len(explain(model, X[:3], background=X))
        steps = make_pipeline(vectorizer, LogisticRegression()).fit(X, stones.y)
        assert len(explain(steps, X[:9]))


class OwnClassifier(LogisticRegression):
    def fit(self, X, y):
        return super().fit(mean_colours(X), y)

    def decision_function(self, X):
        return super().decision_function(mean_colours(X))


def test_a_learner_takes_another_classifier_of_paths(stones):
    learner = ProactiveLearner(OwnClassifier(), random_state=0).fit(stones.paths)
    assert len(learner.query(n_instances=3)[0]) == 3


@pytest.mark.parametrize("container", ["list", "frame"])
def test_the_learner(stones, model, cells, container, tmp_path):
    contain = CONTAINERS[container]
    journal = tmp_path / "answers.db"
    learner = ProactiveLearner(model, journal=journal, random_state=0)
    indices, _ = learner.fit(contain(cells[:60])).query(n_instances=6)
    learner.label(indices, stones.y[indices])
    learner.add_pool(contain(stones.paths[60:]))
    assert learner.score(contain(cells), stones.y) > 0.9
    assert b"\x89PNG" not in journal.read_bytes()

    # Other objects with the same pictures, in another order.
    copies = pickle.loads(pickle.dumps(cells[:60]))[::-1]
    resumed = ProactiveLearner(model, journal=journal).fit(contain(copies))
    assert set(resumed.queried_indices_) == set(59 - indices)


def test_a_saved_learner_goes_on(stones, model, cells):
    learner = ProactiveLearner(model, random_state=0).fit(cells, stones.few)
    loaded = pickle.loads(pickle.dumps(learner))
    assert_array_equal(loaded.query(n_instances=3)[0], learner.query(n_instances=3)[0])


def test_skops_saves_a_learner_of_paths(stones, model, table):
    saved = skops.io.dumps(ProactiveLearner(model).fit(table, stones.few))
    loaded = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    assert loaded.score(table, stones.y) > 0.9


def test_rows_that_differ_only_in_their_picture_are_no_copies(stones, model, table):
    table["weight"] = np.arange(90) % 2
    learner = ProactiveLearner(model, random_state=0).fit(table)
    assert len(learner.query(n_instances=10)[0]) == 10


def test_the_terminal_shows_the_path(stones, model, cells, monkeypatch, capsys):
    monkeypatch.setattr("builtins.input", lambda prompt="": "q")
    ProactiveLearner(model).fit(cells, stones.few).annotate()
    has_path = isinstance(cells[0], str | Path)
    assert ("secret" if has_path else "<picture of") in capsys.readouterr().out


@pytest.mark.parametrize("sides", [[8, 8, 8, 8], [8, 9, 8, 9]])
def test_vectors_whose_length_follows_the_picture_are_refused(sides):
    class Pixels:
        def encode(self, images):
            return [np.ravel(image) for image in images]

    pillow = pytest.importorskip("PIL.Image")
    pictures = [
        pillow.new("RGB", (side, side), (row, 0, 0)) for row, side in enumerate(sides)
    ]
    with pytest.raises(ValueError, match="vectors of one length"):
        HeteroEmbeddingClassifier(image_encoder=Pixels()).fit(pictures, list("aabb"))
