"""The wide panel: 26 tables, 19 sets of texts and 6 sources, beside stock models.

Labels are drawn in their natural proportions. Each figure comes from a gate that was
fitted without that data set.
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from benchmarks.common import catalog
from benchmarks.common.datasets import cache_path
from benchmarks.common.encoder import AUTO, MULTILINGUAL
from benchmarks.common.features import (
    class_names,
    encoder_vectors,
    table_steps,
    words_and_characters,
)
from benchmarks.common.folds import gate_without
from benchmarks.common.protocol import draw_naturally
from benchmarks.common.report import print_table, progress, save_figure
from skhet import SkhetWarning
from skhet.embedding._protocol import Pool

METRICS = ["accuracy", "macro-F1", "log loss"]
LOGISTIC, FOREST = "Logistic regression", "Random forest"
WITH_AUTO = '19 sets of texts, with "auto"'
WITH_MINILM = "The same with all-MiniLM-L6-v2"
PANELS = {
    "26 tables": (catalog.TABLE_PROBLEMS, [3, 10, 40, "all"]),
    WITH_AUTO: (catalog.AUTO_PROBLEMS, [0, 2, 8, 32, "all"]),
    WITH_MINILM: (catalog.ENCODED_PROBLEMS, [0, 2, 8, 32, "all"]),
    "The same with no encoder": (catalog.WORD_PROBLEMS, [8, 32, "all"]),
}


def draws(y, count, quick):
    """Yield each seed, and the labels that `fit` sees."""
    for seed in range(1 if quick or count in (0, "all") else 3):
        yield seed, y if count == "all" else draw_naturally(y, count, seed)


def scores(proba, classes, truth):
    predicted = classes[proba.argmax(axis=1)]
    of_truth = (proba * (truth[:, None] == classes)).sum(axis=1)
    return (
        100 * np.mean(predicted == truth),
        100 * f1_score(truth, predicted, average="macro"),
        -np.log(of_truth.clip(1e-6)).mean(),
    )


def skhet_scores(name, classifier, data, counts, quick):
    """Yield each count and its scores. The rows are prepared once for all draws."""
    with warnings.catch_warnings(), gate_without(name):
        warnings.simplefilter("ignore", SkhetWarning)
        pool = Pool.prepare(classifier, data.X)
        test = pool.read(data.X_test)
        for count in counts:
            for seed, labels in draws(data.y, count, quick):
                model = clone(classifier).set_params(random_state=seed)
                proba = model.fit(pool, labels).predict_proba(test)
                yield count, scores(proba, model.classes_, data.y_test)


def stock_features(classifier, X, X_test, classes):
    """Return the rows, followed for texts by the class names; and the test rows."""
    if X.ndim == 2:
        steps = table_steps().fit(X)
        return steps.transform(X), steps.transform(X_test)
    texts = [*X, *class_names(classes)]
    if classifier.encoder:
        return encoder_vectors(classifier.encoder, X, texts, X_test)
    words = words_and_characters().fit(X)
    return words.transform(texts), words.transform(X_test)


def stock_scores(classifier, data, counts, quick, source=None):
    """Yield each model, count and its scores. A source's rows are labelled too."""
    classes, X, X_test, known = np.unique(data.y), data.X, data.X_test, []
    if source is not None and X.ndim == 2:
        theirs = pd.DataFrame(source.X, columns=source.feature_names).infer_objects()
        X = pd.concat([X, theirs], join="inner", ignore_index=True)
        X_test, known = X_test[X.columns], source.y
    elif source is not None:
        X, known = np.r_[X, source.X], source.y
    rows, test_rows = stock_features(classifier, X, X_test, classes)
    models = {LOGISTIC: LogisticRegression(C=1 if X.ndim == 2 else 10, max_iter=1000)}
    if X.ndim == 2 and source is None:
        models[FOREST] = RandomForestClassifier(random_state=0)
    for count in counts:
        for _, labels in draws(data.y, count, quick):
            y = np.array([*labels, *known, *classes], dtype=object)[: rows.shape[0]]
            kept = np.flatnonzero(np.not_equal(y, None))
            for name, model in models.items():
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "The number of unique classes")
                    proba = model.fit(rows[kept], y[kept]).predict_proba(test_rows)
                yield name, count, scores(proba, model.classes_, data.y_test)


def measure(problems, counts, quick):
    """Return the mean scores of each model on each problem and count."""
    records = []
    for name in progress(list(problems)[: 1 if quick else None], "data sets"):
        classifier, data = problems[name](quick)
        ours = skhet_scores(name, classifier, data, counts, quick)
        records += [(name, "skhet", count, *own) for count, own in ours]
        theirs = stock_scores(classifier, data, counts, quick)
        records += [(name, model, count, *own) for model, count, own in theirs]
    frame = pd.DataFrame(records, columns=["data", "model", "count", *METRICS])
    return frame.groupby(["count", "model", "data"], sort=False).mean()


def summary(title, results):
    for count, own in results.groupby("count", sort=False):
        means = own.groupby("model").mean()
        accuracy = own["accuracy"].droplevel("count").unstack("model")
        leads = accuracy.pop("skhet") - accuracy.max(axis=1)
        cells = {
            m: "{:.1f} / {:.1f} / {:.2f}".format(*means.loc[m]) for m in means.index
        }
        worst = f"{leads.min():+z.1f} ({leads.idxmin().partition('+')[0]})"
        yield [
            title,
            count,
            *(cells.get(m, "") for m in (LOGISTIC, FOREST, "skhet")),
            worst,
        ]
        title = ""


def mean_accuracy(found):
    return np.mean([own[-1][0] for own in found])


def sources(quick):
    for name in list(catalog.SOURCE_PROBLEMS)[:: 5 if quick else 1]:
        classifier, data = catalog.SOURCE_PROBLEMS[name](quick)
        alone = clone(classifier).set_params(source=None)
        without, with_it = (
            mean_accuracy(skhet_scores(name, model, data, [8], quick))
            for model in (alone, classifier)
        )
        stock = mean_accuracy(
            stock_scores(classifier, data, [8], quick, classifier.source)
        )
        gain = with_it - max(without, stock)
        yield [
            name.replace("+encoder", ""),
            *(f"{x:.1f}" for x in (stock, without, with_it)),
            f"{gain:+z.1f}",
        ]


def unknown_language(quick):
    """The multilingual encoder was not trained on Somali."""
    name = "masakhanews-som"
    for model in (None, MULTILINGUAL):
        found = skhet_scores(name, *catalog.texts(name, model, quick), [2], quick)
        yield [model or "None", f"{mean_accuracy(found):.1f}"]


def against_minilm(details):
    """Yield the mean, worst and best gain of "auto" at each count."""
    accuracies = [
        details[title]["accuracy"]
        .xs("skhet", level="model")
        .rename(lambda name: name.partition("+")[0], level="data")
        for title in (WITH_AUTO, WITH_MINILM)
    ]
    gains = accuracies[0] - accuracies[1]
    for count, own in gains.groupby("count", sort=False):
        own = own.droplevel("count")
        worst = f"{own.min():+z.1f} ({own.idxmin()})"
        best = f"{own.max():+z.1f} ({own.idxmax()})"
        yield [count, f"{own.mean():+z.1f}", worst, best]


def other_languages(quick):
    paths = ["sib200-tha", "sib200-arb", "texts/tweet-sentiment-de"]
    for path in paths[: 1 if quick else None]:
        row = [path.rpartition("/")[2]]
        for model in (None, MULTILINGUAL, AUTO):
            found = skhet_scores(path, *catalog.texts(path, model, quick), [8], quick)
            row.append(f"{mean_accuracy(found):.1f}")
        yield row


def picture(details):
    from matplotlib.figure import Figure

    figure = Figure((9.6, 3.2), dpi=110, layout="constrained")
    colours = {"skhet": "C0", LOGISTIC: "C1", FOREST: "C2"}
    for axes, (title, results) in zip(
        figure.subplots(1, len(details)), details.items(), strict=True
    ):
        means = results["accuracy"].groupby(["model", "count"], sort=False).mean()
        for model in means.index.unique("model"):
            own = means[model]
            axes.plot(own.index.astype(str), own, "o-", c=colours[model], label=model)
        axes.set_title(title, fontsize=10)
        axes.set_xlabel("Labels a class")
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("Mean test accuracy in %")
    figure.axes[0].legend()
    return figure


def run(quick):
    rows, details = [], {}
    for title, (problems, counts) in PANELS.items():
        details[title] = measure(problems, counts[:1] if quick else counts, quick)
        rows += summary(title, details[title])
    pd.concat(details).to_csv(cache_path("wide.csv"))
    drawn = {title: own for title, own in details.items() if title != WITH_MINILM}
    save_figure(picture(drawn), "wide.png")
    print_table(
        "Accuracy in % / macro-F1 in % / log loss, as means over the data sets",
        [
            "Data",
            "Labels a class",
            LOGISTIC,
            FOREST,
            "skhet",
            "Worst set, against the better of those",
        ],
        rows,
        name="wide",
    )
    print_table(
        'The gain of "auto" over all-MiniLM-L6-v2 alone, in points of accuracy',
        ["Labels a class", "Mean", "Worst set", "Best set"],
        against_minilm(details),
        name="wide_auto",
    )
    print_table(
        "Accuracy in % in other languages, at 8 labels a class",
        ["Data", "No encoder", MULTILINGUAL, '"auto"'],
        other_languages(quick),
        name="wide_languages",
    )
    print_table(
        "Accuracy in % at 8 labels a class, with a source",
        [
            "Task",
            "Logistic regression on both",
            "skhet, no source",
            "skhet",
            "Against the better",
        ],
        sources(quick),
        name="wide_sources",
    )
    print_table(
        "Accuracy in % on Somali news at 2 labels a class",
        ["Encoder", "skhet"],
        unknown_language(quick),
        name="wide_somali",
    )
