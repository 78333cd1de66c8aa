"""Who may use the page."""

import secrets
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Response, abort, redirect, request

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def guard(app: Flask, token: str | None) -> None:
    """With no token, only requests addressed to loopback are answered."""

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
        cookie = f"fewleaf-{request.environ['SERVER_PORT']}"  # a host's ports share its cookies
        if token and opening and matches(request.args.get("token")):
            reply = redirect("/")
            reply.set_cookie(cookie, token, httponly=True, samesite="Lax")
            return reply
        if token and not matches(request.cookies.get(cookie)):
            abort(403, "Open the address that `fewleaf serve` printed, with its token.")
        return None

    @app.after_request
    def harden(reply: Response) -> Response:
        reply.headers.update(_HEADERS)
        reply.headers.setdefault("Cache-Control", "no-store")
        return reply
