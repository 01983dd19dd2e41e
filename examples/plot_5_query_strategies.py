"""
Choose which rows to label
==========================

The learner starts with no label and asks for ten at a time. The default strategy,
``"coverage"``, is compared with random rows on held-out digits. A band spans one
standard deviation over the folds.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

from skhet import ProactiveLearner
from skhet.plotting import QueryCurveDisplay

X, y = load_digits(return_X_y=True)
learner = ProactiveLearner(budget=40, batch_size=10, random_state=0)
QueryCurveDisplay.from_estimator(
    learner, X[::3], y[::3], strategies=["coverage", "random"], cv=2
)
plt.show()
