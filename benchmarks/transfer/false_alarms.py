"""How often transfer_gain calls a useless source helpful, and a useful one."""

import warnings

import numpy as np

from benchmarks.common import datasets
from benchmarks.common.protocol import text_classifier
from benchmarks.common.report import print_table, progress
from benchmarks.transfer.sources import shuffled, two_sites
from skhet import Domain, HeteroEmbeddingClassifier
from skhet.model_selection import mask_labels, transfer_gain

COMPARISONS = ["no source", "shuffled source", "noise source"]


def misnamed(domain, draw):
    """Sound classes under each other's names, which pass the source's self-test."""
    classes, codes = np.unique(domain.y, return_inverse=True)
    names = np.roll(classes, np.random.RandomState(draw).randint(1, len(classes)))
    return Domain(domain.X, names[codes], feature_names=domain.feature_names)


def real(domain, draw):
    return domain


def sites(draw, quick):
    source, data = two_sites(draw)
    return HeteroEmbeddingClassifier(source=source), data, "accuracy"


def hausa(draw, quick, evidence=("neighbors", "source"), scoring="accuracy"):
    classifier = text_classifier(
        "masakhanews-hau", "masakhanews-fra", quick, evidence=evidence
    )
    return classifier, datasets.load_texts("masakhanews-hau", quick), scoring


def hausa_by_source_alone(draw, quick):
    return hausa(draw, quick, "source", "neg_log_loss")


# Name, task, the kinds of source to try, and the number of runs.
CASES = [
    ("Two sites; accuracy", sites, [shuffled, misnamed, real], 30),
    ("Hausa ← French, with neighbors; accuracy", hausa, [shuffled, real], 10),
    (
        "Hausa ← French, source alone; log loss",
        hausa_by_source_alone,
        [shuffled, misnamed, real],
        10,
    ),
]


def verdicts(task, make_source, draw, quick):
    classifier, data, scoring = task(draw, quick)
    classifier.set_params(source=make_source(classifier.source, draw))
    labels = mask_labels(data.y, 3, random_state=draw)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Nothing tells")
        results = transfer_gain(
            classifier, data.X, labels, scoring=scoring, n_jobs=2, random_state=draw
        )
    helpful = dict(zip(results["variant"], results["helpful"], strict=True))
    return [helpful[name] for name in COMPARISONS]


def run(quick):
    rows = []
    for name, task, kinds, n_runs in CASES[:1] if quick else CASES:
        draws = range(1 if quick else n_runs)
        for kind in kinds:
            runs = [verdicts(task, kind, draw, quick) for draw in progress(draws, name)]
            counts = [f"{count} of {len(draws)}" for count in np.sum(runs, axis=0)]
            rows.append([name, kind.__name__, *counts])
    header = ["Task; score", "Source", *(f"Against {name}" for name in COMPARISONS)]
    print_table("Runs called helpful, 3 labels per class", header, rows)
