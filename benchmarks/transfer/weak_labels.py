"""Weak labels, beside ignoring them, adding them to y, and Snorkel's label model."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import clone

from benchmarks.common.folds import gate_without
from benchmarks.common.protocol import draw_naturally
from benchmarks.common.report import print_table, progress
from benchmarks.transfer import _rules, teachers
from skhet import SkhetWarning

ON_TEST_ROWS = ["Ignored", "Added to `y`", "`weak_labels`"]
ON_GUESSED_ROWS = ["The guesses' vote", "Snorkel", "`fit_predict`"]
SIMULATED = ["dry-bean", "german-credit", "letter", "car", "complaints", "uci-imdb"]


def rules(name, data, classes, random, quick):
    write = _rules.keyword_guesses if data.X.ndim == 1 else _rules.condition_guesses
    return write(name, data.X)


def nli(name, data, classes, random, quick):
    entailment = teachers.nli_logits(data.X, classes, quick)[:, :, 1]
    return pd.DataFrame(classes[entailment.argmax(axis=1)])


def simulated(n_guessers, name, data, classes, random, quick):
    """Each is right on 45% to 85% of a class, and has a favourite error for it."""
    truth, n_classes = np.searchsorted(classes, data.y), len(classes)
    columns = []
    for _ in range(n_guessers):
        favourite = (range(n_classes) + random.integers(1, n_classes, n_classes))[truth]
        errors = np.where(
            random.random(len(truth)) < 0.8,
            favourite % n_classes,
            random.integers(n_classes, size=len(truth)),
        )
        is_right = (
            random.random(len(truth)) < random.uniform(0.45, 0.85, n_classes)[truth]
        )
        guesses = classes[np.where(is_right, truth, errors)]
        columns.append(np.where(random.random(len(truth)) < 0.7, guesses, None))
    return pd.DataFrame(np.column_stack(columns))


def chance(name, data, classes, random, quick):
    return pd.DataFrame(random.choice(classes, len(data.y)))


CASES = {
    "Rules": (rules, [*_rules.KEYWORDS, *_rules.CONDITIONS]),
    "NLI model": (nli, teachers.SETS),
    "One simulated": (partial(simulated, 1), SIMULATED[::2]),
    "Three simulated": (partial(simulated, 3), SIMULATED[1::2]),
    "Chance": (chance, SIMULATED),
}


def snorkel(codes, known, n_classes, seed):
    """The class balance comes from the same true labels, as its Y_dev would give it."""
    from snorkel.labeling.model import LabelModel

    model = LabelModel(cardinality=n_classes, verbose=False)
    balance = (np.bincount(known, minlength=n_classes) + 1) / (len(known) + n_classes)
    model.fit(codes, class_balance=balance, n_epochs=500, seed=seed, progress_bar=False)
    return model.predict_proba(codes).argmax(axis=1)


def measure(name, guess, seed, quick):
    """Return the accuracies on test rows, and on the unlabelled rows with a guess."""
    classifier, data = teachers.load(name, quick)
    classes, random = np.asarray(classifier.classes), np.random.default_rng(seed)
    y, guesses = (
        draw_naturally(data.y, 5, seed),
        guess(name, data, classes, random, quick),
    )
    is_class = guesses.to_numpy(object, na_value=None)[:, :, None] == classes
    has_guess = is_class.any(axis=2)
    votes = is_class.sum(axis=1) + random.random((len(y), len(classes)))
    vote, is_tested = classes[votes.argmax(axis=1)], has_guess.any(axis=1) & pd.isna(y)

    models = [clone(classifier).set_params(random_state=seed) for _ in ON_TEST_ROWS]
    models[0].fit(data.X, y)
    models[1].fit(data.X, np.where(is_tested, vote, y))
    labels = [vote, None, models[2].fit_predict(data.X, y, weak_labels=guesses)]
    if guesses.shape[1] >= 3 and not quick:
        codes = np.where(has_guess, is_class.argmax(axis=2), -1)
        known = np.searchsorted(classes, y[pd.notna(y)])
        labels[1] = classes[snorkel(codes, known, len(classes), seed)]
    return [
        *(100 * model.score(data.X_test, data.y_test) for model in models),
        *(
            np.nan if own is None else 100 * np.mean((own == data.y)[is_tested])
            for own in labels
        ),
    ]


def run(quick):
    cases = [
        (kind, guess, name)
        for kind, (guess, names) in CASES.items()
        for name in names[-1 if quick else 0 :]
    ]
    results = {}
    for kind, guess, name in progress(cases[: 1 if quick else None], "cases"):
        with warnings.catch_warnings(), gate_without(name):
            warnings.simplefilter("ignore", SkhetWarning)
            draws = [measure(name, guess, s, quick) for s in range(1 if quick else 3)]
        results[kind, name] = np.mean(draws, axis=0)
    frame = pd.DataFrame(results, ON_TEST_ROWS + ON_GUESSED_ROWS).T
    is_real = frame.index.get_level_values(0) != "Chance"
    means = {
        ("**Mean**", "bar chance"): frame[is_real].mean(skipna=False),
        ("**Mean**", "with Snorkel"): frame.dropna().mean(),
        ("**Mean**", "chance"): frame[~is_real].mean(),
    }
    frame = pd.concat([frame, pd.DataFrame(means).T])
    cells = frame.map(lambda value: f"{value:.1f}".replace("nan", ""))
    print_table(
        "Accuracy in % at 5 labels a class: on test rows, then on the guessed rows",
        ["Guesses", "Data", *frame.columns],
        [[*case, *row] for case, *row in cells.itertuples()],
        name="weak_labels",
    )
