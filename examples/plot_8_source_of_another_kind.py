"""
Let a table label texts
=======================

A laboratory has a table of measurements of wines, and knows their grapes. We have only
tasting notes, and no label. A table and a text share no column, so the link is a set of
*pairs*: wines that were both measured and tasted. The pairs need no label.

The measurements are real. The notes are made up from them, with some noise.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_wine
from sklearn.utils import shuffle

from skhet import Domain, HeteroEmbeddingClassifier

table, codes = shuffle(*load_wine(return_X_y=True, as_frame=True), random_state=0)
grapes = np.array(["barolo", "grignolino", "barbera"])[codes]

# The words for a low, a middling and a high value of some measurements.
WORDS = {
    "alcohol": ["light", "warming", "heady"],
    "color_intensity": ["pale", "ruby", "inky"],
    "flavanoids": ["soft", "firm", "tannic"],
    "malic_acid": ["mellow", "fresh", "sour"],
    "proline": ["thin", "round", "rich"],
}
rng = np.random.default_rng(0)


def taste(column):
    impression = table[column].rank(pct=True) + rng.normal(0, 0.1, len(table))
    return np.array(WORDS[column])[np.digitize(impression, [1 / 3, 2 / 3])]


adjectives = np.column_stack([taste(column) for column in WORDS])
notes = [f"A {', '.join(words)} wine" for words in adjectives]
print(*notes[:3], sep="\n")

# %%
# The first 60 wines are the laboratory's, up to 50 more are pairs, and the last 68 are
# ours. Each pair gives its two forms in the order source, target.

counts = [10, 20, 30, 50]
accuracies = []
for n_pairs in counts:
    both = slice(60, 60 + n_pairs)
    source = Domain(table[:60], grapes[:60], pairs=(table[both], notes[both]))
    classifier = HeteroEmbeddingClassifier(
        source=source,
        classes=np.unique(grapes),
        evidence=["source", "neighbors"],  # no note names its grape
        random_state=0,
    )
    accuracies.append(classifier.fit(notes[110:]).score(notes[110:], grapes[110:]))

commonest = np.bincount(codes[110:]).max() / len(codes[110:])
figure, ax = plt.subplots(layout="constrained")
ax.plot(counts, accuracies, "o-", label="skhet, with no labelled note")
ax.axhline(commonest, color="grey", linestyle="--", label="Always the commonest grape")
ax.set(xlabel="Pairs", ylabel="Accuracy on our notes", xticks=counts, ylim=(0, 1))
ax.legend(loc="lower right")
plt.show()
