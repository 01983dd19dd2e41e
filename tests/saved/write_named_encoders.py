"""Wrote named_encoders3.joblib, under skhet 0.3 with sentence-transformers."""

import sys

import joblib

from skhet import HeteroEmbeddingClassifier

STARTS = {
    "card": ["Where is my card", "My plastic never came", "Has the post arrived"],
    "refund": ["I want my money back", "Please reimburse me", "Undo this charge"],
}
X = [
    f"{start} {end}" for end in ["now", "today?"] for k in STARTS for start in STARTS[k]
]
y = ["card", "card", None, "refund", "refund", None] + [None] * 6
texts = [
    "The courier lost it",
    "¿Y mi reembolso? 退款",
    "",
    "I paid twice. " * 140 + X[0],
]

if __name__ == "__main__":
    cases = []
    for name in ["all-MiniLM-L6-v2", "intfloat/e5-small-v2"]:
        classifier = HeteroEmbeddingClassifier(
            encoder=name, n_components=8, random_state=0
        )
        classifier.fit(X, y)
        cases.append((classifier, texts, classifier.predict_proba(texts)))
    joblib.dump(cases, sys.argv[1], compress=9)
