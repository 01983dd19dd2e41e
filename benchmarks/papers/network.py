"""The published model (evidence=None): accuracy on both sides, and time to fit."""

import numpy as np
from sklearn.svm import LinearSVC

from benchmarks.common import datasets
from benchmarks.common.protocol import (
    accuracy,
    baseline_accuracy,
    lsa_features,
    text_classifier,
)
from benchmarks.common.report import print_table, progress, seconds, spread
from skhet import Domain
from skhet.model_selection import mask_labels


def run(quick):
    draws = range(1 if quick else 10)
    targets = ["masakhanews-fra"] if quick else ["masakhanews-fra", "gnad", "r8"]
    rows, gains = [], []
    for name in progress(targets, "targets"):
        classifier = text_classifier(name, "20news", quick, evidence=None)
        ours = accuracy(classifier, datasets.load_texts(name, quick), 5, draws)
        baseline = baseline_accuracy(lsa_features(name, quick), 5, draws)
        gains.append(ours - baseline)
        rows.append([name, spread(baseline), spread(ours), spread(gains[-1])])
    rows.append(["mean", "", "", spread(np.mean(gains, axis=0))])
    header = ["Target", "LinearSVC", "evidence=None", "Difference"]
    print_table("Accuracy %, 5 labels per class, 20news as source", header, rows)

    french, news = (
        datasets.load_texts(n, quick) for n in ("masakhanews-fra", "20news")
    )
    source, target = (
        lsa_features("20news", quick),
        lsa_features("masakhanews-fra", quick),
    )
    on_texts = text_classifier("masakhanews-fra", "20news", quick, evidence=None)
    on_features = text_classifier("masakhanews-fra", None, quick, evidence=None)
    on_features.set_params(
        source=Domain(source.X, source.y), vectorizer=None, memory=None
    )
    scores, ratios = [], []
    for draw in progress(draws[:5], "source"):
        labels = mask_labels(french.y, 5, random_state=draw)
        on_texts.set_params(random_state=draw).fit(french.X, labels)
        scores.append(
            100 * np.mean(on_texts.predict_source(news.X_test) == news.y_test)
        )
        ours = seconds(on_features.fit, target.X, labels)
        ratios.append(ours / seconds(LinearSVC().fit, source.X, source.y))
    rows = [
        ["predict_source on 20news, accuracy %", spread(scores)],
        ["Time to fit, over LinearSVC's on the source's rows alone", spread(ratios, 2)],
    ]
    print_table("The source's side", ["What", "Measured"], rows)
