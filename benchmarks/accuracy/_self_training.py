"""SelfTrainingClassifier: slow, but on news the best stock model with few labels."""

import warnings

from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import SelfTrainingClassifier


def self_training_predictions(baselines, labels):
    """As `Baselines.predict`, on its dense features."""
    X, classes = baselines.views[0], baselines.classes
    code_of = {label: code for code, label in enumerate(classes)}
    codes = [*(code_of.get(label, -1) for label in labels), *baselines.named]
    settings = {"surest tenth": {"criterion": "k_best", "k_best": len(codes) // 10}}
    if len(classes) < 20:
        settings["threshold"] = {"threshold": 0.5}
    predictions = {}
    for name, setting in settings.items():
        # Without the balance, the pool drifts into one class.
        model = LogisticRegression(C=30, class_weight="balanced", tol=1e-3)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            model = SelfTrainingClassifier(model, max_iter=5, **setting)
            model.fit(X[baselines.pool], codes)
        predictions[name] = classes[model.predict(X[: baselines.n_rows])]
    return predictions
