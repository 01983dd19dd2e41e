"""
Classify pictures
=================

The rows are 600 pictures of handwritten digits, of which 30 have a label. A picture may
be a PIL image, as here, or the path or the bytes of a file.

For photographs, pass ``encoder="auto"``, which downloads a small pretrained model.
These pictures are so simple that an encoder of a few lines will do.
"""

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from skhet import HeteroEmbeddingClassifier
from skhet.model_selection import mask_labels


class Ink:
    """Describe a picture by the darkness of each of its pixels."""

    def encode(self, images):
        small = [image.convert("L").resize((8, 8)) for image in images]
        return [255.0 - np.ravel(image) for image in small]


digits = load_digits()
pictures = [Image.fromarray(np.uint8(255 - 15 * ink)) for ink in digits.images[:900]]
y = mask_labels(digits.target[:600], 3, random_state=0)

classifier = HeteroEmbeddingClassifier(image_encoder=Ink(), random_state=0)
classifier.fit(pictures[:600], y)

new, truth = pictures[600:], digits.target[600:900]
print(f"Accuracy on {len(new)} new pictures: {classifier.score(new, truth):.0%}")

# %%
# These are the new pictures of which the model is most and least sure. Each has its
# predicted digit and that digit's probability above it, in red if it is wrong.

predicted = classifier.predict(new)
confidence = classifier.predict_proba(new).max(axis=1)
order = np.argsort(-confidence)

figure, axes = plt.subplots(2, 8, figsize=(8, 2.8), layout="constrained")
for ax, row in zip(axes.flat, [*order[:8], *order[-8:]], strict=True):
    colour = "black" if predicted[row] == truth[row] else "red"
    ax.imshow(new[row], cmap="gray")
    ax.set_title(f"{predicted[row]}: {confidence[row]:.0%}", color=colour)
    ax.set(xticks=[], yticks=[])
axes[0, 0].set_ylabel("Most sure")
axes[1, 0].set_ylabel("Least sure")
plt.show()
