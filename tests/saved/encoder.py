"""The encoder inside the saved files. Never change or move it."""

import numpy as np


class LetterEncoder:
    def encode(self, texts, **options):
        return np.array([[text.count(c) for c in "hmsyt"] for text in texts], float)
