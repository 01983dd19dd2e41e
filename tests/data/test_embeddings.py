"""Label vectors from every kind of object and file."""

import bz2
import gzip
import io
import lzma
import os
from zipfile import ZipFile, ZipInfo

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import normalize

from skhet import Domain, HeteroEmbeddingClassifier
from skhet.data import _embeddings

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
    "tabs": "\n".join(["4\t3", *(line.replace(" ", "\t") for line in LINES)]),
    "tab after the word": "\n".join(line.replace(" ", "\t", 1) for line in LINES),
    "keys with spaces": "\n".join([*LINES, ". . . 1 1 1", "at a@b.com 1 2 3"]),
    "key that ends in a number": "\n".join(["5 3", "route 66 1 1 1", *LINES]),
    "key that is a space": "\n".join(["5 3", "  1 1 1", *LINES]),
    "cut character": "\n".join(["5 3", "sport\udcc3 1 1 1", *LINES]),
    "header counts too few": "\n".join(["2 3", *LINES]),
    "blank first line": "\n".join(["", "4 3", "", *LINES]),
    "zero vector": "\n".join(["sport 0 0 0", *LINES]),
}


@pytest.mark.parametrize("name", ["my vectors.txt", "vectors.vec.gz"])
@pytest.mark.parametrize("form", TEXT_FILES)
def test_text_files(tmp_path, form, name):
    content = TEXT_FILES[form].encode(errors="surrogateescape")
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


def binary(n_words, extra=b"", end=b"\n"):
    records = [w.encode() + b" " + np.float32(v).tobytes() for w, v in WORDS.items()]
    return b"%d 3\n" % n_words + extra + end.join(records) + end


def zipped(*contents):
    # A ZipInfo has a fixed date, so parallel workers give a test the same name.
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(ZipInfo("__MACOSX/._v0.txt"), "")
        for number, content in enumerate(contents):
            archive.writestr(ZipInfo(f"v{number}.txt"), content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        binary(4, end=b""),
        binary(5, b"sport\xc3 " + np.ones(3, np.float32).tobytes()),
    ],
)
def test_binary_files(tmp_path, content):
    (tmp_path / "v.bin").write_bytes(content)
    assert_allclose(label_vectors(tmp_path / "v.bin"), EXPECTED, atol=1e-6)


@pytest.mark.parametrize(
    ("suffix", "pack"), [("bz2", bz2.compress), ("xz", lzma.compress), ("zip", zipped)]
)
def test_a_link_to_a_packed_file(tmp_path, suffix, pack):
    (tmp_path / "blob").write_bytes(pack(TEXT_FILES["GloVe"].encode()))
    (tmp_path / f"v.txt.{suffix}").symlink_to(tmp_path / "blob")
    assert_allclose(label_vectors(tmp_path / f"v.txt.{suffix}"), EXPECTED, atol=1e-6)


def test_a_key_with_spaces_is_found_whole(tmp_path):
    (tmp_path / "v.txt").write_text("new 1 0\nnew york 0 1\nyork 1 0\n")
    assert_allclose(label_vectors(tmp_path / "v.txt", ["new", "new york"]), np.eye(2))


def test_a_key_with_combining_accents(tmp_path):
    (tmp_path / "v.txt").write_text("sante\u0301 1 0\nb 0 1\n", encoding="utf-8")
    assert_allclose(label_vectors(tmp_path / "v.txt", ["Santé", "b"]), np.eye(2))


def test_fasttext(tmp_path):
    sentences = [["money", "sport", "health"]] * 5
    model = gensim.models.FastText(sentences, vector_size=8, bucket=500, workers=1)
    gensim.models.fasttext.save_facebook_model(model, str(tmp_path / "v.bin"))
    money, sport, unseen = normalize(model.wv[["money", "sport", "sporty"]])
    expected = normalize([money, money + sport, unseen])
    for embeddings in (model.wv, tmp_path / "v.bin"):
        found = label_vectors(embeddings, ["MONEY", "Money_Sport", "SPORTY"])
        assert_allclose(found, expected, atol=1e-6)
    (tmp_path / "cut.bin").write_bytes((tmp_path / "v.bin").read_bytes()[:300])
    with pytest.raises(ValueError, match="cut off"):
        label_vectors(tmp_path / "cut.bin")


def test_a_file_is_read_once_unless_it_changes(tmp_path, monkeypatch):
    reads, read = [], _embeddings._read_text
    monkeypatch.setattr(
        _embeddings, "_read_text", lambda file: reads.append(1) or read(file)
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
        ("cut.txt", "\n".join(["5 3", *LINES, "odd 1"]).encode()),
        ("cut.bin", b"2 3\na " + np.ones(3, np.float32).tobytes() + b"b \x00"),
        ("cut.txt.gz", gzip.compress(TEXT_FILES["header"].encode(), mtime=0)[:-20]),
        ("long.txt", b"1 2\na 0.1 0.2 0.3\n"),
        ("commas.txt", b"2 2\na 0,5 1,5\nb 1,5 0,5\n"),
        ("v.csv", b"word,x,y\na,1,2\n"),
        ("two.zip", zipped(b"a 1", b"a 1 2")),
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
    monkeypatch.setattr(downloader, "info", lambda: {"corpora": {"toy-news": {}}})
    with pytest.raises(ValueError, match="'toy-news' is a corpus"):
        label_vectors("toy-news")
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
def test_classes_with_one_vector_are_set_apart(labels):
    X = np.eye(len(labels))
    with pytest.warns(UserWarning, match=r"same vector.*\['fx', 'santé'\]"):
        model = HeteroEmbeddingClassifier(label_embeddings=WORDS).fit(X, labels)
    assert model.predict(X).tolist() == labels
