"""Work that the page must not wait for."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from skhet.app._messages import without_python

_Result = TypeVar("_Result")


class Background(Generic[_Result]):
    """Runs a function in a thread of its own, at most once for each version.

    A version is any number that changes when the function's result may change.

    With `rest`, a request is dropped unless that many times the last run's duration
    has passed, so that a slow report leaves the model time to refit.
    """

    def __init__(self, work: Callable[[], _Result], rest: float = 0) -> None:
        self.result: _Result | None = None
        self.error: str | None = None
        self.version: int | None = None  # that `result` and `error` are of
        self.thread: threading.Thread | None = None  # while it runs
        self._work = work
        self._rest = rest
        self._not_before = 0.0
        self._lock = threading.Lock()
        self._wanted: int | None = None

    def update(self, version: int) -> None:
        """Ask for the result of this version, and return at once."""
        with self._lock:
            is_resting = self.thread is not None or time.monotonic() < self._not_before
            if version == self._wanted or (self._rest and is_resting):
                return
            self._wanted = version
            if self.thread is None:
                self.thread = threading.Thread(target=self._run, daemon=True)
                self.thread.start()

    def _run(self) -> None:
        while True:
            version = self._wanted
            start = time.monotonic()
            try:
                self.result = self._work()
                self.error = None
            except Exception as error:
                self.result = None
                self.error = without_python(error)
            self.version = version
            with self._lock:
                if version == self._wanted:
                    now = time.monotonic()
                    self.thread = None
                    self._not_before = now + self._rest * (now - start)
                    return
