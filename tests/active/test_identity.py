"""Answers stay with their rows, and copies are asked once."""

import io
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from skhet import HeteroEmbeddingClassifier, ProactiveLearner

ROWS = np.arange(0, 60, 3)


@pytest.fixture
def table(texts):
    random = np.random.RandomState(0)
    return pd.DataFrame(
        {
            "ticket": np.arange(90) + 1000,
            "text": [f"{text}\r\nsecond line" for text in texts],
            "amount": random.randn(90) / 3,
            "small": random.rand(90).astype("float32"),
            "count": random.randint(5, size=90),
            "postcode": [f"{n:05d}" for n in random.randint(99, size=90)],
            "seen": pd.date_range("2020", periods=90, freq="1234567891ms"),
            "day": pd.date_range("2020", periods=90).date,
            "urgent": random.rand(90) < 0.5,
            "shop": random.choice(["north", "N/A", ""], 90),
            "email": [f"customer{n}@example.com" for n in range(90)],
        }
    )


@pytest.fixture
def start(tmp_path):
    def start(X, estimator=None, **parameters):
        estimator = DummyClassifier() if estimator is None else estimator
        journal = tmp_path / "a.db"
        return ProactiveLearner(estimator, "random", journal=journal, **parameters).fit(
            X
        )

    return start


def through_excel(table):
    pytest.importorskip("openpyxl")
    # Excel itself keeps 15 digits.
    table.to_excel(file := io.BytesIO(), index=False, float_format="%.15g")
    return pd.read_excel(file)


def appended(table):
    return pd.concat([table, table[:1].assign(count="many", urgent=None, amount="?")])


CHANGES = {
    "added": lambda table: table.assign(note="", score=np.arange(90) ** 2),
    "dropped": lambda table: table.drop(columns=["amount", "shop"]),
    "retyped": appended,
    "all strings": lambda table: table.astype(str),
    "csv": lambda table: pd.read_csv(io.StringIO(table.to_csv())),
    "polars": pl.from_pandas,
    "polars csv": lambda table: pl.read_csv(pl.from_pandas(table).write_csv().encode()),
    "excel": through_excel,
    "array": lambda table: table.to_numpy(),
    "only the text": lambda table: table["text"].str.upper().tolist(),
}


@pytest.mark.filterwarnings("error::skhet.SkhetWarning")
@pytest.mark.parametrize("change", CHANGES)
def test_answers_survive_sorting_and(change, table, start):
    start(table).label(ROWS, ROWS)
    order = np.random.RandomState(1).permutation(90)
    labels = start(CHANGES[change](table.iloc[order])).labels_[:90]
    assert labels.tolist() == [row if row in ROWS else None for row in order]


@pytest.mark.parametrize("width", [4, 300])
def test_matrices_are_known_dense_or_sparse(width, start):
    X = np.random.RandomState(0).rand(60, width).clip(0.2) - 0.2
    start(X).label(ROWS, ROWS)
    others = [sparse.csr_matrix(X), X.astype("float32")] + [X[:, 1:]] * (width == 4)
    for other in others:
        assert start(other).labels_[ROWS].tolist() == ROWS.tolist()


def test_no_answer_goes_to_a_row_that_cannot_be_told(table, start):
    start(table[["text", "count"]]).label(ROWS, ROWS)
    with pytest.warns(UserWarning, match="20 answer.* match no row"):
        assert not start(table[["count", "amount"]][::-1]).queried_indices_.size


def test_with_an_id_they_survive_edits(table, start):
    start(table).label(ROWS[:10], ROWS[:10])
    start(table, id_column="ticket").label(ROWS[10:], ROWS[10:])
    edited = table.assign(text="new", amount=0, ticket=table["ticket"].astype(str))
    labels = start(edited[::-1], id_column="ticket").labels_[::-1]
    assert labels[ROWS].tolist() == ROWS.tolist()
    with pytest.raises(ValueError, match=r"repeats a value in the rows \[0, 90\]"):
        start(appended(table), id_column="ticket")


def test_the_id_is_no_feature(table):
    learner = ProactiveLearner(id_column="ticket").fit(table[["ticket", "text"]])
    assert learner.column_kinds_ == {"ticket": "ignored", "text": "text"}
    assert (
        learner.label([0, 89], ["a", "b"]).estimator_.column_kinds_["ticket"]
        == "ignored"
    )


def test_copies_are_asked_once_and_share_the_result(texts, blobs):
    shouted = [f" {text.upper().replace(' ', '  ')}" for text in texts[::3]]
    X = pd.DataFrame({"record_id": range(60), "text": texts[::3] + shouted})
    y = np.tile(blobs[1][::3], 2)
    learner = ProactiveLearner(None, "margin", batch_size=20, verbose=0).fit(X)
    audited = learner.audit(10)[0]
    asked = [
        *audited,
        *learner.label(audited, y[audited]).run(y.__getitem__).queried_indices_,
    ]
    assert sorted(np.array(asked) % 30) == list(range(30))
    assert (learner.results()["labelled_by"] == "person").all()


def test_an_answer_stays_with_its_own_copy(start):
    X = pd.DataFrame({"record_id": range(40), "shop": ["north", "south"] * 20})
    start(X, HeteroEmbeddingClassifier()).label([2, 4], ["a", "b"])
    labels = start(X[::-1], HeteroEmbeddingClassifier()).labels_[::-1]
    assert labels[[2, 4]].tolist() == ["a", "b"]


def test_codes_that_a_vectorizer_reads_make_no_copies(table):
    reader = make_column_transformer((TfidfVectorizer(analyzer="char"), "email"))
    learner = ProactiveLearner(make_pipeline(reader, DummyClassifier()), "random")
    assert len(learner.fit(table[["email", "urgent"]]).query()[0]) == 10


@pytest.mark.parametrize("is_ours", [True, False])
def test_the_journal_holds_no_ignored_column(is_ours, table, start, tmp_path):
    reader = make_column_transformer((TfidfVectorizer(), "text"))
    estimator = make_pipeline(reader, DummyClassifier())
    start(
        table[["text", "email"]], HeteroEmbeddingClassifier() if is_ours else estimator
    ).label(0, "a")
    assert b"example.com" not in (tmp_path / "a.db").read_bytes()
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        [(content,)] = connection.execute("SELECT content FROM answers")
    assert content == f"text: {table['text'][0]}"


@pytest.mark.parametrize("form", [lambda t: t.to_dict("records"), np.asarray])
def test_nor_does_it_for_dicts_or_an_array(form, table, start, tmp_path):
    X = table[["text", "email"]]
    start(form(X[:80]), HeteroEmbeddingClassifier()).add_pool(form(X[80:])).label(
        85, "a"
    )
    assert b"example.com" not in (tmp_path / "a.db").read_bytes()
    assert start(X[::-1]).labels_[4] == "a"


def test_the_portable_codes_are_those_of_version_2(tmp_path):
    """Journals that exist hold these bytes."""
    cells = {
        "text": "É  a",
        "n": 7,
        "x": 0.1,
        "day": "2020-01-02",
        "gap": None,
        "id": 5,
    }
    kinds = {"text": "text", "id": "ignored"} | dict.fromkeys(
        ["n", "x", "gap"], "number"
    )
    classifier = HeteroEmbeddingClassifier(column_kinds=kinds | {"day": "category"})
    other = {"text": "b c", "n": 8, "x": 0.5, "day": "2021-03-04", "gap": 1, "id": 6}
    learner = ProactiveLearner(classifier, journal=tmp_path / "a.db")
    learner.fit(pd.DataFrame([cells, other])).label(0, "a", refit=False)
    with closing(sqlite3.connect(learner.journal)) as connection:
        [(codes,)] = connection.execute("SELECT cells FROM rows")
    assert codes.hex() == (
        "b3ba8ed570fd44d00000000000001c40000000a09999b93f"
        "10fae3c5159f8af2000000000000f87f0306000000000000"
    )


@pytest.fixture
def tickets(texts):
    channels = np.random.RandomState(0).choice(["chat", "phone", "mail"], 90)
    return pd.DataFrame({"record_id": range(90), "text": texts, "channel": channels})


def test_a_renamed_column_is_known_by_its_values(tickets, start):
    start(tickets[["text", "channel"]]).label(ROWS, ROWS)
    renamed = tickets[["text", "channel"]].rename(columns={"text": "message"})
    assert start(renamed[::-1]).labels_[::-1][ROWS].tolist() == ROWS.tolist()


@pytest.mark.parametrize("name", ["text", "message"])
def test_a_category_and_a_reused_id_are_no_match(name, tickets, start):
    start(tickets, HeteroEmbeddingClassifier()).label(range(20), ["a"] * 20)
    later = tickets[20:40].assign(record_id=range(20)).rename(columns={"text": name})
    with pytest.warns(UserWarning, match="20 answer.* match no row"):
        assert start(later, HeteroEmbeddingClassifier()).answers().empty


@pytest.mark.filterwarnings("error::skhet.SkhetWarning")
def test_answers_survive_respelt_dates_and_decimals(tickets, start):
    days = pd.date_range("2024-03-01", periods=90)
    X = tickets.assign(day=days.strftime("%Y-%m-%d"), amount=np.arange(90) / 4)
    respelt = X.assign(
        day=[f"{day.month}/{day.day}/{day.year}" for day in days],
        amount=[f"{amount:g}".replace(".", ",") for amount in X["amount"]],
    )
    start(X).label(ROWS[:10], ROWS[:10])
    start(respelt).label(ROWS[10:], ROWS[10:])
    for each in (X, respelt):
        assert start(each[::-1]).labels_[::-1][ROWS].tolist() == ROWS.tolist()


@pytest.mark.filterwarnings("error::skhet.SkhetWarning")
@pytest.mark.parametrize(
    "change", [{"channel": "closed"}, {"amount": 2.5}, {"record_id": range(90, 180)}]
)
def test_a_row_is_known_by_its_text_whatever_else_changes(change, tickets, start):
    X = tickets.assign(amount=np.sqrt(np.arange(90)))
    start(X, HeteroEmbeddingClassifier()).label(ROWS, ROWS % 2, refit=False)
    labels = start(X.assign(**change)[::-1]).labels_[::-1]
    assert labels[ROWS].tolist() == (ROWS % 2).tolist()


def test_other_cells_tell_equal_texts_apart(tickets, start):
    X = tickets.assign(amount=np.arange(90) / 7)
    X.loc[[3, 4, 5], "text"] = "the very same words"
    start(X).label([3, 4], ["a", "b"])
    labels = start(X.assign(channel="closed")[::-1]).labels_[::-1]
    assert labels[[3, 4, 5]].tolist() == ["a", "b", None]
    with pytest.warns(UserWarning, match="1 answer.* match no row"):
        assert start(X.drop(index=3)).answers()["label"].tolist() == ["b"]


def test_the_changed_column_is_named_and_an_id_can_be_given_later(table, start):
    X = table[["ticket", "amount", "small", "count"]].assign(
        Status=["open", "held"] * 45
    )
    start(X, HeteroEmbeddingClassifier()).label(ROWS, ROWS % 2, refit=False)
    changed = X.assign(Status="closed")[::-1]
    with pytest.warns(UserWarning, match="column 'Status' has changed.*id_column"):
        start(changed, HeteroEmbeddingClassifier())
    labels = start(changed, HeteroEmbeddingClassifier(), id_column="ticket").labels_
    assert labels[::-1][ROWS].tolist() == (ROWS % 2).tolist()


def test_the_journal_holds_no_address_that_repeats(tickets, start, tmp_path):
    X = tickets.assign(
        contact=[f"customer{n % 9}@example.com" for n in range(90)],
        phone=[f"tel 555-01{n % 9}" for n in range(90)],
        text=tickets["text"] + " write to some.one@example.com",
    )
    start(X, HeteroEmbeddingClassifier()).label(ROWS, ROWS % 2, refit=False)
    content = (tmp_path / "a.db").read_bytes()
    assert b"write to" in content and b"example.com" not in content
    assert b"555-01" not in content
