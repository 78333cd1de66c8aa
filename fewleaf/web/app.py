"""The page's routes, and who may use them."""

import base64
import secrets
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Response, abort, redirect, request, send_file
from werkzeug.exceptions import HTTPException

from fewleaf.data.photos import UnreadablePhoto
from fewleaf.errors import FewleafError
from fewleaf.web.workspace import Workspace

MAX_UPLOAD = 50_000_000
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_app(workspace: Workspace, token: str | None = None) -> Flask:
    """With no token, only requests addressed to loopback are answered."""
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_UPLOAD + 10_000
    _guard(app, token)

    def route(rule: str, method: str = "GET") -> Any:
        def register(view: Any) -> None:
            def locked(**arguments: Any) -> Any:
                with workspace.lock:
                    return view(**arguments) or {}

            app.add_url_rule(rule, view.__name__, locked, methods=[method])

        return register

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @route("/state")
    def state() -> dict:
        return workspace.state() | {"max_upload": MAX_UPLOAD}

    @route("/examples", "POST")
    def teach() -> None:
        workspace.teach(request.form["label"], request.form["name"], request.files["photo"].stream)

    @route("/examples/<digest>", "DELETE")
    def forget(digest: str) -> None:
        workspace.forget(digest)

    @route("/examples/<digest>")
    def example(digest: str) -> Response:
        found = [each.thumbnail for each in workspace.classifier.examples if each.digest == digest]
        return _jpeg(found[0]) if found else abort(404)

    @route("/results", "POST")
    def diagnose() -> None:
        workspace.diagnose(request.form["name"], request.files["photo"].stream)

    @route("/results", "DELETE")
    def clear() -> None:
        workspace.results.clear()

    @route("/results/<int:number>", "POST")
    def correct(number: int) -> None:
        workspace.correct(number, request.form["label"])

    @route("/results/<int:number>/<any(photo, heat):kind>")
    def picture(number: int, kind: str) -> Response:
        return _jpeg(workspace.picture(number, kind == "heat"))

    @route("/diagnoses.csv")
    def spreadsheet() -> Response:
        return Response(workspace.csv(), headers={"Content-Disposition": "attachment"}, mimetype="text/csv")

    @route("/classifier")
    def classifier() -> Response:
        workspace.classifier.require_classes()
        return send_file(workspace.path.resolve(), as_attachment=True, download_name=workspace.path.name)

    @app.errorhandler(FewleafError)
    @app.errorhandler(OSError)
    @app.errorhandler(HTTPException)
    def explain(error: Exception) -> tuple[dict, int]:
        if isinstance(error, HTTPException):
            too_large = f"over the limit of {MAX_UPLOAD // 10**6} MB"
            return {"error": too_large if error.code == 413 else error.description}, error.code or 400
        return {"error": error.cause if isinstance(error, UnreadablePhoto) else str(error)}, 400

    return app


def _guard(app: Flask, token: str | None) -> None:
    def matches(given: str | None) -> bool:
        return secrets.compare_digest((given or "").encode(), (token or "").encode())

    @app.before_request
    def admit() -> Any:
        # Any other name could be another site's, pointed at this machine.
        if not token and urlsplit(request.host_url).hostname not in ("127.0.0.1", "localhost", "::1"):
            abort(403, "Open this page at 127.0.0.1.")
        opening = request.path == "/" and request.method == "GET"
        foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none")
        if not opening and (
            foreign or (request.origin or request.host_url).rstrip("/") != request.host_url.rstrip("/")
        ):
            abort(403, "Requests from other sites are refused.")
        if token and opening and matches(request.args.get("token")):
            reply = redirect("/")
            reply.set_cookie("fewleaf", token, httponly=True, samesite="Lax")
            return reply
        if token and not matches(request.cookies.get("fewleaf")):
            abort(403, "Open the address that `fewleaf serve` printed, with its token.")
        return None

    @app.after_request
    def harden(reply: Response) -> Response:
        reply.headers.update(_HEADERS)
        return reply


def _jpeg(encoded: str) -> Response:
    return Response(base64.b64decode(encoded), mimetype="image/jpeg")
