"""The labelling page's server. No request but a download waits for a fit."""

import json
import logging
import secrets
import socket
import sqlite3
import sys
import threading
import time
import webbrowser
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skhet.app._messages import INSTALL_HINT, without_python
from skhet.app._protocol import ClassOrTags, ServedLearner

try:
    import flask
    import waitress
    from werkzeug.exceptions import HTTPException

    from skhet.app._labels import split_tags
    from skhet.app._sheet import folded, tidy
    from skhet.app._task import SheetTask, task_of_learner
except ModuleNotFoundError as error:
    message = f"The page needs {error.name}. {INSTALL_HINT}"
    raise ModuleNotFoundError(message, name=error.name) from error

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_ACTIONS = (
    "row, label, skip, undo, add_classes, remove_class, audit, answers, progress, "
    "review, resume_labelling"
)
_MAX_REQUEST_BYTES = 1_000_000
_N_PLANNED = 30
_N_LISTED = 100
_N_SUSPECTS = 10
_LONG_TEXT = 40

Json = dict[str, Any]


class Notice(NamedTuple):
    """A line at the foot of the page, about work that goes on behind it."""

    text: str = ""
    is_busy: bool = False  # the page asks again for as long as this is set
    share: float | None = None  # of the work that is done, if that is known


class Visitor(NamedTuple):
    """Who sends a request, and from which tab of their browser."""

    name: str
    tab: str


def serve(learner: ServedLearner, host: str, port: int) -> "Server":
    """Open the page for a fitted learner. Only a script waits for Ctrl-C."""
    server = Server(task_of_learner(learner), host, port)
    server.announce(open_browser=True)
    # The Python prompt, IPython and notebooks' kernels all set it.
    if not (hasattr(sys, "ps1") or sys.flags.interactive):
        server.wait()
    return server


class Server:
    """Serves the labelling page from a background thread, until `close`.

    Attributes
    ----------
    url : str
        The page's link. Whoever has it can read the rows and give answers.
    """

    def __init__(self, task: SheetTask, host: str, port: int) -> None:
        self.desk = Desk(task)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            listener = socket.create_server((host, port), family=family)
        except (OSError, OverflowError) as error:
            raise OSError(
                f"Cannot listen on port {port} of {host}, so choose another: {error}."
            ) from None
        address, port = listener.getsockname()[:2]
        if address in ("0.0.0.0", "::"):
            host = socket.gethostname()
        token = secrets.token_urlsafe(24)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{port}/{token}/"
        self._channels: dict[Any, Any] = {}
        # It reports every request that has to wait for a thread.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        self._server: Any = waitress.create_server(
            create_app(self.desk, token),
            map=self._channels,
            sockets=[listener],
            threads=8,
            connection_limit=400,
            max_request_body_size=_MAX_REQUEST_BYTES,
        )
        self._thread = threading.Thread(target=self._server.run, daemon=True)
        self._thread.start()

    def announce(self, *, open_browser: bool) -> None:
        print(f"Label the rows at {self.url}", flush=True)
        if open_browser:
            # A browser for the terminal would not return.
            threading.Thread(
                target=webbrowser.open, args=[self.url], daemon=True
            ).start()

    def wait(self) -> None:
        """Serve until Ctrl-C."""
        print("Press Ctrl-C to stop.", flush=True)
        with suppress(KeyboardInterrupt):
            while self._thread.is_alive():
                # On Windows, Ctrl-C does not interrupt a wait that has no end.
                self._thread.join(0.5)
        self.close()

    def close(self) -> None:
        """Stop serving. The learner has every answer that the page confirmed."""
        if not self._thread.is_alive():
            return
        self._server.task_dispatcher.shutdown()
        # The server's loop ends once it has closed its own sockets.
        self._server.trigger.pull_trigger(
            lambda: waitress.wasyncore.close_all(self._channels)
        )
        self._thread.join()

    def __repr__(self) -> str:
        return f"<The labelling page at {self.url}>"


def create_app(desk: "Desk", token: str) -> flask.Flask:
    """Every address starts with the token, so no cookie grants anything."""
    app = flask.Flask(__name__, static_folder="page", static_url_path=f"/{token}/page")
    request = flask.request

    @app.before_request
    def admit() -> None:
        given = request.path.split("/")[1]
        if not secrets.compare_digest(given.encode(), token.encode()):
            flask.abort(403, "This link is not valid. Open the one that skhet printed.")
        if request.origin and request.origin.partition("://")[2] != request.host:
            flask.abort(403, "Other sites may not use this page.")

    @app.after_request
    def protect(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(Exception)
    def explain(error: Exception) -> flask.Response:
        if isinstance(error, HTTPException):
            return flask.Response(error.description, error.code, mimetype="text/plain")
        if not isinstance(error, ValueError | TypeError | OSError | sqlite3.Error):
            app.logger.exception("A request failed.")
        status = 400 if isinstance(error, ValueError | TypeError) else 500
        return flask.Response(without_python(error), status, mimetype="text/plain")

    @app.get(f"/{token}/")
    def index() -> flask.Response:
        return app.send_static_file("index.html")

    @app.post(f"/{token}/api/<any({_ACTIONS}):action>")
    def act(action: str) -> Any:
        return desk.act(action, **request.get_json())

    @app.get(f"/{token}/api/notice")
    def notice() -> Json:
        return desk.notice._asdict() | {"warnings": desk.warnings}

    @app.post(f"/{token}/api/download")
    def download() -> flask.Response:
        path = Path(desk.task.name)
        data, summary = desk.task.result(path.suffix.lower(), None)
        about = {"name": f"{path.stem}-labelled{path.suffix}", "summary": summary}
        headers = {"Skhet-File": json.dumps(about)}
        return flask.Response(data, 200, headers, "application/octet-stream")

    return app


class Desk:
    """The page's actions.

    The learner ranks the rows in the background, and deals them out itself.
    """

    def __init__(self, task: SheetTask) -> None:
        self.task = task
        self.notice = Notice()
        self.warnings: tuple[str, ...] = ()
        self._warnings_lock = threading.Lock()  # an action may warn under `_lock`
        self._lock = threading.Lock()
        self._version = 0  # counts the changes
        self._kinds = self.learner.column_kinds_
        self._plan = Background(lambda: self.learner.rank(_N_PLANNED))
        self._assessment = Background(self._assess, rest=2)
        self._suspects = Background(self._find_suspects, rest=2)
        self.learner.rank(_N_PLANNED)

    @property
    def learner(self) -> ServedLearner:
        return self.task.learner

    def warn(self, text: str) -> None:
        """Show a warning on everyone's page, once. Any thread may call it."""
        with self._warnings_lock:
            if text not in self.warnings:
                self.warnings += (text,)

    def take_up(self, learner: ServedLearner) -> None:
        """Go on with another learner, which has the same rows and the same journal."""
        with self._lock:
            learner.answers()  # it reads what was recorded since its fit
            self.task.learner = learner
            self._version += 1
            self._plan.update(self._version)

    def act(self, action: str, name: str, tab: str = "", **arguments: Any) -> Any:
        name = tidy(name)
        if not name:
            raise ValueError("Give your name first.")
        with self._lock:
            return getattr(self, action)(Visitor(name, str(tab)), **arguments)

    def row(self, who: Visitor, row: int | None = None) -> Json:
        """Return this row or the person's next, with all that is shown around it."""
        answers = self.learner.answers()
        mine = _given_by(who.name, answers)
        pool = self.learner.pool_indices_
        audit = self._open_audit(answers)
        if row is None:
            row = self.learner.next_row(annotator=who.name, seat=who.tab)
        state = {
            "title": self.task.name,
            "tags": bool(self.learner.multilabel_),
            "classes": self._classes(),
            "n_rows": len(self.task.lines),
            "n_labelled": len(self._labels()),
            "n_to_review": self._n_to_review(),
            "row": None,
            "error": self._plan.error,
        }
        if row is None:
            return state
        if type(row) is not int or not 0 <= row < len(self.task.lines):
            raise ValueError(f"There is no row at position {row}.")
        cells = self.task.cells(row)
        is_new = bool(row in pool or row in audit)
        # No suggestion for an audit's row, as it would bias the test of the model.
        is_blind = row in self.learner.audit_indices_
        chances = {} if is_blind else self.learner.suggestions([row]).iloc[0]
        texts = [
            (column, text)
            for column, text in cells
            if self._kinds.get(column) == "text" or len(text) > _LONG_TEXT
        ]
        own = mine["label"][mine["row"] == row].tolist()
        state["row"] = self._brief(row) | {
            "texts": texts,
            "fields": [cell for cell in cells if cell not in texts],
            "is_new": is_new,
            "mine": _names(own[0]) if own else None,
            "said": _said(answers, row),
            "audit": f"Audit: {len(audit)} to go" if row in audit else None,
            "chances": [(str(label), float(p)) for label, p in chances.items()],
        }
        return state

    def label(
        self,
        who: Visitor,
        row: int,
        labels: list[str],
        settle: bool = False,
        said: list[Json] | None = None,
    ) -> Json:
        """`said` are the row's answers as the page shows them, which may be stale."""
        if settle and said != (now := _said(self.learner.answers(), row)):
            told = "; ".join(f"{a['name']}: {', '.join(a['labels'])}" for a in now)
            raise ValueError(
                f"This row has changed meanwhile ({told or 'no answer'}). Open it "
                "again under Progress, or leave it as it is."
            )
        chosen = [self._class(label) for label in labels]
        if not self.learner.multilabel_ and len(chosen) != 1:
            raise ValueError("Choose one class.")
        answer = set(chosen) if self.learner.multilabel_ else chosen[0]
        self.learner.label(
            [row], [answer], annotator=who.name, settle=settle, refit=False
        )
        return self._changed(who)

    def undo(self, who: Visitor) -> Json:
        rows = self.learner.undo(annotator=who.name).tolist()
        return self._changed(who, rows[0] if len(rows) == 1 else None)

    def skip(self, who: Visitor, row: int) -> Json:
        self.learner.skip([row], annotator=who.name)
        return self._changed(who)

    def add_classes(
        self, who: Visitor, classes: list[Json], row: int | None = None
    ) -> Json:
        new = {tidy(each["name"]): tidy(each["description"]) for each in classes}
        if not new or "" in new:
            raise ValueError("Give the class a name.")
        if self.learner.multilabel_ and any(split_tags(tag) != [tag] for tag in new):
            raise ValueError("A tag's name cannot hold a comma or a semicolon.")
        for label, description in new.items():
            known = {folded(each): each for each in self.learner.classes_.tolist()}
            self.learner.add_class(
                known.get(folded(label), label),
                description=description or None,
                annotator=who.name,
                refit=False,
            )
        return self._changed(who, row)

    def remove_class(self, who: Visitor, label: str) -> Json:
        if any(label in _names(given) for given in self.learner.answers()["label"]):
            raise ValueError(f"Some rows are labelled {label}. Correct them first.")
        self.learner.remove_class(self._class(label), annotator=who.name)
        return self._changed(who)

    def audit(self, who: Visitor, n: int) -> Json:
        if not self.learner.audit(n)[0].size:
            raise ValueError("No unlabelled row is left to audit.")
        return self._changed(who)

    def review(self, who: Visitor, accuracy: float | None) -> Json:
        """Begin the review, unless the audit is too small to spare any row."""
        results = self.task.results(accuracy)
        is_marked = results["review"][results["labelled_by"] == "model"]
        if accuracy is not None and is_marked.size and is_marked.all():
            n_more = results.attrs["n_more_audit"]
            cure = f"Audit about {n_more:,} more rows" if n_more else "Label more rows"
            raise ValueError(
                f"The audit cannot show {accuracy:.0%} for any of the model's labels, "
                f"so you would have to check them all. {cure}, or ask for less."
            )
        self.learner.review(accuracy)
        return self._changed(who)

    def resume_labelling(self, who: Visitor) -> Json:
        self.learner.resume_labelling(annotator=who.name)
        return self._changed(who)

    def answers(self, who: Visitor, query: str = "") -> list[Json]:
        """Return the person's latest answers that match the query."""
        answers = self.learner.answers()
        found = []
        words = [folded(word) for word in query.split()]
        mine = _given_by(who.name, answers)[::-1]
        for row, label in zip(mine["row"].tolist(), mine["label"], strict=True):
            cells = [text for _, text in self.task.cells(row)]
            number = str(self.task.numbers[row])
            text = folded(" ".join([number, *_names(label), *cells]))
            if all(word in text for word in words):
                found.append(self._brief(row) | {"labels": _names(label)})
            if len(found) == _N_LISTED:
                break
        return found

    def progress(self, who: Visitor) -> Json:
        self._assessment.update(self._version)
        self._suspects.update(self._version)
        answers = self.learner.answers()
        labels = self._labels()
        sizes = Counter(each for label in labels.values() for each in _names(label))
        people = answers["annotator"].fillna("(no name)").value_counts()
        disputed = self.learner.disagreements()
        disputes = {row: _said(disputed, row) for row in disputed["row"].tolist()}
        suspects = self._suspects.result and [
            self._brief(row) | {"labels": _names(labels[row]), "suggested": suggested}
            for row, suggested in self._suspects.result
            if row in labels and _names(labels[row]) != suggested
            if row not in self.learner.settled_indices_ and row not in disputes
        ]
        assessment = self._assessment
        return {
            "n_rows": len(self.task.lines),
            "n_labelled": len(labels),
            "classes": [each | {"n": sizes[each["name"]]} for each in self._classes()],
            "n_to_review": self._n_to_review(),
            "people": [{"name": name, "n": n} for name, n in people.items()],
            "audit": {
                "n_drawn": len(self.learner.audit_indices_),
                "n_answered": answers.loc[answers["audit"], "row"].nunique(),
                "n_open": len(self._open_audit(answers)),
            },
            "disagreements": [
                self._brief(row) | {"answers": said} for row, said in disputes.items()
            ],
            "assessment": {"result": assessment.result, "error": assessment.error},
            "suspects": {"result": suspects, "error": self._suspects.error},
        }

    def _changed(self, who: Visitor, row: int | None = None) -> Json:
        self._version += 1
        self._plan.update(self._version)
        return self.row(who, row)

    def _n_to_review(self) -> int | None:
        return len(self.learner.review()[0]) if self.learner.in_review_ else None

    def _open_audit(self, answers: pd.DataFrame) -> np.ndarray:
        drawn = self.learner.audit_indices_
        closed = np.union1d(answers["row"], self.learner.skipped_indices_)
        return drawn[~np.isin(drawn, closed)]

    def _labels(self) -> dict[int, ClassOrTags]:
        """Return the label of each row that has one, the audit's included."""
        labels: dict[int, ClassOrTags] = {}
        for given in (self.learner.labels_, self.learner.audit_labels_):
            is_given = pd.notna(given) & (given != self.learner.missing_label)
            rows = np.flatnonzero(is_given)
            labels |= dict(zip(rows.tolist(), given[rows].tolist(), strict=True))
        return labels

    def _classes(self) -> list[Json]:
        """The classes that were added come last, so the others keep their keys."""
        described = self.learner.class_descriptions_
        places = {label: i for i, label in enumerate(self.learner.added_classes_)}
        classes = self.learner.classes_.tolist()
        return [
            {"name": str(label), "description": described.get(label) or ""}
            for label in sorted(classes, key=lambda label: places.get(label, -1))
        ]

    def _class(self, name: str) -> ClassOrTags:
        for label in self.learner.classes_.tolist():
            if str(label) == name:
                return label
        raise ValueError(f"There is no class {name}. Reload the page.")

    def _brief(self, row: int) -> Json:
        texts = [text for _, text in self.task.cells(row)]
        longest = max(texts, key=len, default="")
        text = tidy(longest[:500] if len(longest) > 20 else " · ".join(texts))
        excerpt = text if len(text) <= 140 else text[:139] + "…"
        number = int(self.task.numbers[row])
        return {"position": row, "number": number, "excerpt": excerpt}

    def _assess(self) -> Json:
        found: Json = {"stop": bool(self.learner.should_stop())}
        if self.learner.answers()["audit"].any():
            found["n_unaudited"] = len(self.learner.unaudited_indices_)
            found["accuracy"] = self.learner.estimate_accuracy()._asdict()
            shares = self.learner.estimate_shares().to_dict("index")
            found["shares"] = [{"name": str(c)} | share for c, share in shares.items()]
        return found

    def _find_suspects(self) -> list[tuple[int, list[str]]]:
        if len({tuple(_names(label)) for label in self._labels().values()}) < 2:
            return []
        rows, suggested = self.learner.suspects(
            _N_SUSPECTS + len(self.learner.settled_indices_)
        )
        return list(zip(rows.tolist(), map(_names, suggested.tolist()), strict=True))


class Background:
    """Runs a function in a thread of its own, at most once for each version.

    With `rest`, a request is dropped unless that many times the last run's duration
    has passed, so that a slow report leaves the model time to refit.
    """

    def __init__(self, work: Callable[[], Any], rest: float = 0) -> None:
        self.result: Any = None
        self.error: str | None = None
        self._work = work
        self._rest = rest
        self._not_before = 0.0
        self._lock = threading.Lock()
        self._wanted = -1
        self._is_busy = False

    def update(self, version: int) -> None:
        with self._lock:
            is_resting = self._is_busy or time.monotonic() < self._not_before
            if version == self._wanted or (self._rest and is_resting):
                return
            self._wanted = version
            if not self._is_busy:
                self._is_busy = True
                threading.Thread(target=self._run, daemon=True).start()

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
            with self._lock:
                if version == self._wanted:
                    now = time.monotonic()
                    self._is_busy = False
                    self._not_before = now + self._rest * (now - start)
                    return


def _names(label: ClassOrTags) -> list[str]:
    is_tags = isinstance(label, list | tuple | set | frozenset)
    return sorted(map(str, label)) if is_tags else [str(label)]


def _said(answers: pd.DataFrame, row: int) -> list[Json]:
    """Return who has given which answer for a row."""
    own = answers[answers["row"] == row]
    return [
        {"name": name, "labels": _names(label)}
        for name, label in zip(
            own["annotator"].fillna("(no name)"), own["label"], strict=True
        )
    ]


def _given_by(name: str, answers: pd.DataFrame) -> pd.DataFrame:
    """As for the learner, the case of a name does not count."""
    names = answers["annotator"].dropna().unique()
    alike = [each for each in names if each.casefold() == name.casefold()]
    return answers[answers["annotator"].isin(alike)]
