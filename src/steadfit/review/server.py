"""The review page's server. It has no route to a file: a row's picture travels inside the row."""

import logging
import os
import re
import secrets
import shlex
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

import waitress
from flask import Flask, Response, abort, request
from waitress import wasyncore

from steadfit.errors import InputError
from steadfit.report.page import templates
from steadfit.review.state import Answer, Clash, Review, View

LOOPBACK = "127.0.0.1"
# A steady port lets an open tab carry on after a restart.
USUAL_PORT = 8765
# Any port, for the sake of ssh -L. Another name could be a site that has pointed itself at this machine.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; img-src data:; "
    "style-src 'unsafe-inline'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def create_app(review: Review, token: str) -> Flask:
    """Every address starts with the `token`, since any account on this machine can reach the port."""
    app, turn = Flask(__name__, static_folder=None), threading.Lock()
    app.config["MAX_CONTENT_LENGTH"] = 2**22

    @app.before_request
    def refuse_strangers() -> None:
        host = request.headers.get("Host", "")
        if not _OWN_HOST.fullmatch(host) or request.headers.get("Origin") not in (None, f"http://{host}"):
            abort(403)
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            abort(403, "Open the whole address that steadfit printed.")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(InputError)
    def explain(error: InputError) -> tuple[dict[str, Any], int]:
        return {"error": str(error), "clash": isinstance(error, Clash)}, 409

    @app.get(f"/{token}/")
    def page() -> str:
        return (
            templates()
            .from_string(_own_file("review.html"))
            .render(
                setup={"classes": review.names, "identity": review.identity},
                run=review.refit and shlex.quote(str(review.run)),
            )
        )

    @app.get(f"/{token}/<any('review.js', 'views.js', 'picker.js'):name>")
    def script(name: str) -> Response:
        return Response(_own_file(name), mimetype="text/javascript")

    @app.post(f"/{token}/<any(next, answer, undo, skip, unskip, row, overview, refit):action>")
    def act(action: str) -> dict[str, Any]:
        body = request.get_json()  # which refuses the content types that a foreign form can send
        with turn:
            review.refresh()
            if _field(body, "identity", str | None) not in (None, review.identity):
                raise InputError("Nothing was saved: this tab shows another RUN, or other classes; reload the page.")
            return _reply(review, action, body)

    return app


def _reply(review: Review, action: str, body: dict[str, Any]) -> dict[str, Any]:
    view = View(_field(body, "tab", str | None), _field(body, "only", int | None))
    match action:
        case "answer":
            seen = [_field(body, "seen", str | None)] if "seen" in body else []
            return {"previous": review.record(_answer(body), seen)} | review.state(view)
        case "undo":
            answer = _answer(body)
            if review.take_back(answer, _field(body, "previous", str | None)):
                return {"undone": True} | review.state(view, review.position(answer.row), answer.sampled)
            return {"undone": False} | review.state(view)
        case "skip":
            review.skip(review.position(_field(body, "row", int)))
        case "unskip":
            position = None if (row := _field(body, "row", int | None)) is None else review.position(row)
            review.unskip(position)
            return review.state(view, position, bool(body.get("sampled")))
        case "row":
            step = _field(body, "step", int | None) or 0
            position = review.beside(_field(body, "row", int | None), step)
            return review.state(view, position, not step and bool(body.get("sampled")))
        case "overview" | "refit":
            if action == "refit" and review.refit:
                review.refit.start()
            return review.overview(view, _field(body, "most", int | None) or 0)
    return review.state(view)


class Page:
    """The review page, served in the background until it is closed."""

    def __init__(self, review: Review, port: int | None, when_closed: Callable[[], None] = lambda: None) -> None:
        token, listener = _token(review.run), _listener(port)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # requests take turns by design
        self.review, self.is_open, self._when_closed = review, True, when_closed
        self.url = f"http://{LOOPBACK}:{listener.getsockname()[1]}/{token}/"
        self._sockets: dict[int, Any] = {}
        self._server = waitress.create_server(
            create_app(review, token), self._sockets, sockets=[listener], ident="steadfit"
        )
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        while self.is_open:
            wasyncore.loop(0.1, map=self._sockets, count=1)
        self._server.task_dispatcher.shutdown()
        wasyncore.close_all(self._sockets)

    def wait(self) -> None:
        """Until Ctrl-C, which closes it."""
        with suppress(KeyboardInterrupt):
            print(f"Open {self.url} to check labels; Ctrl-C stops.", flush=True)
            while self.is_open:
                threading.Event().wait(0.2)
        self.close()

    def close(self) -> None:
        """Returns once every answer is learned."""
        if self.is_open:
            self.is_open = False
            self._thread.join()
            self.review.caught_up()
            self._when_closed()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<The review page, {f'at {self.url}' if self.is_open else 'closed'}>"

    def _repr_html_(self) -> str | None:
        return f'<a href="{self.url}" target="_blank">Open the review page</a>' if self.is_open else None


def _own_file(name: str) -> str:
    return (files("steadfit.review") / "page" / name).read_text(encoding="utf-8")


def _token(run: Path) -> str:
    """It is kept, so that an open tab carries on after a restart, but only while nobody else can read it."""
    path, token = run / ".review-token", secrets.token_hex(16)
    with suppress(OSError, UnicodeError):
        status = path.stat()
        is_private = os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o077)
        if is_private and re.fullmatch("[0-9a-f]{32}", kept := path.read_text()):
            return kept
    with suppress(OSError):
        path.unlink(missing_ok=True)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(token)
    return token


def _listener(port: int | None) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listener(0)
        raise InputError(f"Port {port} is taken or not allowed; choose another --port, or leave it out.") from error


def _answer(body: dict[str, Any]) -> Answer:
    return Answer(**{name: _field(body, name, kind) for name, kind in Answer.__annotations__.items()})


def _field(body: Any, name: str, kind: Any) -> Any:
    if not isinstance(body, dict) or not isinstance(body.get(name), kind):
        abort(400)
    return body.get(name)
