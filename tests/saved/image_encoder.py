"""The encoder of pictures inside the saved files. Never change or move it."""

import numpy as np


class ColourEncoder:
    def encode(self, images):
        return np.array([np.asarray(image).mean(axis=(0, 1)) for image in images])
