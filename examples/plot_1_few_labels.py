"""
Train from a few labels
=======================

Three classifiers get the same few labelled digits. scikit-learn's two see only those
rows, while skhet also learns from the rows that have no label. Each point is the mean
of two draws of the labels.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from skhet import HeteroEmbeddingClassifier
from skhet.model_selection import mask_labels

X, X_test, truth, y_test = train_test_split(
    *load_digits(return_X_y=True), train_size=800, random_state=0
)


def accuracies(n_per_class, seed):
    y = mask_labels(truth, n_per_class, missing_label=-1, random_state=seed)
    known = y != -1
    models = [
        HeteroEmbeddingClassifier(missing_label=-1, random_state=0).fit(X, y),
        LogisticRegression(max_iter=1000).fit(X[known], y[known]),
        RandomForestClassifier(random_state=0).fit(X[known], y[known]),
    ]
    return [model.score(X_test, y_test) for model in models]


counts = [1, 2, 5, 10, 20]
scores = np.mean([[accuracies(n, seed) for n in counts] for seed in range(2)], axis=0)

figure, ax = plt.subplots(layout="constrained")
ax.plot(counts, scores, "o-", label=["skhet", "Logistic regression", "Random forest"])
ax.set(xlabel="Labels a class", ylabel="Test accuracy", xticks=counts)
ax.legend()
plt.show()
