"""
Sort tickets, and see why
=========================

The table goes in as it is, with a label in 16 of its 120 rows.
:class:`~skhet.plotting.ExplanationDisplay` then shows which words and columns speak for
each prediction. Run this in the folder ``examples``.
"""

import matplotlib.pyplot as plt
import pandas as pd

from skhet import HeteroEmbeddingClassifier
from skhet.plotting import ExplanationDisplay

tickets = pd.read_csv("tickets.csv")
X, y = tickets.drop(columns="topic"), tickets["topic"]
classifier = HeteroEmbeddingClassifier(random_state=0).fit(X, y)
print(classifier.column_kinds_)

# %%
# New rows need only the columns that the model reads.

messages = ["The courier has lost my parcel", "Why was my card charged twice?"]
new = pd.DataFrame({"message": messages, "channel": "chat"})

figure, axes = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
for row, ax in enumerate(axes):
    ExplanationDisplay.from_estimator(classifier, new, row=row, n_features=5, ax=ax)
    ax.set_title(messages[row])
plt.show()
