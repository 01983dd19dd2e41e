import io
import pickle
from decimal import Decimal

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skops.io
from dateutil.tz import tzoffset
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier

from skhet import Domain, HeteroEmbeddingClassifier, ProactiveLearner, active
from skhet.active import coverage

QUICK = HeteroEmbeddingClassifier(tol=0.3)


def through_pickle(learner):
    return pickle.loads(pickle.dumps(learner))


def through_joblib(learner):
    joblib.dump(learner, file := io.BytesIO())
    return joblib.load(io.BytesIO(file.getvalue()))


def through_skops(learner):
    data = skops.io.dumps(learner)
    types = skops.io.get_untrusted_types(data=data)
    assert not [name for name in types if name.startswith(("pandas", "polars"))]
    return skops.io.loads(data, trusted=types)


@pytest.mark.parametrize("kind", ["sparse", "pandas", "polars", "texts", "series"])
def test_a_saved_learner_resumes(kind, blobs, texts, text_classifier, mixed_table):
    X, y = blobs
    numbers = make_column_transformer(("passthrough", ["height", "width"]))
    estimator, rows = {
        "sparse": (QUICK, sparse.csr_matrix(X)),
        "pandas": (clone(QUICK).set_params(vectorizer=numbers), mixed_table),
        "polars": (QUICK, pl.DataFrame(X)),
        "texts": (text_classifier, texts),
        "series": (text_classifier, pd.Series(texts, name="body")),
    }[kind]
    learner = ProactiveLearner(estimator, budget=6, batch_size=6, verbose=0)
    learner.fit(rows).skip([4]).run(y.__getitem__)
    copies = [load(learner) for load in (through_pickle, through_joblib, through_skops)]
    for loaded in copies:
        assert_array_equal(loaded.predict_proba(rows), learner.predict_proba(rows))
        assert type(loaded.query()[1]) is type(learner.query()[1])

    learner.set_params(budget=12).run(y.__getitem__)
    for loaded in copies:
        loaded.set_params(budget=12).run(y.__getitem__)
        assert_array_equal(loaded.queried_indices_, learner.queried_indices_)
        assert_array_equal(loaded.pool_indices_, learner.pool_indices_)
        assert_array_equal(loaded.predict_proba(rows), learner.predict_proba(rows))


@pytest.mark.parametrize("is_fitted", [False, True])
def test_a_loaded_learner_keeps_its_source(
    is_fitted, texts, blobs, few, text_classifier
):
    text_classifier.set_params(source=Domain(texts[::2], blobs[1][::2]))
    if is_fitted:
        text_classifier.fit(texts, few)
    learner = ProactiveLearner(text_classifier, pos_label="art").fit(texts, few)
    loaded = (through_pickle if is_fitted else through_skops)(learner)
    for strategy in [*active.__all__[1:], "search", "entropy", "margin"]:
        found, expected = (
            each.set_params(query_strategy=strategy).utilities()
            for each in (loaded, learner)
        )
        assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
    assert_allclose(
        *(each.label(1, "art").predict_proba(texts) for each in (loaded, learner))
    )
    assert texts[2].encode() not in pickle.dumps(loaded.estimator_)


def test_a_saved_learner_names_public_classes_only(blobs, few):
    learner = ProactiveLearner(None, coverage).fit(blobs[0], few).label(1, "art")
    learner.query()
    types = skops.io.get_untrusted_types(data=skops.io.dumps(learner))
    assert {name for name in types if name.startswith("skhet")} == {
        "skhet.embedding._classifier.HeteroEmbeddingClassifier",
        "skhet.active._learner.ProactiveLearner",
        "skhet.active.coverage",
    }


def test_a_learner_without_labels_or_fit_is_saved_too(blobs):
    learner = through_skops(ProactiveLearner(budget=3)).fit(blobs[0])
    assert_array_equal(through_skops(learner).query()[0], learner.query()[0])


def holding(rows):
    return ProactiveLearner(DummyClassifier()).fit(rows)


def test_frames_survive_exactly(mixed_table):
    frames = [
        mixed_table,
        mixed_table.set_index(["colour", "seen"]),
        mixed_table.astype({"note": object}).fillna({"note": ""}),
        mixed_table.assign(day=mixed_table["seen"].dt.tz_localize(None)),
    ]
    for frame in frames:
        restored = through_skops(holding(frame)).rows_
        pd.testing.assert_frame_equal(restored, frame)
    series = mixed_table["note"].rename(None)
    pd.testing.assert_series_equal(through_pickle(holding(series)).rows_, series)


def test_repeated_column_names_survive(mixed_table, monkeypatch):
    # Only older releases of scikit-learn accept such a frame.
    monkeypatch.setattr("skhet.active._learner.validate_data", lambda *_, **__: None)
    frame = mixed_table.set_axis([0, 0, 1, 1, 2, 2, 3], axis=1).reset_index(drop=True)
    pd.testing.assert_frame_equal(through_skops(holding(frame)).rows_, frame)


def test_a_newer_format_is_refused(blobs, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("skhet._persistence.FORMAT_VERSION", 99)
        data = pickle.dumps(ProactiveLearner().fit(blobs[0]))
    with pytest.raises(ValueError, match=r"ProactiveLearner was saved in .* 99"):
        pickle.loads(data)


def awkward_frame():
    def arrow(values, kind):
        return pd.array(values * 45, dtype=pd.ArrowDtype(kind))

    return pd.DataFrame(
        {
            "x": range(90),
            "kind": arrow(["a", None], pa.dictionary(pa.int32(), pa.string())),
            "price": arrow([Decimal("1.50"), None], pa.decimal128(5, 2)),
            "parts": arrow([[1, 2], []], pa.list_(pa.int64())),
            "seen": pd.date_range("2020", periods=90, tz="dateutil/Europe/Paris"),
            "sent": pd.date_range("2020", periods=90, tz=tzoffset(None, 3600)),
        }
    )


def cells_of(frame):
    """The values, whatever the dtypes. Times are equal if they are the same instant."""
    return [pa.array(column).to_pylist() for _, column in frame.items()]


def test_unused_columns_of_any_type_load(few):
    frame, numbers = awkward_frame(), make_column_transformer(("passthrough", ["x"]))
    learner = ProactiveLearner(HeteroEmbeddingClassifier(vectorizer=numbers))
    loaded = through_joblib(learner.fit(frame, few)).X_training
    assert loaded.dtypes[:4].equals(frame.dtypes[:4])
    assert cells_of(loaded) == cells_of(frame[::15])


def test_such_columns_load_from_format_1():
    """It saved the values as objects, beside a name that pandas cannot read back."""
    frame = awkward_frame()
    state = holding(frame).__getstate__()
    effort = state.pop("effort")
    state |= {"label_store": effort["store"], "model": effort["model"]}
    columns = effort["store"]["rows"]["values"]
    for position, (_, column) in enumerate(frame.iloc[:, 1:4].items(), start=1):
        values = np.fromiter(pa.array(column).to_pylist(), dtype=object)
        columns[position] = {"values": values, "dtype": str(column.dtype)}
    loaded = ProactiveLearner.__new__(ProactiveLearner)
    loaded.__setstate__(state | {"_skhet_format_version": 3})
    assert loaded.rows_.dtypes[:4].equals(frame.dtypes[:4])
    assert cells_of(loaded.rows_) == cells_of(frame)


def test_a_failed_save_leaves_the_previous_file(blobs, few, tmp_path):
    path = tmp_path / "learner.joblib.gz"
    learner = ProactiveLearner().fit(blobs[0], few).save(path)
    with pytest.raises(pickle.PicklingError):
        learner.set_params(query_strategy=lambda learner, X: [0]).save(path)
    assert_array_equal(joblib.load(path).labels_, few)
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(ValueError, match="is the journal"):
        learner.set_params(journal=path).save(path)
