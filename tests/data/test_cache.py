import os
import subprocess
import sys
import threading

import pytest
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer

from skhet import HeteroEmbeddingClassifier
from skhet.data._cache import cached_call, read_memory
from skhet.data._fingerprint import fingerprint

# Each defines `f`, with {} for the part that is edited.
NOTEBOOKS = {
    "body": "def f(text): return text[:{}]",
    "lambda": "f = lambda text: text[:{}]",
    "default": "def f(text, *, n={}): return text[:n]",
    "closure": "f = (lambda n: lambda text: text[:n])({})",
    "global": "STOP = [{}]\ndef f(text): return [w for w in text if w not in STOP]",
    "helper": "def g(text): return f(text[{}:])\ndef f(text): return g(text)",
    "partial": "import functools\nf = functools.partial(lambda a, b: a * {}, 3)",
    "decorated": "import functools\n@functools.cache\ndef f(text): return text[:{}]",
    "method": "class A:\n  def m(self, text): return text[:{}]\nf = A().m",
    "base class": "class A:\n  n = {}\nclass B(A): pass\nf = B()",
    "module": "import types\nm = types.ModuleType('m')\nm.n = {}\nf = lambda: m.n",
    "beside a lock": "import threading\nL = threading.Lock()\nf = lambda: (L, {})",
}


def define(source):
    exec(source, scope := {"__name__": "notebook"})
    return scope["f"]


@pytest.mark.parametrize("notebook", NOTEBOOKS)
def test_only_an_edit_changes_the_fingerprint(notebook):
    first, again, edited = (
        fingerprint(CountVectorizer(tokenizer=define(NOTEBOOKS[notebook].format(n))))
        for n in (1, 1, 2)
    )
    assert first == again != edited


def test_the_fingerprint_is_the_same_in_another_process():
    code = (
        "import runpy, sys; f = runpy.run_path(sys.argv[1])['fingerprint'];"
        "print(f(lambda word: word in {'a', 'the', 'of', 'to'}))"
    )
    command = [sys.executable, "-c", code, fingerprint.__code__.co_filename]
    first, second = (
        subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second


def test_results_that_hold_lambdas_are_cached(tmp_path):
    calls = []

    def fit(vectorizer):
        calls.append(1)
        return clone(vectorizer).fit(["a b"])

    for _ in range(2):
        vectorizer = CountVectorizer(analyzer=lambda text: text.split())
        fitted = cached_call(read_memory(tmp_path), fit, vectorizer)
        assert fitted.analyzer is vectorizer.analyzer
    assert (len(calls), fitted.vocabulary_) == (1, {"a": 0, "b": 1})


def test_what_cannot_be_pickled_is_computed_each_time(tmp_path):
    memory, lock = read_memory(tmp_path), threading.Lock()
    for _ in range(2):
        assert cached_call(memory, list, [lock]) == [lock]
        assert not cached_call(memory, threading.Lock).locked()


def test_an_edited_tokenizer_is_not_served_from_memory(corpus, tmp_path):
    def score(body):
        vectorizer = CountVectorizer(analyzer=define(f"def f(text): return {body}"))
        model = HeteroEmbeddingClassifier(vectorizer=vectorizer, memory=tmp_path)
        return model.fit(corpus.X, corpus.y).score(corpus.X_test, corpus.y_test)

    assert score("text.split()[7:]") < 0.6 < 0.9 < score("text.split()")
