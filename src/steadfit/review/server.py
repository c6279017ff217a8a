"""The review page's server. It takes no file's name from a request: a row's picture travels inside the row."""

import hashlib
import io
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
from flask import Flask, Response, abort, request, send_file
from waitress import wasyncore

from steadfit.audit.sampled import FEWEST_TO_VERIFY
from steadfit.data.checks import DROP
from steadfit.errors import InputError
from steadfit.report.page import templates
from steadfit.review.actions import ACTIONS, ClashError, field
from steadfit.review.class_answers import UnknownClassError
from steadfit.review.screen import View
from steadfit.review.state import Review
from steadfit.run.export import corrected_copy
from steadfit.run.storage import stored

SCRIPTS = ("review.js", "views.js", "picker.js", "class_editor.js", "tag_editor.js", "number_editor.js")
LOOPBACK = "127.0.0.1"
# A steady port lets an open tab carry on after a restart. Each reviewer has one of those that follow.
USUAL_PORT = 8765
# Any port, for the sake of ssh -L. Another name could be a site that has pointed itself at this machine.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; img-src data:; "
    "style-src 'unsafe-inline'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# The report's script is inline, and may reach nothing.
_REPORT_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"
)


def create_app(review: Review, token: str, random: int = 0) -> Flask:
    """Every address starts with the `token`, since any account on this machine can reach the port."""
    identity = _digest([review.run.resolve(), review.reviewer])
    sample = review.loop.sample_size(review.checks()) + random if random else 0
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
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        response.headers["Cache-Control"] = "no-store"
        return response

    @app.errorhandler(InputError)
    def explain(error: InputError) -> tuple[Response | dict[str, Any], int]:
        if request.method == "GET":
            return Response(str(error), mimetype="text/plain"), 409
        similar = error.similar if isinstance(error, UnknownClassError) else None
        return {"error": str(error), "clash": isinstance(error, ClashError), "similar": similar}, 409

    @app.get(f"/{token}/")
    def page() -> str:
        with turn:
            review.refresh()
            setup: dict[str, Any] = {
                "classes": review.names,
                "identity": identity,
                "edition": _digest(review.names),
                "drop": DROP,
                "target": review.loop.spelling.target,
            }
            setup |= {"sample": sample, "verifying": FEWEST_TO_VERIFY}
        run = review.refit and shlex.quote(str(review.run))
        return templates().from_string(_own_file("review.html")).render(setup=setup, run=run, reviewer=review.reviewer)

    @app.get(f"/{token}/<any{SCRIPTS}:name>")
    def script(name: str) -> Response:
        return Response(_own_file(name), mimetype="text/javascript")

    @app.post(f"/{token}/<any({', '.join(ACTIONS)}):action>")
    def act(action: str) -> dict[str, Any]:
        body = request.get_json()  # which refuses the content types that a foreign form can send
        view = View(*(field(body, name, kind) for name, kind in View.__annotations__.items()))
        if field(body, "identity", str | None) not in (None, identity):
            raise InputError("Nothing was saved: this tab shows another RUN, or another reviewer's; reload the page.")
        with turn:
            review.refresh()
            return ACTIONS[action](review, view, body) | {"edition": _digest(review.names)}

    @app.get(f"/{token}/<any(report, corrected):result>")
    def finish(result: str) -> Response:
        """With all that the answers have taught so far."""
        if not review.refit:
            abort(404)
        with turn:
            review.save()
            if result == "report":
                report = stored(review.run, "report.html").read_bytes()
                return Response(report, mimetype="text/html", headers={"Content-Security-Policy": _REPORT_POLICY})
            name, contents = corrected_copy(review.run, review.loop.examples, *review.source)
        return send_file(io.BytesIO(contents), as_attachment=True, download_name=name)

    return app


class Page:
    """The review page, served in the background until it is closed."""

    def __init__(
        self, review: Review, port: int | None, random: int = 0, when_closed: Callable[[], None] = lambda: None
    ) -> None:
        token, listener = _token(review.run), _listener(port, review.reviewer)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # requests take turns by design
        self.review, self.is_open, self._when_closed = review, True, when_closed
        self.url = f"http://{LOOPBACK}:{listener.getsockname()[1]}/{token}/"
        self._sockets: dict[int, Any] = {}
        self._server = waitress.create_server(
            create_app(review, token, random), self._sockets, sockets=[listener], ident="steadfit"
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


def _listener(port: int | None, reviewer: str) -> socket.socket:
    usual = USUAL_PORT + (1 + int(_digest(reviewer), 16) % 200 if reviewer else 0)
    try:
        return socket.create_server((LOOPBACK, usual if port is None else port))
    except OSError as error:
        if port is None:
            return _listener(0, reviewer)
        raise InputError(f"Port {port} is taken or not allowed; choose another --port, or leave it out.") from error


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
