"""Write a journal with every kind of event, for tests/active/test_migration.py.

Run this once with the release that closes a journal version, and never again for it:

    python tests/saved/write_journal.py tests/saved/journal3.db
"""

import sys

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier

from skhet import ProactiveLearner


def tickets():
    """Return 40 rows, of which the last is a copy of the first, and their seeds."""
    numbers = np.arange(40) % 39
    table = pd.DataFrame(
        {
            "text": [f"ticket {n} is about topic {n % 3} again" for n in numbers],
            "amount": numbers / 7,
            "email": [f"customer{n}@example.com" for n in numbers],
        }
    )
    return table, [None] * 10 + ["a", "b", "c"] + [None] * 27


if __name__ == "__main__":
    learner = ProactiveLearner(DummyClassifier(), journal=sys.argv[1], random_state=0)
    learner.fit(*tickets()).label([0, 1, 2, 3, 39], ["a", "b", "c", "a", "b"])
    learner.label(1, "c").unlabel(2).skip([5, 6]).unskip(6).add_class("d")
    learner.label(10, "b").unlabel(11)
    audited = learner.audit(4)[0]
    learner.label(audited[:2], ["a", "b"]).skip(audited[2])
    # The events that came with version 3.
    learner.label(20, "a", annotator="first").label(20, "b", annotator="second")
    learner.label(20, "b", annotator="third", settle=True)
    learner.label(21, "c", annotator="first").undo(annotator="first")
    learner.add_class("e", description="the fifth").label(22, "e")
    learner.rename_class("e", "f").label(23, "d").remove_class("d", merge_into="f")
    learner.review()
    learner.resume_labelling()
    learner.review()
    print(audited, learner.queried_indices_, learner.labels_)
