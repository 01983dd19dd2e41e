"""Sort scipy's functions into subpackages from three labelled docstrings each.

Run ``python -m skhet.demo``. The texts are the docstrings of installed packages.
"""

import argparse
import importlib
import inspect
import re
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.svm import LinearSVC

from skhet import Domain, HeteroEmbeddingClassifier, ProactiveLearner
from skhet.model_selection import LabeledKFold, mask_labels

# Each module, and the words that say what it is about.
TARGET = {
    "scipy.fft": "fourier transform",
    "scipy.integrate": "integration",
    "scipy.interpolate": "interpolation",
    "scipy.linalg": "matrix",
    "scipy.ndimage": "image",
    "scipy.optimize": "optimization",
    "scipy.signal": "signal filter",
    "scipy.stats": "statistics",
}
SOURCE = {
    "numpy.fft": "fourier",
    "numpy.linalg": "linear algebra",
    "numpy.ma": "masked array",
    "numpy.polynomial.polynomial": "polynomial",
    "numpy.random": "random distribution",
    "sklearn.cluster": "clustering",
    "sklearn.feature_extraction.image": "image patches",
    "sklearn.linear_model": "regression",
    "sklearn.metrics": "score",
}
GIVEAWAYS = re.compile(
    r"^(Examples|See Also|References)\n-+\n.*?(?=^\w[\w ]*\n-{3,}\n|\Z)",
    re.MULTILINE | re.DOTALL | re.IGNORECASE,
)


def docstrings(modules: dict[str, str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the public docstrings of the modules, and the module of each."""
    found = {}
    for name in modules:
        module = importlib.import_module(name)
        for member in (getattr(module, public) for public in sorted(module.__all__)):
            text = GIVEAWAYS.sub("", inspect.getdoc(member) or "")
            if callable(member) and len(text) > 200:
                found[text] = name
    return np.array(list(found), dtype=object), np.array(list(found.values()))


def train_word_vectors(texts: list[str]) -> Any:
    """Return skip-gram vectors; with your own data, download good ones instead."""
    try:
        from gensim.models import Word2Vec
    except ImportError:
        raise SystemExit("The demo needs gensim, and so Python 3.11 to 3.13.") from None
    sentences = [re.findall(r"[a-z]{2,}", text.lower()) for text in texts]
    return Word2Vec(sentences, sg=1, window=10, min_count=3, epochs=8, workers=1).wv


def main(plot: str | None, cache: str) -> None:
    """Compare, explain, query and, if asked, draw."""
    X, X_test, y, y_test = train_test_split(*docstrings(TARGET), random_state=0)
    source = Domain(*docstrings(SOURCE), label_terms=SOURCE)
    few = mask_labels(y, 3, random_state=0)
    known = np.flatnonzero(few)  # the others are None
    print(f"{len(X)} docstrings, {len(known)} of them labelled; {len(X_test)} to test")

    vectorizer = TfidfVectorizer(sublinear_tf=True, min_df=2, max_df=0.5)
    tfidf = clone(vectorizer).fit(X)
    svm = LinearSVC().fit(tfidf.transform(X[known]), y[known])
    print(f"\nLinearSVC  {svm.score(tfidf.transform(X_test), y_test):.1%}")

    classifier = HeteroEmbeddingClassifier(
        vectorizer=vectorizer,
        source=source,
        label_embeddings=train_word_vectors([*X, *source.X]),
        label_terms=TARGET,
        memory=cache,
        random_state=0,
    )
    grid = {"n_components": [320, 4], "margin": [0.1, 0.5]}
    search = GridSearchCV(classifier, grid, cv=LabeledKFold(3, random_state=0))
    best = search.fit(X, few).best_estimator_
    print(f"skhet      {best.score(X_test, y_test):.1%}  with {search.best_params_}")

    print("\nWhat each kind of evidence adds, at the default settings")
    kinds = ["neighbors", "names", "source"]
    for evidence in [[], *([kind] for kind in kinds), kinds]:
        classifier.set_params(evidence=evidence).fit(X, few)
        name = " + ".join(evidence) or "none"
        print(f"  {classifier.score(X_test, y_test):.1%}  {name}")

    print("\nAsking for the most useful labels")
    learner = ProactiveLearner(best, random_state=0).fit(X, few)
    for n_round in range(1, 5):
        indices, _ = learner.query(n_instances=8)
        learner.label(indices, y[indices])  # a person would answer here
        print(f"  {learner.score(X_test, y_test):.1%}  after {8 * n_round} answers")

    if plot:
        from skhet.plotting import ProjectionDisplay

        display = ProjectionDisplay.from_estimator(best, X_test, y_test, random_state=0)
        display.figure_.savefig(plot, bbox_inches="tight")
        print(f"\nSaved {plot}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m skhet.demo", description=__doc__)
    parser.add_argument(
        "--plot", metavar="FILE", help="save a figure (needs matplotlib)"
    )
    with TemporaryDirectory() as folder:
        main(parser.parse_args().plot, folder)
