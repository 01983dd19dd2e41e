"""Encoding behind the open page, which then gets a learner that uses the vectors."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from skhet import ProactiveLearner
from skhet.app._desk import Notice
from skhet.app._messages import tell, without_python
from skhet.app._server import Server
from skhet.app._vectors import ModelInput, PrivateFolder, SheetVectors
from skhet.pretrained._hub import watch_downloads

_SECONDS_TO_FINISH_A_STEP = 1.0
_MEANWHILE = "You can go on labelling meanwhile."


class Handover(threading.Thread):
    """Computes a sheet's vectors, and replaces the page's learner.

    The new learner holds the same rows and opens the same journal, so it has every
    answer, skip, audit and claim. Until it is fitted, nothing touches the old one.
    """

    def __init__(
        self,
        server: Server,
        vectors: SheetVectors,
        memory: PrivateFolder | None,
        fit_learner: Callable[[ModelInput], ProactiveLearner],
    ) -> None:
        super().__init__(daemon=True)
        self._desk = server.desk
        self._vectors = vectors
        self._memory = memory
        self._fit_learner = fit_learner
        self._is_cancelled = False
        self._show_work(f"Loading the models that read {vectors.subject}.")

    def run(self) -> None:
        subject = self._vectors.subject
        problems = self._vectors.problems
        with self._on_failure("The encoding has stopped, but you can go on"):
            self._encode()
        if self._vectors.best.uses_encoder and not self._is_cancelled:
            with self._on_failure("The model goes on with words alone"):
                self._hand_over()
        if self._is_cancelled:
            return
        for problem in problems:
            tell(problem)  # a fit in another thread could swallow a warning
        done = f"The model now uses the meaning of the {subject}."
        if not problems:
            print(done, flush=True)
        self._desk.notice = Notice(" ".join(problems) or done)

    def cancel(self) -> None:
        """Stop after the present step. A download or a fit is not waited for."""
        self._is_cancelled = True
        self.join(_SECONDS_TO_FINISH_A_STEP)

    @contextmanager
    def _on_failure(self, consequence: str) -> Iterator[None]:
        """Note an error of any type, as the page must say so and go on."""
        try:
            yield
        except Exception as error:
            cause = without_python(error)
            self._vectors.problems.append(f"{consequence}. {cause}")

    def _encode(self) -> None:
        reading = f"Reading the {self._vectors.subject} for better suggestions"
        with watch_downloads(self._show_download):
            for share in self._vectors.compute(self._memory):
                if self._is_cancelled:
                    return
                self._show_work(f"{reading}: {int(100 * share)}% done.", share)

    def _show_download(self, n_done: int, n_bytes: int) -> None:
        if n_done >= n_bytes:
            self._show_work(f"Loading the models that read {self._vectors.subject}.")
            return
        size = f"{n_done / 1e6:,.0f} of {n_bytes / 1e6:,.0f} MB"
        text = f"Downloading a model for better suggestions, only this once: {size}."
        self._show_work(text, n_done / n_bytes)

    def _hand_over(self) -> None:
        self._show_work("The reading is done, and the model is learning from it.")
        learner = self._fit_learner(self._vectors.best)
        if learner.pool_indices_.size:
            learner.utilities()  # so that a learner that cannot choose rows fails here
        if not self._is_cancelled:
            self._desk.take_up(learner)

    def _show_work(self, text: str, share: float | None = None) -> None:
        self._desk.notice = Notice(f"{text} {_MEANWHILE}", is_busy=True, share=share)


def is_encoding() -> bool:
    """Tell whether a `Handover` is still at work in this process."""
    return any(isinstance(thread, Handover) for thread in threading.enumerate())
