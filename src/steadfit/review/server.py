"""The review page's server. It has no route to a file: a row's picture travels inside the row."""

import re
import shlex
import socket
import threading
from typing import Any

import waitress
from flask import Flask, Response, abort, request

from steadfit.errors import InputError
from steadfit.report.page import templates
from steadfit.review.state import Answer, Review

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


def create_app(review: Review) -> Flask:
    app, turn = Flask(__name__, static_folder=None), threading.Lock()
    app.config["MAX_CONTENT_LENGTH"] = 2**22

    @app.before_request
    def refuse_strangers() -> None:
        host = request.headers.get("Host", "")
        if not _OWN_HOST.fullmatch(host) or request.headers.get("Origin") not in (None, f"http://{host}"):
            abort(403)

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(InputError)
    def explain(error: InputError) -> tuple[dict[str, str], int]:
        return {"error": str(error)}, 409

    @app.get("/")
    def page() -> str:
        setup = {"classes": review.names, "run": str(review.run.resolve())}
        return templates().get_template("review.html").render(setup=setup, run=shlex.quote(str(review.run)))

    @app.get("/review.js")
    def script() -> Response:
        return Response(templates().get_template("review.js").render(), mimetype="text/javascript")

    @app.post("/<any(next, answer, undo):action>")
    def act(action: str) -> dict[str, Any]:
        body = request.get_json()  # which refuses the content types that a foreign form can send
        skipped, only = _field(body, "skipped", list | None) or [], _field(body, "only", int | None)
        if not all(isinstance(row, int) for row in skipped):
            abort(400)
        with turn:
            if action == "next":
                return review.state(skipped, only)
            answer = Answer(**{name: _field(body, name, kind) for name, kind in Answer.__annotations__.items()})
            if action == "answer":
                return {"previous": review.record(answer)} | review.state(skipped, only)
            is_undone = review.take_back(answer, _field(body, "previous", str | None))
            return {"undone": is_undone} | review.state(skipped, only, answer if is_undone else None)

    return app


def serve(review: Review, port: int | None) -> None:
    """Until Ctrl-C."""
    review.state()  # stale checks are refused here, not on the page
    listener = _listener(port)
    server = waitress.create_server(create_app(review), sockets=[listener], ident="steadfit")
    print(f"Open http://{LOOPBACK}:{listener.getsockname()[1]}/ to check labels; Ctrl-C stops.", flush=True)
    server.run()


def _listener(port: int | None) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listener(0)
        raise InputError(f"Port {port} is taken or not allowed; choose another --port, or leave it out.") from error


def _field(body: Any, name: str, kind: Any) -> Any:
    if not isinstance(body, dict) or not isinstance(body.get(name), kind):
        abort(400)
    return body.get(name)
