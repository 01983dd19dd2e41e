"""A learner's parameters, as the parts behind it see them."""

import copy
import os
import weakref
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Protocol, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_random_state

from skhet._pipelines import last_step
from skhet._validation import check_count, check_number, check_option, check_seed
from skhet.active._types import GivenLabels, HeldRows, RowLabel
from skhet.embedding._protocol import HeteroEmbeddingClassifier
from skhet.target._tags import Multilabel


class ModALCompatible(Protocol):
    """The public attributes that a ProactiveLearner shares with modAL's learners."""

    @property
    def estimator(self) -> BaseEstimator | None: ...

    @property
    def X_training(self) -> HeldRows | None: ...

    @property
    def y_training(self) -> GivenLabels: ...


@dataclass(frozen=True, eq=False)
class LearnerSettings:
    """The parameters of a learner at one moment; see `ProactiveLearner`.

    Where the learner leaves `classes` or `missing_label` open, they are those of its
    HeteroEmbeddingClassifier, as `multilabel` always is.
    """

    estimator: BaseEstimator | None
    classes: Collection[RowLabel] | None
    missing_label: RowLabel | None
    multilabel: Multilabel
    pos_label: RowLabel | None
    id_column: Hashable | None
    journal: str | os.PathLike[str] | None
    simulate: bool
    budget: int | None
    batch_size: int
    verbose: int | None
    random_state: int | np.random.RandomState | None

    @classmethod
    def of(cls, learner: ModALCompatible) -> Self:
        """Read the public parameters. modAL's own learners get the defaults."""
        classes = getattr(learner, "classes", None)
        missing_label = getattr(learner, "missing_label", None)
        multilabel: Multilabel = "auto"
        final = last_step(learner.estimator)
        if isinstance(final, HeteroEmbeddingClassifier):
            multilabel = final.multilabel
            if classes is None:
                classes = final.classes
            if missing_label is None:
                missing_label = final.missing_label
        return cls(
            estimator=learner.estimator,
            classes=classes,
            missing_label=missing_label,
            multilabel=multilabel,
            pos_label=getattr(learner, "pos_label", None),
            id_column=getattr(learner, "id_column", None),
            journal=getattr(learner, "journal", None),
            simulate=getattr(learner, "simulate", False),
            budget=getattr(learner, "budget", None),
            batch_size=getattr(learner, "batch_size", 1),
            verbose=getattr(learner, "verbose", None),
            random_state=getattr(learner, "random_state", None),
        )

    @cached_property
    def classifier(self) -> BaseEstimator:
        """The classifier to fit, which is told to ignore the `id_column`."""
        estimator = self.estimator
        if estimator is None:
            estimator = HeteroEmbeddingClassifier()
        is_ours = isinstance(estimator, HeteroEmbeddingClassifier)
        if self.id_column is None or not is_ours or estimator.vectorizer is not None:
            return estimator
        kinds = {**(estimator.column_kinds or {}), self.id_column: "ignored"}
        return copy.copy(estimator).set_params(column_kinds=kinds)

    def draw_seed(self) -> int:
        """Return the integer that seeds every random choice of a learner."""
        random = check_random_state(self.random_state)
        return int(random.randint(np.iinfo(np.int32).max))

    def check(self) -> None:
        """Raise an error that names the first invalid parameter."""
        self._check_estimator()
        check_count(self.budget, "budget", low=0, optional=True)
        check_count(self.batch_size, "batch_size")
        check_option(self.simulate, "simulate", [True, False])
        check_number(self.verbose, "verbose", closed="left", optional=True)
        check_seed(self.random_state)
        is_path = isinstance(self.journal, str | os.PathLike | None)
        if not is_path or self.journal in ("", ":memory:"):
            raise TypeError(
                "journal must be None or a path such as 'answers.db'; got "
                f"{self.journal!r}."
            )
        if not (self.pos_label is None or np.isscalar(self.pos_label)):
            raise TypeError(f"pos_label must be one label; got {self.pos_label!r}.")
        if self.simulate and self.budget is None:
            raise ValueError("simulate=True needs a budget: how many labels to reveal.")

    def _check_estimator(self) -> None:
        if self.estimator is None:
            return
        is_instance = hasattr(type(self.estimator), "__sklearn_tags__")
        if not (is_instance and is_classifier(self.estimator)):
            raise TypeError(
                "estimator must be None, a scikit-learn classifier such as "
                "LogisticRegression(), or a Pipeline that ends in one; got "
                f"{self.estimator!r}."
            )


# Returns the settings as they are now, since `set_params` applies to a fitted learner.
SettingsSource = Callable[[], LearnerSettings]


def follow_settings(learner: ModALCompatible) -> SettingsSource:
    """Return the source of a learner's settings, which does not keep it alive.

    So the rows that a learner has reserved are free as soon as it is dropped.
    """
    return partial(LearnerSettings.of, weakref.proxy(learner))
