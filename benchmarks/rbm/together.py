"""The classifier with a source of texts: alone, and with the RBM and the selector."""

import warnings

import numpy as np
from sklearn.pipeline import make_pipeline

from benchmarks.common.datasets import load_texts
from benchmarks.common.protocol import cache_folder, draw_naturally
from benchmarks.common.report import print_table, progress
from skhet import (
    Domain,
    HeteroEmbeddingClassifier,
    KernelAlignmentSelector,
    RBMFeatureAugmenter,
)

PAIRS = [("uci-amazon", "uci-yelp"), ("sst2", "uci-imdb")]
N_ROWS, N_PER_CLASS, N_DRAWS = 700, 5, 5


def models(source, seed):
    def steps():
        augmenter = RBMFeatureAugmenter(memory=cache_folder().name, random_state=0)
        return augmenter, KernelAlignmentSelector()

    def classifier(**parameters):
        return HeteroEmbeddingClassifier(source=source, random_state=seed, **parameters)

    return {
        "Classifier alone": classifier(),
        "One Pipeline": make_pipeline(*steps(), classifier()),
        "Both in `vectorizer=`": classifier(vectorizer=make_pipeline(*steps())),
    }


def accuracies(target, source, quick):
    data, theirs = (load_texts(f"texts/{name}", quick) for name in (target, source))
    domain = Domain(theirs.X[:N_ROWS], theirs.y[:N_ROWS])
    for seed in range(1 if quick else N_DRAWS):
        y = draw_naturally(data.y[:N_ROWS], N_PER_CLASS, seed)
        yield [
            model.fit(data.X[:N_ROWS], y).score(data.X_test, data.y_test)
            for model in models(domain, seed).values()
        ]


def run(quick):
    rows = []
    for target, source in progress(PAIRS, "pairs"):
        with warnings.catch_warnings():
            # The Pipeline is here to show what its lost link costs.
            warnings.filterwarnings("ignore", ".*no named column in common")
            means = np.mean(list(accuracies(target, source, quick)), axis=0)
        rows.append([f"{target} from {source}", *(f"{100 * m:.1f}" for m in means)])
    print_table(
        f"Accuracy in % with {N_PER_CLASS} labels a class among {N_ROWS} rows",
        ["Target and source", *models(None, 0)],
        rows,
        name="rbm_together",
    )
