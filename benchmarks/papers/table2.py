"""Moon and Carbonell's Table 2: five networks on 16 pairs of data sets."""

from functools import cache

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

from benchmarks.common.report import print_table, progress, spread
from benchmarks.papers import _published, _setup
from benchmarks.papers._published import NETWORKS
from benchmarks.papers._setup import accuracy, paired_gain

# Name, then the two columns whose paired difference tests it.
COMPARISONS = [
    ("Source: WWf:NN - W:NN", "WWf:NN", "W:NN"),
    ("Head: WWf:NN - WWf:SM", "WWf:NN", "WWf:SM"),
    ("Label vectors: W:SM - -:SM", "W:SM", "-:SM"),
]


def nearest_label(projection, label_vectors, classes):
    """Eq. 2. Both heads sit on the same weights, so one fit serves NN and SM."""
    return classes[np.argmax(projection @ label_vectors.T, axis=1)]


def target_accuracies(model, data):
    """Return the accuracy of the NN and of the SM head."""
    projection = model.transform(data.X_test)
    nearest = nearest_label(projection, model.label_vectors_, model.classes_)
    softmax = model.predict(data.X_test)
    return accuracy(nearest, data.y_test), accuracy(softmax, data.y_test)


def source_accuracies(model, data):
    projection = data.X_test @ model.source_weights_[0] @ model.shared_weights_
    nearest = nearest_label(
        projection, model.source_label_vectors_[0], model.source_classes_[0]
    )
    softmax = model.predict_source(data.X_test)
    return accuracy(nearest, data.y_test), accuracy(softmax, data.y_test)


@cache
def single_domain(name, quick, seed=None):
    """W:NN, W:SM and -:SM, on one draw of labels or, with no seed, on all of them."""
    data = _setup.load_lsa(name, quick)
    rows = slice(None) if seed is None else _setup.draw_rows(name, quick, seed)
    X, y = data.X[rows], data.y[rows]
    model = _setup.published_model(
        None, name, quick, head="softmax", random_state=seed or 0
    )
    # At C=1, a few unit-length rows teach little but the classes' frequencies.
    return *target_accuracies(model.fit(X, y), data), logistic(data, rows, C=100)


def logistic(data, rows, C):
    X, y = data.X[rows], data.y[rows]
    model = LogisticRegression(C=C, max_iter=1000)
    if len(set(y)) == 1:
        model = DummyClassifier()
    return accuracy(model.fit(X, y).predict(data.X_test), data.y_test)


def five_networks(source, target, quick, seed):
    """Return their accuracies on the target, and on the source."""
    rows = _setup.draw_rows(target, quick, seed)
    data = _setup.load_lsa(target, quick)
    joint = _setup.published_model(
        source, target, quick, head="softmax", random_state=seed
    ).fit(data.X[rows], data.y[rows])
    on_source = source_accuracies(joint, _setup.load_lsa(source, quick))
    return (
        [*target_accuracies(joint, data), *single_domain(target, quick, seed)],
        [*on_source, *single_domain(source, quick)],
    )


def measure(pairs, quick):
    """Return, for the target and the source, {pair: {column: accuracy by draw}}."""
    on_target, on_source = {}, {}
    with _setup.expected_warnings():
        for pair in progress(pairs, "Pairs"):
            data, seeds = _setup.load_lsa(pair[1], quick), range(2 if quick else 10)
            draws = [five_networks(*pair, quick, seed) for seed in seeds]
            target, source = (np.transpose(part) for part in zip(*draws, strict=True))
            on_target[pair] = dict(zip(NETWORKS, target, strict=True))
            on_target[pair]["C=1"] = [
                logistic(data, _setup.draw_rows(pair[1], quick, s), C=1) for s in seeds
            ]
            on_source[pair] = dict(zip(NETWORKS, source, strict=True))
    return on_target, on_source


def beside(measured, published):
    return [
        f"{np.mean(measured[network]):.1f} [{figure}]"
        for network, figure in zip(NETWORKS, published, strict=True)
    ]


def differences(pair, scores):
    published = dict(zip(NETWORKS, _published.TARGET_ACCURACY[pair], strict=True))
    for _, first, second in COMPARISONS:
        star = second == "W:NN" and pair in _published.SIGNIFICANT
        theirs = f"{published[first] - published[second]:+.1f}" + "*" * star
        yield f"{paired_gain(scores[first], scores[second])} [{theirs}]"


def run(quick):
    pairs = [("FR", "R8")] if quick else list(_published.TARGET_ACCURACY)
    on_target, on_source = measure(pairs, quick)
    print_table(
        "Table 2: target accuracy in % [published]",
        ["Pair", *NETWORKS],
        [
            [" → ".join(pair), *beside(scores, _published.TARGET_ACCURACY[pair])]
            for pair, scores in on_target.items()
        ],
        name="paper_table2",
    )
    print_table(
        "Paired differences on the target [published; * is p < 0.05]",
        ["Pair", *(name for name, _, _ in COMPARISONS), "-:SM at C=1"],
        [
            [" → ".join(pair), *differences(pair, scores), spread(scores["C=1"])]
            for pair, scores in on_target.items()
        ],
    )
    print_table(
        "Source accuracy in % [published]",
        ["Pair", *NETWORKS],
        [
            [" → ".join(pair), *beside(scores, _published.SOURCE_ACCURACY[pair])]
            for pair, scores in on_source.items()
        ],
    )
