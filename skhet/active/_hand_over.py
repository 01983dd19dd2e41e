"""The learner's methods for checking the work and handing it over."""

from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

import skhet.active._results as reports
from skhet._validation import check_count, check_number
from skhet.active._answers import read_positions
from skhet.active._audit import audit_sample, given_labels, unaudited_rows
from skhet.active._log import as_positions
from skhet.active._modal import ModALLearner
from skhet.active._query import Strategy
from skhet.active._types import HeldRows, RowLabels
from skhet.data._rows import take_rows


class HandOver(ModALLearner):
    """The part of `ProactiveLearner` that audits, reviews and reports."""

    def _checked_strategy(self, **options: object) -> tuple[Strategy, int | None]:
        raise NotImplementedError

    @property
    def given_labels_(self) -> RowLabels:
        effort = self._effort
        with effort.store.lock:
            log = effort.store.log
            return given_labels(log, effort.labels)

    @property
    def audit_indices_(self) -> np.ndarray:
        log = self._effort.store.log
        return log.index.distinct(as_positions(list(log.audit)))

    @property
    def open_audit_indices_(self) -> np.ndarray:
        store = self._effort.store
        with store.lock:
            return store.log.open_audit

    @property
    def unaudited_indices_(self) -> np.ndarray:
        store = self._effort.store
        with store.lock:
            return unaudited_rows(store.log, audit_sample(store.log))

    @property
    def in_review_(self) -> bool:
        with self._effort.store.synced() as log:
            return log.review is not None

    def audit(
        self, n: int, *, annotator: str | None = None
    ) -> tuple[np.ndarray, HeldRows]:
        """Draw `n` random pool rows, whose answers test the model.

        It returns their positions and the rows, and reserves them for any `annotator`,
        as `query` does. Rows of an earlier draw that lack an answer come first, and
        then rows that were added since. Answer through `label` or `annotate`. A hundred
        answers give about ± 9 points. An answer trains the model only if a later query
        falls on its row, which then leaves the audit.
        """
        check_count(n, "n")
        effort = self._effort
        indices = effort.store.audit(n, annotator, effort.model.space.seed)
        return indices, take_rows(effort.store.log.rows, indices)

    def review(
        self,
        accuracy: float | None = None,
        *,
        annotator: str | None = None,
        strict: bool = False,
    ) -> tuple[np.ndarray, HeldRows]:
        """Return the positions and the rows still to be checked, the least sure first.

        The first call fixes the model's labels, and the list of the rows that `results`
        marks. Each answer shortens the list. Until `resume_labelling`, `results` keeps
        those labels, and `query` is refused.

        Parameters
        ----------
        accuracy : float, default=None
            As in `results`. Later calls may leave it out.
        annotator : str, default=None
            Give a name to reserve `batch_size` of the rows, and get only those.
        strict : bool, default=False
            Whether to raise, and begin no review, if the audit is too small to let any
            of the model's labels pass.
        """
        check_number(accuracy, "accuracy", high=1, optional=True)
        effort = self._effort
        store = effort.store
        who = store.person(annotator)
        with store.synced() as log:
            is_open = log.review is not None and accuracy in (None, log.review.accuracy)
        if not is_open:
            with effort.snapshot() as log:
                verdicts = effort.verdicts(log, accuracy)
                verdicts.report_small_audit(accuracy, strict=strict)
                listing = verdicts.as_listing(accuracy)
                store.record([who.event("review", label=listing)])
        with store.lock:
            indices = store.log.open_review
            if annotator is not None:
                indices = store.deal(who, indices, effort.settings.batch_size)
        return indices, take_rows(store.log.rows, indices)

    def resume_labelling(self, *, annotator: str | None = None) -> Self:
        """End the review for everyone. Its answers stay, but its list does not."""
        store = self._effort.store
        store.end_review(store.person(annotator))
        return self

    def answers(self) -> pd.DataFrame:
        """Return every standing answer, oldest first: row, annotator, label, audit."""
        with self._effort.store.looked_at() as log:
            return reports.answer_table(log, log.answers)

    def entries(self, indices: ArrayLike | None = None) -> pd.DataFrame:
        """Return the `answers` with the skips and the labels of `fit`, oldest first.

        The columns are row, annotator, label and kind: "answer", "skip" or "given".
        With `indices`, only those rows are listed.
        """
        with self._effort.store.synced() as log:
            if indices is None:
                return reports.entry_table(log, np.flatnonzero(log.is_own).tolist())
            return reports.entry_table(log, read_positions(indices, len(log)))

    def disagreements(self) -> pd.DataFrame:
        """Return the `answers` for the rows on which people differ, sorted by row."""
        with self._effort.store.looked_at() as log:
            table = reports.answer_table(log, log.disputed)
        return table.sort_values("row", kind="stable", ignore_index=True)

    def results(self, accuracy: float | None = None) -> pd.DataFrame:
        """Return a label for every row held: a person's if any, or else the model's.

        Parameters
        ----------
        accuracy : float, default=None
            If given, the fewest rows are marked for review such that, by the audit,
            the model's other labels are this accurate, with 95% confidence. If the
            audit cannot show that, all of the model's rows are, and a warning and
            ``attrs["n_more_audit"]`` say how many more answers may do. None marks the
            least sure rows, until the model expects the others to be 90% right.

        Returns
        -------
        results : DataFrame
            "label"; "confidence", the model's probability of it, or the share of people
            who agree; "labelled_by", "person" or "model"; and "review", which also
            marks disagreements and empty rows. The index is that of pandas rows.
            ``attrs["summary"]`` says in words how far the labels can be trusted.
        """
        check_number(accuracy, "accuracy", high=1, optional=True)
        effort = self._effort
        with effort.snapshot() as log:
            verdicts = effort.verdicts(log, accuracy)
            verdicts.report_small_audit(accuracy)
            promised = accuracy if log.review is None else log.review.accuracy
            return reports.results(log, effort.model, verdicts, promised)

    def estimate_accuracy(
        self, confidence_level: float = 0.95
    ) -> reports.AccuracyEstimate:
        """Estimate, from the audit, the accuracy of the model's present labels.

        It returns a named tuple of the `estimate`, the ends `low` and `high` of an
        interval at `confidence_level`, and the number `n` of audited rows. The interval
        lets rows that the audit does not stand for be all right or all wrong. With
        tags, a row is right if all of its tags are.
        """
        check_number(confidence_level, "confidence_level", high=1)
        effort = self._effort
        with effort.snapshot() as log:
            sample = reports.checked_sample(log, "estimate_accuracy")
            if log.review is None:
                model = effort.predictor()
                predicted, _ = model.decisions(model.space.select(sample.answers))
            else:
                labels = effort.verdicts(log, None).labels
                predicted = [labels[row] for row in sample.answers]
            return reports.estimate_accuracy(sample, predicted, confidence_level)

    def estimate_shares(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """Estimate each class's share of the rows held, from the model and the audit.

        Each class or tag has its "estimate", and the ends "low" and "high" of an
        interval that holds the true share in about `confidence_level` of audits.
        """
        check_number(confidence_level, "confidence_level", high=1)
        effort = self._effort
        with effort.snapshot() as log:
            sample = reports.checked_sample(log, "estimate_shares")
            return reports.estimate_shares(log, sample, effort.model, confidence_level)

    def should_stop(self) -> bool:
        """Advise whether more labels are unlikely to pay.

        With "search", it is a test at the 5% level that 95% of the wanted rows have
        been found, and never passes while rows of an audit are open. Otherwise it
        tells whether the later half of the labels hardly improved the predictions for
        the pool, which costs one fit. It says no while added rows are unlike the
        labelled ones. `run` and `annotate` go on regardless.
        """
        return self._effort.should_stop(self._checked_strategy()[0])

    def suspects(self, n: int) -> tuple[np.ndarray, np.ndarray]:
        """Find the `n` labels most likely to be wrong, by models that did not see them.

        It returns their positions, the most suspect first, and what those models
        predict. It costs ten fits. The audit's answers are left out, as checking only
        those that the model disputes would flatter it.
        """
        check_count(n, "n")
        effort = self._effort
        with effort.snapshot():
            return reports.suspects(effort.model.checked(), n)
