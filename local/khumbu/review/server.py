"""The page's server. It answers only on this machine, to its own page, at an address with a secret token."""

import logging
import secrets
from typing import Any
from urllib.parse import urlsplit

import msgspec
from flask import Flask, Response, abort, request
from werkzeug.serving import BaseWSGIServer, make_server

from khumbu.audio.files import BadAudio
from khumbu.errors import UserError
from khumbu.review.session import Change, Conflict, Session

_LOOPBACK, _MOST_BYTES, _MOST_ROWS_SKIPPED = ("127.0.0.1", "localhost", "::1"), 1 << 20, 1_000_000
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def server_for(session: Session, port: int) -> tuple[BaseWSGIServer, str]:
    """Also gives the page's address."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # its lines would show the token
    server = make_server(_LOOPBACK[0], port, _application(session, token := secrets.token_urlsafe(24)), threaded=True)
    return server, f"http://{_LOOPBACK[0]}:{server.port}/{token}/"


def _application(session: Session, token: str) -> Flask:
    app = Flask(__name__, f"/{token}/static")
    app.config["MAX_CONTENT_LENGTH"] = _MOST_BYTES

    @app.before_request
    def require_own_page() -> None:
        """Any port will do, since `ssh -L` may give it another."""
        has_token = secrets.compare_digest(request.path.split("/")[1].encode(), token.encode())
        is_ours = request.origin in (None, f"http://{request.host}")
        if not (has_token and is_ours and urlsplit(f"//{request.host}").hostname in _LOOPBACK):
            abort(403)

    @app.after_request
    def with_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(UserError)
    @app.errorhandler(BadAudio)
    @app.errorhandler(OSError)
    @app.errorhandler(msgspec.MsgspecError)
    def explain(error: Exception) -> tuple[dict[str, str], int]:
        return {"error": str(error)}, 409 if isinstance(error, Conflict) else 400

    def checked(row: int | None) -> Any:
        return row if row is None or 0 <= row < len(session) else abort(404)

    @app.get(f"/{token}/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get(f"/{token}/overview")
    def overview() -> dict[str, Any]:
        return session.overview()

    @app.get(f"/{token}/cuts")
    def cuts() -> dict[str, Any]:
        words = [request.args.get(name, "").strip() for name in ("where", "search", "order")]
        offset = min(max(0, request.args.get("offset", 0, int)), _MOST_ROWS_SKIPPED)
        return session.listed(words[0], words[1], words[2], offset, "reviewed" in request.args)

    @app.get(f"/{token}/cuts/<int:row>")
    def cut(row: int) -> dict[str, Any]:
        return session.cut(checked(row))

    @app.get(f"/{token}/cuts/<int:row>/audio")
    def audio(row: int) -> Response:
        return Response(session.audio(checked(row)), mimetype="audio/wav")

    @app.get(f"/{token}/speakers")
    def speakers() -> dict[str, Any]:
        return session.speakers(request.args.get("search", ""))

    @app.post(f"/{token}/changes")
    def change() -> dict[str, str]:
        checked((wanted := msgspec.json.decode(request.get_data(), type=Change)).row)
        return {"key": session.change(wanted)}

    @app.delete(f"/{token}/changes/<key>")
    def undo(key: str) -> dict[str, str]:
        session.undo(key)
        return {}

    return app
