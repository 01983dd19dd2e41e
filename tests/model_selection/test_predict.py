import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skhet import HeteroEmbeddingClassifier
from skhet.model_selection import LabeledKFold, labeled_cross_val_predict, mask_labels

X = np.array([[0], [1], [2], [3], [17], [18], [19], [20]])


def test_each_row_is_predicted_by_the_model_of_its_fold(blobs):
    # Labels by chance, so that a model that saw a row would predict it otherwise.
    y = np.random.RandomState(0).permutation(blobs.few)
    frame = pd.DataFrame(blobs.X, index=range(90, 0, -1))
    model = make_pipeline(StandardScaler(), HeteroEmbeddingClassifier(random_state=0))
    cv, expected = LabeledKFold(3, random_state=0), np.full(len(y), None)
    for train, test in cv.split(frame, y):
        fitted = clone(model).fit(frame.iloc[train], y[train])
        expected[test] = fitted.predict(frame.iloc[test])
    truth, predicted = labeled_cross_val_predict(model, frame, y, cv=cv)
    assert truth.tolist() == [label for label in y if label]
    assert predicted.tolist() == [label for label in expected if label]
    assert truth.tolist() != predicted.tolist()


@pytest.mark.parametrize(
    ("y", "parameters", "classes"),
    [
        (["a", "A", "a ", "?", None, "b", "b", "B"], {"classes": ["a", "b"]}, "ab"),
        (["A", "A", "a", "", "", "b", "b", "B"], {}, "Ab"),
        ([3, 3, 3, -1, -1, 7, 7, 7], {"missing_label": -1}, [3, 7]),
        ([3, 3, 3, np.nan, np.nan, 7, 7, 7], {}, [3, 7]),
    ],
)
def test_labels_are_read_as_the_classifier_reads_them(y, parameters, classes):
    classifier = HeteroEmbeddingClassifier(random_state=0, **parameters)
    truth, predicted = labeled_cross_val_predict(classifier, X, y, cv=3)
    assert truth.tolist() == [label for label in classes for _ in range(3)]
    assert_array_equal(confusion_matrix(truth, predicted), 3 * np.eye(2))


@pytest.mark.parametrize("form", [list, pd.Series, pd.DataFrame])
def test_each_fit_gets_the_guesses_of_its_own_rows(form):
    seen = []

    class Recording(HeteroEmbeddingClassifier):
        def fit(self, X, y, weak_labels):
            seen.append((np.ravel(weak_labels) == "b") == (X[:, 0] > 10))
            return super().fit(X, y, weak_labels=weak_labels)

    y, params = [*"aaa", None, None, *"bbb"], {"weak_labels": form([*"aaaabbbb"])}
    labeled_cross_val_predict(Recording(), X, y, cv=3, params=params)
    assert_array_equal(seen, np.ones((3, 6)))


def test_groups_stay_whole():
    y = ["a", "a", "a", None, None, "b", "b", "b"]
    classifier = HeteroEmbeddingClassifier(classes=["a", "b"], random_state=0)
    with pytest.raises(ValueError, match=r"from the 2 group\(s\)"):
        labeled_cross_val_predict(classifier, X, y, groups=[0] * 4 + [1] * 4, cv=3)


def test_tags_come_as_indicators(blobs):
    tags = mask_labels([[label, "all"] for label in blobs.y], 3, random_state=0)
    classifier = HeteroEmbeddingClassifier(random_state=0)
    truth, predicted = labeled_cross_val_predict(classifier, blobs.X, tags, cv=2)
    assert truth.shape == predicted.shape == (9, 4)
    assert truth.sum(axis=0).tolist() == [9, 3, 3, 3]
    assert np.mean(truth == predicted) > 0.8


def test_another_classifier_is_refused(blobs):
    with pytest.raises(TypeError, match=r"got LogisticRegression.*cross_val_predict"):
        labeled_cross_val_predict(LogisticRegression(), blobs.X, blobs.few)


def test_a_dict_of_guessers_is_sliced():
    y, guesses = [*"aaa", None, None, *"bbb"], {"rule": [*"aaaabbbb"]}
    truth, predicted = labeled_cross_val_predict(
        HeteroEmbeddingClassifier(), X, y, cv=3, params={"weak_labels": guesses}
    )
    assert_array_equal(predicted, truth)
