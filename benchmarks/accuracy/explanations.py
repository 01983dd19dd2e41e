"""Do the words that `explain` puts first matter? Does `score_samples` find strays?"""

import re

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.accuracy.intents import load
from benchmarks.common.encoder import MINILM
from benchmarks.common.folds import gate_without
from benchmarks.common.protocol import named_classifier
from benchmarks.common.report import print_table, progress
from skhet.inspection import explain

WORD = re.compile(r"[^\W_]+(?:['\u2019][^\W_]+)*")
N_DELETED = 2


def words_of(text):
    return list(dict.fromkeys(WORD.findall(text.lower())))


def without(text, words):
    kept = WORD.sub(lambda match: "" if match[0].lower() in words else match[0], text)
    return " ".join(kept.split())


def percent_changed(classifier, texts, deletions):
    shortened = [without(*pair) for pair in zip(texts, deletions, strict=True)]
    return 100 * np.mean(classifier.predict(shortened) != classifier.predict(texts))


@gate_without("banking77")
def deleted_words(quick):
    data, random = load("banking77", quick), np.random.RandomState(0)
    texts = [text for text in data.X_test if len(words_of(text)) > N_DELETED]
    texts = random.permutation(texts)[: 10 if quick else 300].tolist()
    random_words = [
        [random.permutation(words_of(text))[:N_DELETED].tolist() for text in texts]
        for _ in range(3)
    ]
    longest_words = [sorted(words_of(text), key=len)[-N_DELETED:] for text in texts]
    rows = []
    for model in progress([None, MINILM], "encoders"):
        classifier = named_classifier(data.y, model, quick).fit(data.X, data.labels[5])
        found = explain(classifier, texts, n_features=N_DELETED)
        top_words = [set(found.feature[found.row == i]) for i in range(len(texts))]
        top, longest, *draws = (
            percent_changed(classifier, texts, deletions)
            for deletions in (top_words, longest_words, *random_words)
        )
        chance = np.mean(draws)
        ratio = f"{top / chance:.1f}" if chance else ""
        rows.append(
            [model or "None", *(f"{p:.1f}" for p in (top, longest, chance)), ratio]
        )
    print_table(
        f"Predictions changed in %, by deleting two words from each of {len(texts)} "
        "Banking77 test questions, on the 5-shot split",
        ["Encoder", "Top two", "Longest two", "Random two", "Top / random"],
        rows,
        name="explanations",
    )


@gate_without("clinc150")
def out_of_scope(quick):
    data, rows = load("clinc150", quick), []
    X = np.concatenate([data.X_test, data.outside[: 50 if quick else None]])
    is_inside = np.arange(len(X)) < len(data.X_test)
    for model in progress([None, MINILM], "encoders"):
        classifier = named_classifier(data.y, model, quick).fit(data.X, data.labels[5])
        for name, scores in {
            "`score_samples`": classifier.score_samples(X),
            "Top probability": classifier.predict_proba(X).max(axis=1),
        }.items():
            threshold = np.quantile(scores[is_inside], 0.05)
            area = roc_auc_score(is_inside, scores)
            refused = np.mean(scores[~is_inside] < threshold)
            rows.append(
                [model or "None", name, f"{100 * area:.1f}", f"{100 * refused:.1f}"]
            )
    print_table(
        "CLINC150's test rows against its out-of-scope rows, on the 5-shot split, in %",
        ["Encoder", "Score", "AUC", "Out-of-scope rows refused, with 5% of the others"],
        rows,
        name="out_of_scope",
    )


def run(quick):
    deleted_words(quick)
    out_of_scope(quick)
