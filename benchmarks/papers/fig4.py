"""Moon and Carbonell's Fig. 4: their query strategies, on the published network."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression

from benchmarks.common.report import print_table, progress, save_figure, spread
from benchmarks.papers import _setup
from skhet import ProactiveLearner
from skhet.model_selection import query_curve
from skhet.plotting import QueryCurveDisplay

PAIRS = [("20NEWS", "FR"), ("R8", "FR"), ("FR", "20NEWS"), ("FR", "R8")]
STRATEGIES = {
    "NN:MD": "density_overlap",
    "NN:PE": "projection_entropy",
    "NN:E": "feature_entropy",
    "NN:random": "random",
}
CURVES = [*STRATEGIES, "SM:E"]
# Every strategy's first round is the same random draw, so comparisons leave it out.
LATER, EARLY, LAST = slice(1, None), slice(1, 2), slice(-1, None)
# The curves, the rounds, and whether the paper's text puts the first curve ahead.
COMPARISONS = [
    ("NN:MD", "NN:E", "later rounds", LATER, True),
    ("NN:PE", "NN:E", "later rounds", LATER, True),
    ("NN:MD", "NN:PE", "second round", EARLY, True),
    ("NN:PE", "NN:MD", "last round", LAST, True),
    ("NN:MD", "SM:E", "later rounds", LATER, True),
    ("NN:PE", "SM:E", "later rounds", LATER, True),
    ("NN:E", "SM:E", "later rounds", LATER, True),
    ("NN:MD", "NN:random", "later rounds", LATER, False),
    ("NN:PE", "NN:random", "later rounds", LATER, False),
]


def draw_pool(n_rows, seed):
    """The rows on offer in one draw: four fifths of them, and at most 3,000."""
    return np.random.RandomState(seed).permutation(n_rows)[: min(n_rows * 4 // 5, 3000)]


def split_scores(results, strategy):
    """One strategy's accuracies from `query_curve`, of shape (n_draws, n_rounds)."""
    own = results["strategy"] == strategy
    return 100 * np.array([results[key][own] for key in results if "split" in key])


def measure(source, target, quick):
    """Return the columns of `query_curve`, for all five curves."""
    data = _setup.load_lsa(target, quick)
    X, y = np.vstack([data.X, data.X_test]), np.concatenate([data.y, data.y_test])
    test = np.arange(len(data.y), len(y))
    n_draws, n_rounds = (2, 2) if quick else (10, 6)
    cv = [(draw_pool(len(data.y), seed), test) for seed in range(n_draws)]
    batch_size = 2 * len(set(y))
    parts = []
    for classifier, strategies in [
        (_setup.published_model(source, target, quick), STRATEGIES),
        (LogisticRegression(C=100, max_iter=1000), {"SM:E": "feature_entropy"}),
    ]:
        learner = ProactiveLearner(
            classifier,
            budget=n_rounds * batch_size,
            batch_size=batch_size,
            random_state=0,
        )
        with _setup.expected_warnings():
            parts.append(query_curve(learner, X, y, strategies=strategies, cv=cv))
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def draw(results):
    figure = Figure(layout="constrained", figsize=(9, 6.5))
    axes = figure.subplots(2, 2)
    for (pair, curves), ax in zip(results.items(), axes.flat, strict=False):
        errors = curves | {"mean_test_score": 1 - curves["mean_test_score"]}
        QueryCurveDisplay.from_results(errors, score_name="Error rate", ax=ax)
        ax.set_title(pair)
    save_figure(figure, "paper_fig4.png")


def run(quick):
    results = {
        " → ".join(pair): measure(*pair, quick)
        for pair in progress(PAIRS[3:] if quick else PAIRS, "Pairs")
    }
    scores = {
        pair: {name: split_scores(curves, name) for name in CURVES}
        for pair, curves in results.items()
    }
    print_table(
        "Target accuracy in % after every second round, mean ± SD over draws",
        ["Pair", "Labels", *CURVES],
        [
            [pair, n_labels, *(spread(scores[pair][name][:, i]) for name in CURVES)]
            for pair, curves in results.items()
            for i, n_labels in enumerate(np.unique(curves["n_labels"]))
            if i % 2
        ],
    )
    print_table(
        "Paired differences in accuracy",
        ["Difference", "Published", *scores],
        [
            [
                f"{first} - {second}, {when}",
                "positive" if claimed else "not tried",
                *(
                    _setup.paired_gain(
                        own[first][:, rounds].mean(axis=1),
                        own[second][:, rounds].mean(axis=1),
                    )
                    for own in scores.values()
                ),
            ]
            for first, second, when, rounds, claimed in COMPARISONS
        ],
    )
    draw(results)
