"""The page's reports that cost fits: advice to stop, accuracy, and suspect labels."""

import threading

from sklearn.exceptions import NotFittedError

from skhet.app._background import Background
from skhet.app._screens import Json, row_summary, shown_names
from skhet.app._task import SheetTask

_N_SUSPECTS = 10
_LABELS_BETWEEN_ADVICE = 20
_REST = 2


class Checks:
    """Computes each report in the background, and gives the latest at once."""

    def __init__(self, task: SheetTask) -> None:
        self._task = task
        self._advice = Background(lambda: bool(task.learner.should_stop()), _REST)
        self._accuracy = Background(self._measure_accuracy, _REST)
        self._suspects = Background(self._find_suspects, _REST)

    def is_calling(self) -> bool:
        """Tell whether the present thread is computing one of the reports."""
        reports = (self._advice, self._accuracy, self._suspects)
        return any(report.thread is threading.current_thread() for report in reports)

    def may_stop(self, n_labelled: int) -> bool:
        """Tell whether more labels are unlikely to improve the model."""
        if n_labelled >= _LABELS_BETWEEN_ADVICE:
            self._advice.update(n_labelled // _LABELS_BETWEEN_ADVICE)
        return bool(self._advice.result)

    def accuracy(self, version: int) -> Json:
        """Return what the audit shows, and whether answers have come in since."""
        report = self._accuracy
        report.update(version)
        return {
            "is_current": report.version == version,
            "result": report.result,
            "error": report.error,
        }

    def suspects(self, version: int, disputed: set[int]) -> Json:
        """Return the labels that the model doubts, unless they have been dealt with."""
        report = self._suspects
        report.update(version)
        found = report.result
        if found is None:
            return {"result": None, "error": report.error}
        learner = self._task.learner
        labels = learner.given_labels_
        dealt_with = disputed.union(learner.settled_indices_.tolist())
        rows = []
        for row, suggested in found.items():
            if row in dealt_with or row not in labels:
                continue
            given = shown_names(labels[row])
            if given != suggested:
                doubt = {"labels": given, "suggested": suggested}
                rows.append(row_summary(self._task, row) | doubt)
        return {"result": rows, "error": None}

    def _measure_accuracy(self) -> Json | None:
        learner = self._task.learner
        n_answered = learner.answers().query("audit")["row"].nunique()
        if not n_answered:
            return None
        try:
            accuracy = learner.estimate_accuracy()
        except NotFittedError:
            raise ValueError(
                "There is no model to test yet. The audit's answers do not train it, "
                "so label some other rows."
            ) from None
        shares = learner.estimate_shares().to_dict("index")
        return accuracy._asdict() | {
            "n_answered": n_answered,
            "n_unaudited": len(learner.unaudited_indices_),
            "shares": [{"name": str(name)} | each for name, each in shares.items()],
        }

    def _find_suspects(self) -> dict[int, list[str]]:
        learner = self._task.learner
        labels = learner.given_labels_
        trained = labels.keys() - set(learner.audit_indices_.tolist())
        if len({tuple(shown_names(labels[row])) for row in trained}) < 2:
            return {}
        rows, suggested = learner.suspects(_N_SUSPECTS + len(learner.settled_indices_))
        names = map(shown_names, suggested.tolist())
        return dict(zip(rows.tolist(), names, strict=True))
