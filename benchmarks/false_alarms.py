"""How often transfer_gain calls a useless source helpful, and a useful one."""

import warnings

import numpy as np
from sklearn.base import clone

from benchmarks import _data
from benchmarks._protocol import text_classifier
from benchmarks._report import print_table, progress
from benchmarks.sources import shuffled, two_sites
from skhet import Domain, HeteroEmbeddingClassifier
from skhet.model_selection import mask_labels, transfer_gain

COMPARISONS = ["no source", "shuffled source", "noise source"]


def misnamed(domain, draw):
    """Sound classes under each other's names, which pass the source's self-test."""
    classes, codes = np.unique(domain.y, return_inverse=True)
    names = np.roll(classes, np.random.RandomState(draw).randint(1, len(classes)))
    return Domain(domain.X, names[codes], feature_names=domain.feature_names)


def verdicts(classifier, data, spoil, draw):
    classifier = clone(classifier).set_params(source=spoil(classifier.source, draw))
    labels = mask_labels(data.y, 3, random_state=draw)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Nothing tells")
        results = transfer_gain(classifier, data.X, labels, n_jobs=2, random_state=draw)
    helpful = dict(zip(results["variant"], results["helpful"], strict=True))
    return [helpful[name] for name in COMPARISONS]


def run(quick):
    def sites(draw):
        source, data = two_sites(draw)
        return HeteroEmbeddingClassifier(source=source), data

    def hausa(draw):
        classifier = text_classifier(
            "masakhanews-hau",
            "masakhanews-fra",
            quick,
            evidence=("neighbors", "source"),
        )
        return classifier, _data.load_texts("masakhanews-hau", quick)

    cases = [
        ("Two sites, shuffled source", sites, shuffled, 30),
        ("Two sites, misnamed classes", sites, misnamed, 30),
        ("Two sites, real source", sites, lambda source, draw: source, 30),
        ("Hausa ← French, shuffled source", hausa, shuffled, 10),
        ("Hausa ← French, real source", hausa, lambda source, draw: source, 10),
    ]
    rows = []
    for name, task, spoil, n_runs in progress(cases[:1] if quick else cases, "cases"):
        draws = range(1 if quick else n_runs)
        counts = np.sum([verdicts(*task(draw), spoil, draw) for draw in draws], axis=0)
        rows.append([name, *(f"{count} of {len(draws)}" for count in counts)])
    header = ["Task", *(f"Against {name}" for name in COMPARISONS)]
    print_table("Runs called helpful, 3 labels per class", header, rows)
