"""Label vectors from every kind of object and file."""

import gzip
import os

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skhet import Domain, HeteroEmbeddingClassifier

gensim = pytest.importorskip("gensim")
downloader = pytest.importorskip("gensim.downloader")

WORDS = {"santé": [3, 0, 0], "Sport": [0, 2, 0], "money": [0, 0, 0.5], "FX": [1, 0, 0]}
LINES = [f"{word} {' '.join(map(str, vector))}" for word, vector in WORDS.items()]
LABELS = ["money-fx", "santé", "sport"]
EXPECTED = [[0.5**0.5, 0, 0.5**0.5], [1, 0, 0], [0, 1, 0]]


def label_vectors(embeddings, labels=LABELS, **parameters):
    model = HeteroEmbeddingClassifier(label_embeddings=embeddings, **parameters)
    return model.fit(np.eye(len(labels)), labels).label_vectors_


@pytest.fixture
def keyed():
    vectors = gensim.models.KeyedVectors(3)
    vectors.add_vectors(list(WORDS), np.array(list(WORDS.values()), dtype=np.float32))
    return vectors


def test_objects(keyed):
    class Encoder:
        def encode(self, texts):
            return [EXPECTED[LABELS.index(text)] for text in texts]

    for embeddings in (WORDS, keyed, Encoder()):
        assert_allclose(label_vectors(embeddings), EXPECTED, atol=1e-6)


TEXT_FILES = {
    "header": "\n".join(["4 3", *LINES, ""]),
    "GloVe": "\n".join([*LINES, ""]),
    "fastText": " \n".join(["4 3", *LINES, ""]),
    "CRLF": "\r\n".join(["4 3", *LINES, ""]),
    "GloVe with CRLF": "\r\n".join(LINES),
    "blank last lines": "\n".join([*LINES, "", "", ""]),
    "byte order mark": "\n".join(["\ufeff4 3", *LINES]),
    "repeated word": "\n".join([*LINES[:2], "santé 9 9 9", *LINES[2:]]),
    "zero vector": "\n".join(["sport 0 0 0", *LINES]),
}


@pytest.mark.parametrize("name", ["my vectors.txt", "vectors.vec.gz"])
@pytest.mark.parametrize("form", TEXT_FILES)
def test_text_files(tmp_path, form, name):
    content = TEXT_FILES[form].encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if ".gz" in name else content)
    assert_allclose(label_vectors(tmp_path / name), EXPECTED, atol=1e-6)


@pytest.mark.parametrize("name", ["v.bin", "v.bin.gz", "v.kv", "v.kv.gz"])
def test_binary_and_gensim_files(keyed, tmp_path, monkeypatch, name):
    if ".bin" in name:
        keyed.save_word2vec_format(str(tmp_path / name), binary=True)
    else:
        keyed.save(str(tmp_path / name))
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    assert_allclose(label_vectors(f"~/{name}"), EXPECTED, atol=1e-6)


def test_a_file_is_read_once_unless_it_changes(tmp_path, monkeypatch):
    reads, read = [], gensim.models.KeyedVectors.load_word2vec_format
    monkeypatch.setattr(
        gensim.models.KeyedVectors,
        "load_word2vec_format",
        lambda *args, **kwargs: reads.append(1) or read(*args, **kwargs),
    )
    path = tmp_path / "v.txt"
    path.write_text("a 1 0\nb 0 1\n")
    label_vectors(path, ["a", "b"])
    label_vectors(str(path), ["a", "b"])
    assert len(reads) == 1
    path.write_text("a 0 1\nb 1 0\n")
    os.utime(path, (1, 1))
    assert_allclose(label_vectors(path, ["a", "b"]), [[0, 1], [1, 0]])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("empty.txt", b""),
        ("short.txt", "\n".join(["9 3", *LINES]).encode()),
        ("mixed.txt", "\n".join([*LINES, "odd 1 2"]).encode()),
        ("cut.txt", "\n".join(["5 3", *LINES, "odd 1"]).encode()),
        ("cut.bin", b"2 3\na " + np.ones(3, np.float32).tobytes() + b"b \x00"),
        ("cut.txt.gz", gzip.compress(TEXT_FILES["header"].encode())[:-20]),
        ("cut.kv", b"\x80\x04\x95"),
    ],
)
def test_broken_files(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"cannot read .*{name}.*cut off"):
        label_vectors(tmp_path / name)


def test_missing_file():
    with pytest.raises(FileNotFoundError, match=r"no vector file at 'my-vectors\.bin'"):
        label_vectors("my-vectors.bin")


def test_gensim_data_names(keyed, monkeypatch):
    def load(name):
        if name != "toy-vectors-3":
            raise ValueError("Incorrect model/corpus name")
        return keyed

    monkeypatch.setattr(downloader, "load", load)
    assert_allclose(label_vectors("toy-vectors-3"), EXPECTED, atol=1e-6)
    with pytest.raises(ValueError, match=r"'toy-vectors-4'.*could not download"):
        label_vectors("toy-vectors-4")


@pytest.mark.parametrize(
    "label", ["Money/Fx", "money.fx", "money_fx", "MoneyFx", "money, fx & unknown"]
)
def test_labels_are_split_into_words(label):
    assert_allclose(label_vectors(WORDS, [label, "sport"])[0], EXPECTED[0], atol=1e-6)


def test_the_spelling_as_written_comes_first():
    vectors = {"Apple": [1, 0], "apple": [0, 1], "pear": [1, 1]}
    assert_allclose(label_vectors(vectors, ["Apple", "pear"])[0], [1, 0])


def test_every_unknown_label_is_named():
    with pytest.raises(ValueError, match=r"\['acq', 'x\.y'\].*label_terms"):
        label_vectors(WORDS, ["acq", "sport", "x.y"])


def test_integer_labels_need_names(keyed):
    with pytest.raises(ValueError, match="integer labels that nothing names"):
        label_vectors(keyed, [0, 1])
    terms = {0: ["money", "fx"], 1: "santé"}
    assert_allclose(label_vectors(keyed, [0, 1], label_terms=terms), EXPECTED[:2], 1e-6)
    assert_allclose(label_vectors({0: [0, 2], 1: [2, 0]}, [0, 1]), [[0, 1], [1, 0]])


def test_a_domains_terms_override_the_estimators():
    source = Domain(np.eye(2), ["a", "b"], label_terms={"a": "money"})
    model = HeteroEmbeddingClassifier(
        label_embeddings=WORDS,
        label_terms={"a": "santé", "b": "sport"},
        source=source,
        evidence=None,
    ).fit(np.eye(2), ["a", "b"])
    assert_allclose(model.label_vectors_, [[1, 0, 0], [0, 1, 0]])
    assert_allclose(model.source_label_vectors_[0], [[0, 0, 1], [0, 1, 0]])


@pytest.mark.parametrize("labels", [["fx", "santé"], ["fx", "santé", "sport"]])
def test_classes_with_one_vector_are_warned_of(labels):
    with pytest.warns(UserWarning, match=r"same vector.*\['fx', 'santé'\]"):
        label_vectors(WORDS, labels)
