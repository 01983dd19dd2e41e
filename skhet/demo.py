"""Sort scipy's functions into subpackages from three labelled docstrings each.

Run ``python -m skhet.demo``. The texts are the docstrings of installed packages.
"""

import argparse
import importlib
import inspect
import re
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.svm import LinearSVC

from skhet import HeteroEmbeddingClassifier, ProactiveLearner
from skhet.inspection import explain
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
# The sections of a docstring that name its module.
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


def main(plot: str | None, cache: str) -> None:
    """Compare, search, explain, query and, if asked, draw."""
    X, X_test, y, y_test = train_test_split(*docstrings(TARGET), random_state=0)
    few = mask_labels(y, 3, random_state=0)
    known = np.flatnonzero(few)  # the others are None
    print(f"{len(X)} docstrings, {len(known)} of them labelled; {len(X_test)} to test")

    print("\nTest accuracy")
    tfidf = TfidfVectorizer(sublinear_tf=True, min_df=2, max_df=0.5).fit(X)
    rows = tfidf.transform([*X[known], *TARGET.values()])
    svm = LinearSVC().fit(rows, [*y[known], *TARGET])
    accuracy = svm.score(tfidf.transform(X_test), y_test)
    print(f"  {accuracy:.1%}  LinearSVC, with the class names as rows")

    classifier = HeteroEmbeddingClassifier(
        classes=list(TARGET), label_terms=TARGET, memory=cache, random_state=0
    )
    print(f"  {classifier.fit(X).score(X_test, y_test):.1%}  skhet, with no label")
    print(f"  {classifier.fit(X, few).score(X_test, y_test):.1%}  skhet")

    print("\nCross-validated log loss on the labelled rows")
    grid = {"n_components": [2, 4, "auto"], "margin": [0.1, 1]}
    cv = LabeledKFold(3, random_state=0)
    search = GridSearchCV(classifier, grid, scoring="neg_log_loss", cv=cv).fit(X, few)
    results = search.cv_results_
    best = search.best_estimator_
    for score, cell in zip(results["mean_test_score"], results["params"], strict=True):
        print(f"  {-score:.3f}  {cell}")

    print("\nThe words behind three predictions")
    explanation = explain(best, X_test[:3], n_features=3)
    for (row, label), words in explanation.groupby(["row", "label"]):
        title = X_test[row].splitlines()[0][:50]
        print(f"  {title:50}  {label}: {', '.join(words['feature'])}")

    print("\nAsking for the most useful labels")
    learner = ProactiveLearner(best, random_state=0).fit(X, few)
    for n_round in range(1, 5):
        indices, _ = learner.query(n_instances=8)
        learner.label(indices, y[indices])  # a person would answer here
        print(f"  {learner.score(X_test, y_test):.1%}  after {8 * n_round} answers")

    if plot:
        from skhet.plotting import ProjectionDisplay
        from skhet.plotting._base import import_pyplot

        ProjectionDisplay.from_estimator(best, X_test, y_test, random_state=0)
        import_pyplot().savefig(plot, bbox_inches="tight")
        print(f"\nSaved {plot}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m skhet.demo", description=__doc__)
    parser.add_argument(
        "--plot", metavar="FILE", help="save a figure (needs matplotlib)"
    )
    with TemporaryDirectory() as folder:
        main(parser.parse_args().plot, folder)
