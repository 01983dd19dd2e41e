"""
The whole suite in a Pipeline and a grid search
===============================================

:class:`~skhet.RBMFeatureAugmenter` adds features that it learns from unlabelled digits,
:class:`~skhet.KernelAlignmentSelector` keeps the useful columns, and the classifier
learns from those. ``GridSearchCV`` searches the width of the shared layer, M_C, and the
margin. With a source, give the first two steps to the classifier as its ``vectorizer``,
as :doc:`the manual shows </model_selection>`.
"""

from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import Pipeline

from skhet import (
    Domain,
    HeteroEmbeddingClassifier,
    KernelAlignmentSelector,
    RBMFeatureAugmenter,
)
from skhet.model_selection import LabeledKFold, mask_labels

digits, truth = load_digits(return_X_y=True)
truth = truth.astype(str)  # scorers read strings beside None, but not numbers
X, y = digits[:300], mask_labels(truth[:300], 6, random_state=0)
X_test, y_test = digits[300:900], truth[300:900]

cache = TemporaryDirectory()  # so that the RBM trains only once
augmenter = RBMFeatureAugmenter(
    Domain(digits[900:]), hidden_layer_sizes=64, memory=cache.name, random_state=0
)
pipeline = Pipeline(
    [
        ("augment", augmenter),
        ("select", KernelAlignmentSelector(k=0.75)),
        ("classify", HeteroEmbeddingClassifier(random_state=0)),
    ]
)

widths, margins = [4, 16, 320], [0.1, 1]
grid = {"classify__margin": margins, "classify__n_components": widths}
cv = LabeledKFold(2, random_state=0)
search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=cv).fit(X, y)
losses = -search.cv_results_["mean_test_score"].reshape(len(margins), len(widths))

figure, ax = plt.subplots(figsize=(6, 3.2), layout="constrained")
figure.colorbar(ax.imshow(losses, cmap="Blues"), label="Cross-validated log loss")
for row in range(len(margins)):
    for column, loss in enumerate(losses[row]):
        ax.text(column, row, f"{loss:.2f}", ha="center", backgroundcolor="white")
ax.set_xticks(range(len(widths)), widths)
ax.set_yticks(range(len(margins)), margins)
ax.set(xlabel="n_components (M_C)", ylabel="margin")
plt.show()

# %%
# ``cross_validate`` takes the same splitter. These labels also chose the parameters, so
# only the test rows give a fair score.

scores = cross_validate(
    search.best_estimator_, X, y, cv=cv, scoring=["accuracy", "f1_macro"]
)
print("Cross-validated accuracy:", scores["test_accuracy"].round(2))
print("Cross-validated macro-F1:", scores["test_f1_macro"].round(2))
accuracy = search.best_estimator_.score(X_test, y_test)
print(f"Test accuracy: {accuracy:.2f}")
cache.cleanup()
