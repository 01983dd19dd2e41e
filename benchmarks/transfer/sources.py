"""What a source adds through each kind of link, and what a wrong one costs."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from benchmarks.common import datasets
from benchmarks.common.encoder import MULTILINGUAL, encoder
from benchmarks.common.protocol import (
    accuracy,
    cache_folder,
    named_classifier,
    text_classifier,
)
from benchmarks.common.report import print_table, progress
from benchmarks.transfer._tasks import paired_reuters, translated_sentences
from skhet import Domain, HeteroEmbeddingClassifier
from skhet.model_selection import mask_labels


def shuffled(domain, draw):
    return replace(domain, y=np.random.RandomState(draw).permutation(domain.y))


def misnamed(domain, draw):
    """Sound classes under each other's names, so the source agrees with itself."""
    classes, codes = np.unique(domain.y, return_inverse=True)
    names = np.roll(classes, np.random.RandomState(draw).randint(1, len(classes)))
    return replace(domain, y=names[codes])


def two_sites(draw):
    """Each site has half of the rows and 20 of the 30 columns, in its own units."""
    random_state = np.random.RandomState(draw)
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    y = y.map({0: "malignant", 1: "benign"}).to_numpy()
    rows, columns = (
        random_state.permutation(len(y)),
        random_state.permutation(X.columns),
    )
    here, there = rows[::2], rows[1::2]
    units = pd.Series(10 ** random_state.uniform(-3, 3, 30), X.columns)
    source = Domain((X * units).iloc[there][columns[:20]], y[there])
    return source, datasets.split_every_third(
        X.iloc[here][columns[10:]], y[here], "two-sites"
    )


def unnamed(source, data, **parameters):
    """A classifier that knows the classes, but makes nothing of their names."""
    classifier = HeteroEmbeddingClassifier(
        source=source, classes=np.unique(data.y), memory=cache_folder().name
    )
    return classifier.set_params(**parameters), data


# Each task takes the draw and `quick`, and returns a classifier and the target.


def other_units(draw, quick):
    return unnamed(*two_sites(draw))


def webcam(draw, quick):
    """Shop photographs and a webcam's differ far more than two hospitals do."""
    shop, data = datasets.load_images("amazon"), datasets.load_images("webcam")
    names = [f"visual word {i}." for i in range(data.X.shape[1])]
    data.X, data.X_test = (
        pd.DataFrame(X, columns=names) for X in (data.X, data.X_test)
    )
    return unnamed(Domain(shop.X, shop.y, feature_names=names), data)


def newsgroups(draw, quick, evidence=("neighbors", "source")):
    classifier = text_classifier("masakhanews-fra", "20news", quick, evidence=evidence)
    return classifier, datasets.load_texts("masakhanews-fra", quick)


def sentences(target, draw, quick):
    model = encoder(MULTILINGUAL, quick)
    return unnamed(*translated_sentences(target, quick), encoder=model)


def some_classes(draw, quick):
    french, data = (datasets.load_texts(n, quick) for n in ("masakhanews-fra", "gnad"))
    source = Domain(french.X, french.y)
    return named_classifier(data.y, MULTILINGUAL, quick, source=source), data


def unrelated_classes(draw, quick):
    tweets, data = (datasets.load_texts(n, quick) for n in ("tweet-emotion", "gnad"))
    source = Domain(tweets.X[:300], tweets.y[:300])
    return named_classifier(data.y, MULTILINGUAL, quick, source=source), data


def reuters(language, draw, quick, **options):
    source, data = paired_reuters(language, draw, **options)
    return unnamed(source, data, **({"lsa_components": 20} if quick else {}))


SENTENCES = {"Spanish": "sib200-spa", "Chinese": "sib200-zho"}
# The link, the task's name, the task, and whether the target's class names are used.
TASKS = [
    ("Columns", "Breast cancer, other units", other_units, False),
    ("Columns", "Webcam pictures from a shop's", webcam, False),
    ("Words", "French news from 20news", newsgroups, False),
    ("Words", "The same, with class names", partial(newsgroups, evidence="auto"), True),
    *(
        ("Encoder", f"{name} from English", partial(sentences, target), False)
        for name, target in SENTENCES.items()
    ),
    ("Encoder", "gnad from French: some classes, with names", some_classes, True),
    ("Encoder", "gnad from emotions: unrelated, with names", unrelated_classes, True),
    ("150 pairs", "Reuters French from English", partial(reuters, "fr"), False),
    ("150 pairs", "Reuters German from English", partial(reuters, "de"), False),
    (
        "Shuffled pairs",
        "Reuters French",
        partial(reuters, "fr", mismatched=True),
        False,
    ),
    ("None", "Reuters French", partial(reuters, "fr", n_pairs=0), False),
]


def mean_accuracy(task, n_per_class, draws, quick, change=None):
    """`change(source, draw)` gives the source to use in place of the task's own."""
    scores = []
    for draw in draws:
        classifier, data = task(draw, quick)
        if change:
            classifier.set_params(source=change(classifier.source, draw))
        if classifier.source is None and classifier.evidence != "auto":
            classifier.set_params(evidence="neighbors")
        scores.append(accuracy(classifier, data, n_per_class, [draw]))
    return f"{np.mean(scores):.1f}"


def no_source(source, draw):
    return None


def links(all_draws, quick):
    for link, name, task, has_names in progress(
        TASKS[::4] if quick else TASKS, "links"
    ):
        is_linked = link not in ("None", "Shuffled pairs")
        is_spoilt = is_linked and not has_names
        # Each fit trains on all of 20news.
        draws = all_draws[:3] if link == "Words" else all_draws
        # With no label, only the columns and the pairs are drawn.
        few = draws if task is other_units or link == "150 pairs" else draws[:1]
        yield [
            link,
            name,
            mean_accuracy(task, 0, few, quick, no_source) if has_names else "",
            mean_accuracy(task, 0, few, quick) if is_linked else "",
            mean_accuracy(task, 2, draws, quick, no_source),
            mean_accuracy(task, 2, draws, quick),
            *(
                mean_accuracy(task, 2, draws, quick, spoil) if is_spoilt else ""
                for spoil in (shuffled, misnamed)
            ),
        ]


def on_both_domains(target, n_per_class, draws, quick):
    """Logistic regression on the source's and the labelled rows, at its best C."""
    source, data = translated_sentences(target, quick)
    encode = encoder(MULTILINGUAL, quick).encode
    X, X_test = normalize(encode([*source.X, *data.X])), normalize(encode(data.X_test))
    scores = []
    for draw in draws:
        few = mask_labels(data.y, n_per_class, missing_label=-1, random_state=draw)
        y = np.concatenate([source.y, few])
        fits = (LogisticRegression(C=C).fit(X[y >= 0], y[y >= 0]) for C in (1, 10, 100))
        scores.append([100 * model.score(X_test, data.y_test) for model in fits])
    return f"{np.mean(scores, axis=0).max():.1f}"


def run(quick):
    draws = range(1 if quick else 10)
    header = ["Link", "Task", "0: no source", "0: source", "2: no source", "2: source"]
    print_table(
        "Test accuracy in % by target labels a class",
        [*header, "2: its labels shuffled", "2: its names swapped"],
        links(draws, quick),
        name="sources",
    )
    rows = []
    for name, target in list(SENTENCES.items())[: 1 if quick else None]:
        rows.append([name])
        for k, some in [(0, draws[:1]), (2, draws), (5, draws)]:
            ours = mean_accuracy(partial(sentences, target), k, some, quick)
            rows[-1].append(f"{ours} [{on_both_domains(target, k, some, quick)}]")
    print_table(
        "From English, by labels a class [logistic regression on both languages' rows]",
        ["Target", 0, 2, 5],
        rows,
        name="languages",
    )
