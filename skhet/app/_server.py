"""The labelling page's HTTP server. Only a review and a download wait for a fit."""

import json
import logging
import secrets
import socket
import sqlite3
import sys
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

from skhet._exceptions import install_hint
from skhet.app._messages import without_python
from skhet.app._protocol import ServedLearner

try:
    import flask
    import waitress
    from werkzeug.exceptions import HTTPException

    from skhet.app._desk import Desk
    from skhet.app._screens import Json, picture_as_jpeg
    from skhet.app._sheet import result_format
    from skhet.app._task import SheetTask, task_of_learner
except ModuleNotFoundError as error:
    message = f"The page needs {error.name}. {install_hint('app')}"
    raise ModuleNotFoundError(message, name=error.name) from error

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_MAX_REQUEST_BYTES = 1_000_000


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
        self._channels: dict[int, waitress.wasyncore.dispatcher] = {}
        # It reports every request that has to wait for a thread.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        self._server = waitress.create_server(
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


def create_app(desk: Desk, token: str) -> flask.Flask:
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

    actions = ", ".join([*desk.views, *desk.steps])

    @app.post(f"/{token}/api/<any({actions}):action>")
    def act(action: str) -> Json:
        return desk.act(action, **request.get_json())

    # No address holds a path, so only the pictures that rows name can be had.
    @app.get(f"/{token}/picture/<int:row>/<int:column>")
    def picture(row: int, column: int) -> flask.Response:
        data = picture_as_jpeg(desk.task, row, column, "small" in request.args)
        return flask.Response(data, mimetype="image/jpeg")

    @app.get(f"/{token}/api/notice")
    def notice() -> Json:
        return desk.notice._asdict() | {"warnings": desk.warnings}

    @app.post(f"/{token}/api/download")
    def download() -> flask.Response:
        path = Path(desk.task.name)
        suffix = result_format(path.suffix)
        data, summary = desk.task.result(suffix, None)
        about = {"name": f"{path.stem}-labelled{suffix}", "summary": summary}
        headers = {"Skhet-File": json.dumps(about)}
        return flask.Response(data, 200, headers, "application/octet-stream")

    return app
