"""The five text tasks with 0, 2 and 5 labels per class, and calibration."""

import numpy as np

from benchmarks.common import datasets
from benchmarks.common.protocol import (
    accuracy_and_calibration,
    baseline_accuracy,
    lsa_features,
    text_classifier,
)
from benchmarks.common.report import print_table, progress, spread


def run(quick):
    draws = range(1 if quick else 10)
    tasks = datasets.TEXT_TASKS[1:2] if quick else datasets.TEXT_TASKS
    results = {}
    for target, source in progress(tasks, "tasks"):
        data = datasets.load_texts(target, quick)
        classifier = text_classifier(target, source, quick)
        # With no label there is nothing to draw.
        columns = [accuracy_and_calibration(classifier, data, 0, draws[:1])[0]]
        for n_per_class in (2, 5):
            ours, error = accuracy_and_calibration(classifier, data, n_per_class, draws)
            baseline = baseline_accuracy(
                lsa_features(target, quick), n_per_class, draws
            )
            columns += [baseline, ours, ours - baseline]
        results[f"{target} ← {source}"] = [*columns, error]
    results["mean"] = [np.mean(c, axis=0) for c in zip(*results.values(), strict=True)]
    header = ["Task", "No label"]
    header += [f"{k}: {name}" for k in (2, 5) for name in ("baseline", "skhet", "gain")]
    rows = [
        [task, f"{zero_shot[0]:.1f}", *map(spread, columns), spread(error, 3)]
        for task, (zero_shot, *columns, error) in results.items()
    ]
    print_table("Accuracy % by labels per class", [*header, "5: ECE"], rows)
