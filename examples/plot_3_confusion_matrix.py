"""
A confusion matrix from partly labelled data
============================================

scikit-learn's ``cross_val_predict`` needs a label for every row.
:func:`~skhet.model_selection.labeled_cross_val_predict` tests on the rows that have
one, and lets the others train in every fold.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.metrics import ConfusionMatrixDisplay, classification_report

from skhet import HeteroEmbeddingClassifier
from skhet.model_selection import labeled_cross_val_predict, mask_labels

X, truth = load_digits(return_X_y=True)
X, y = X[::3], mask_labels(truth[::3], 6, random_state=0)  # 60 of 599 keep a label

classifier = HeteroEmbeddingClassifier(random_state=0)
y_true, y_pred = labeled_cross_val_predict(classifier, X, y, cv=3)

ConfusionMatrixDisplay.from_predictions(y_true, y_pred, cmap="Blues")
plt.show()

# %%
# The same pair serves any of scikit-learn's metrics. The figures are fair only if the
# labelled rows were drawn at random, and not picked by a learner.

print(classification_report(y_true, y_pred))
