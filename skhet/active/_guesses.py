"""The weak labels that a learner's `fit` is given."""

import copy
from typing import Any

from skhet.active._estimators import setting
from skhet.active._features import PoolFeatures
from skhet.active._log import Seeds, all_members
from skhet.data._guesses import check_guesses
from skhet.data._rows import count_rows
from skhet.embedding._guesses import read_weak_labels


def with_guesses(
    learner: Any, space: PoolFeatures, seeds: Seeds, y: Any, weak_labels: Any
) -> Seeds:
    """Return the seeds with the guesses, and with any classes that only they name."""
    if not space.feeds_embedding:
        raise TypeError(
            "weak_labels need a HeteroEmbeddingClassifier as the learner's estimator, "
            "alone or after steps that use no label."
        )
    classes, missing_label = (setting(learner, n) for n in ("classes", "missing_label"))
    reader = copy.copy(space.rest)
    reader.set_params(classes=classes, missing_label=missing_label)
    guesses, settled = read_weak_labels(reader, y, count_rows(space.rows), weak_labels)
    known = dict.fromkeys([*seeds.classes, *settled.get("classes", [])])
    given = all_members(seeds.labels.values())
    check_guesses(
        guesses, [*known, *given, *([] if classes is None else classes)], missing_label
    )
    has_tags = seeds.multilabel or "multilabel" in settled
    return Seeds(seeds.labels, tuple(known), has_tags, guesses)
