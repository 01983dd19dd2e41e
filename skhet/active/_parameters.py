"""What the parameters of a ProactiveLearner may be."""

from typing import Any

import numpy as np

from skhet._validation import check_count, check_number, check_option, check_seed
from skhet.active._estimators import check_classifier
from skhet.active._journal import check_journal
from skhet.active.strategies import find_strategy


def check_parameters(learner: Any) -> None:
    """Raise an error that names the first invalid parameter."""
    check_classifier(learner.estimator)
    find_strategy(learner)
    check_count(learner.budget, "budget", low=0, optional=True)
    check_count(learner.batch_size, "batch_size")
    check_option(learner.simulate, "simulate", [True, False])
    check_number(learner.verbose, "verbose", closed="left", optional=True)
    check_seed(learner.random_state)
    check_journal(learner.journal)
    if not (learner.pos_label is None or np.isscalar(learner.pos_label)):
        raise TypeError(f"pos_label must be one label; got {learner.pos_label!r}.")
    if learner.simulate and learner.budget is None:
        raise ValueError(
            "simulate=True needs a budget: the number of labels to reveal."
        )
