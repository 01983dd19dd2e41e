import pyarrow as pa
import pytest

from skhet import Domain, HeteroEmbeddingClassifier, ProactiveLearner
from skhet.model_selection import mask_labels, query_curve
from skhet.plotting import (
    ExplanationDisplay,
    LabelSimilarityDisplay,
    ProjectionDisplay,
    QueryCurveDisplay,
    TransferGainDisplay,
)


def table(texts):
    prices = [None if i % 7 == 0 else i % 5 for i in range(len(texts))]
    return {
        "body": texts,
        "city": ["Oslo", "Rome"] * (len(texts) // 2),
        "price": prices,
    }


@pytest.mark.parametrize("container", [None, pa.table])
def test_every_display_takes_texts_and_tables(corpus, container):
    X, theirs = (
        texts if container is None else container(table(texts))
        for texts in (corpus.X[:30], corpus.X[30:60])
    )
    y = corpus.y[:30]
    source = Domain(theirs, corpus.y[30:60])
    classifier = HeteroEmbeddingClassifier(
        source=source, evidence="source", tol=0.3, random_state=0
    ).fit(X, y)

    options = {"max_samples": 12, "tsne_kw": {"method": "exact", "max_iter": 250}}
    display = ProjectionDisplay.from_estimator(classifier, X, **options)
    assert display.target_points.shape == display.source_points.shape == (12, 2)
    display = ExplanationDisplay.from_estimator(classifier, X, row=1, n_features=1)
    assert display.features[0] in corpus.X[1].split()[:7]
    display = LabelSimilarityDisplay.from_estimator(classifier)
    assert display.similarity.argmax(axis=1).tolist() == [0, 1, 2]
    classifier.set_params(source=None, evidence="auto")  # for fewer fits
    few = mask_labels(y, 6, random_state=0)
    display = TransferGainDisplay.from_estimator(classifier, X, few, cv=2)
    assert abs(display.gain).max() < 0.5
    learner = ProactiveLearner(classifier, budget=3, batch_size=3, random_state=0)
    display = QueryCurveDisplay.from_estimator(
        learner, X, y, strategies=["random"], cv=2
    )
    expected = query_curve(learner, X, y, strategies=["random"], cv=2)
    assert display.ax_.lines[0].get_ydata()[-1] == expected["mean_test_score"][-1]
