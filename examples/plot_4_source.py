"""
Use a source, and test it
=========================

Two laboratories analyse wines. Theirs has labels for all of its wines, and ours for
twelve. They share five of their measurements, which is enough of a link.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_wine

from skhet import Domain, HeteroEmbeddingClassifier
from skhet.model_selection import LabeledKFold, mask_labels
from skhet.plotting import ProjectionDisplay, TransferGainDisplay

wine, codes = load_wine(return_X_y=True, as_frame=True)
grapes = codes.map({0: "barolo", 1: "grignolino", 2: "barbera"})
source = Domain(wine.iloc[::2, :10], grapes[::2], name="their lab")
X, y = wine.iloc[1::2, 5:], mask_labels(grapes[1::2], 4, random_state=0)

classifier = HeteroEmbeddingClassifier(
    source=source, classes=grapes.unique(), random_state=0
)
for name, labels in [("no label", None), ("twelve labels", y)]:
    accuracy = classifier.fit(X, labels).score(X, grapes[1::2])
    print(f"Accuracy on all of our wines, with {name}: {accuracy:.0%}")

# %%
# The network projects both laboratories' wines into one space.

ProjectionDisplay.from_estimator(classifier, X, y, random_state=0)
plt.show()

# %%
# Each row below is the gain over a model that lacks one ingredient. An interval that
# crosses zero means that twelve labels cannot show a gain, not that there is none.

cv = LabeledKFold(4, random_state=0)
TransferGainDisplay.from_estimator(classifier, X, y, cv=cv, scoring="neg_log_loss")
plt.show()
