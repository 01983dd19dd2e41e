"""LogisticRegression, LinearSVC and LabelSpreading, in several settings each."""

import warnings
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import LinearSVC

from benchmarks.common.features import class_names

# Labelled rows times classes, above which a linear model gets one setting.
_LARGE_FIT = 100_000


class Baselines:
    """The stock classifiers on one task's features, with the names as extra rows."""

    def __init__(self, task, data, quick):
        self.classes = np.unique(data.y)
        names = class_names(self.classes) if task.has_names else []
        self.views = task.features(data, names, quick)
        self.n_train, self.n_rows = len(data.y), len(data.y) + len(data.y_test)
        # A name with no known word would be a row of zeros, which only misleads.
        self.named = np.flatnonzero(self.views[0][self.n_rows :].any(axis=1))
        self.pool = np.concatenate([np.arange(self.n_train), self.n_rows + self.named])

    def predict(self, labels):
        """Return {setting: predictions for the training, then the test rows}."""
        code_of = {label: code for code, label in enumerate(self.classes)}
        codes = np.array([*(code_of.get(label, -1) for label in labels), *self.named])
        if len(set(codes) - {-1}) < 2:
            return {}
        with warnings.catch_warnings():
            # Of slow convergence, of many classes, and of rows that no label reaches.
            warnings.simplefilter("ignore")
            predictions = [*self._linear(codes), *self._spread(codes)]
        return {name: self.classes[found[: self.n_rows]] for name, found in predictions}

    def _linear(self, codes):
        rows, y = self.pool[codes >= 0], codes[codes >= 0]
        is_large = len(y) * len(self.classes) > _LARGE_FIT
        for view, X in enumerate(self.views):
            logistic, hinge = [0.1, 1, 10, 100], [0.01, 0.1, 1, 10]
            if is_large:
                logistic, hinge = ([], [1]) if view else ([30], [])
            elif len(self.classes) > 20:
                logistic, hinge = [] if view else [3, 30], [0.3, 1]
            if sparse.issparse(X):
                # A column that no labelled row uses gets no weight anyway.
                X = X[:, np.unique(X[rows].indices)]
            for model in [
                *(LogisticRegression(C=C, max_iter=300) for C in logistic),
                *(LinearSVC(C=C, random_state=0) for C in hinge),
            ]:
                name = f"{type(model).__name__}(C={model.C}) on view {view}"
                yield name, model.fit(X[rows], y).predict(X)

    def _spread(self, codes):
        """As `kernel="knn"`, on neighbours that are found once for all fits."""
        settings = [(7, 0.2), (7, 0.9), (20, 0.2), (20, 0.9)]
        for n_neighbors, alpha in settings[: 2 if len(self.classes) > 20 else None]:
            nearest = self._neighbors[:, :n_neighbors]
            starts = np.arange(0, nearest.size + 1, n_neighbors)
            graph = sparse.csr_matrix(
                (np.ones(nearest.size), nearest.ravel(), starts),
                shape=(len(nearest), len(self.pool)),
            )

            def kernel(fitted, asked, graph=graph):
                links = graph[asked[:, 0].astype(int)]
                return links if asked is fitted else links.T

            model = LabelSpreading(kernel=kernel, alpha=alpha)
            model.fit(self.pool[:, None], codes)
            name = f"LabelSpreading(n_neighbors={n_neighbors}, alpha={alpha})"
            yield name, model.predict(np.arange(self.n_rows)[:, None])

    @cached_property
    def _neighbors(self):
        search = NearestNeighbors(n_neighbors=20).fit(self.views[0][self.pool])
        return search.kneighbors(self.views[0], return_distance=False)
