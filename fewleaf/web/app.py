"""The page's routes. A list is sent as a repeated form field."""

import sqlite3
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, request, send_file, send_from_directory
from werkzeug.exceptions import HTTPException

from fewleaf.errors import FewleafError
from fewleaf.web import pictures, views
from fewleaf.web.dropped import MAX_NAME, read_names
from fewleaf.web.guard import guard
from fewleaf.web.intake import Upload
from fewleaf.web.workspace import Workspace

MAX_UPLOAD, MAX_TOGETHER = 50_000_000, 16  # bytes and photos in one request
# Flask would ask `mimetypes`, which on Windows asks the registry, where .js and .css are often text/plain.
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def create_app(workspace: Workspace, token: str | None = None) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config.update(MAX_CONTENT_LENGTH=MAX_UPLOAD + 100_000, MAX_FORM_MEMORY_SIZE=MAX_UPLOAD // 2)
    guard(app, token)
    _add_views(app, workspace)
    _add_changes(app, workspace)

    @app.get("/")
    @app.get("/static/<name>")
    def static_file(name: str = "index.html") -> Response:
        return send_from_directory("static", name, mimetype=_TYPES.get(Path(name).suffix))

    @app.errorhandler(FewleafError)
    @app.errorhandler(OSError)
    @app.errorhandler(sqlite3.Error)
    @app.errorhandler(HTTPException)
    def explain(error: Exception) -> tuple[dict, int]:
        if isinstance(error, HTTPException):
            too_large = f"over the limit of {MAX_UPLOAD // 10**6} MB"
            return {"error": too_large if error.code == 413 else error.description}, error.code or 400
        return {"error": f"{workspace.store.path}: {error}" if isinstance(error, sqlite3.Error) else str(error)}, 400

    return app


def _add_views(app: Flask, workspace: Workspace) -> None:
    @app.get("/state")
    def state() -> dict:
        """Empty if the page has `seen` this version."""
        workspace.refresh()
        limits = {"max_upload": MAX_UPLOAD, "max_together": MAX_TOGETHER}
        return {} if request.args.get("seen") == workspace.version else views.state(workspace) | limits

    @app.get("/suggestions")
    def suggestions() -> dict:
        return views.suggestions(workspace)

    @app.get("/photos/<digest>")
    def details(digest: str) -> dict:
        return views.details(workspace, digest)

    @app.get("/photos/<digest>/<any(thumbnail, picture):kind>")
    def picture(digest: str, kind: str) -> Response:
        return _jpeg(pictures.picture(workspace, digest, kind))

    @app.get("/photos/<digest>/heat")
    def heat(digest: str) -> Response:
        return _jpeg(pictures.heated(workspace, digest))

    @app.get("/heat-key")
    def heat_key() -> Response:
        return _jpeg(pictures.heat_key())

    @app.get("/drawn/<any(healthy, rust, blight):symptom>/<int:seed>")
    def drawn(symptom: str, seed: int) -> Response:
        return _jpeg(pictures.drawn(symptom, seed))

    @app.get("/diagnoses.csv")
    def spreadsheet() -> Response:
        workspace.refresh()
        return Response(
            views.spreadsheet(workspace), headers={"Content-Disposition": "attachment"}, mimetype="text/csv"
        )

    @app.get("/classifier")
    def classifier() -> Response:
        workspace.refresh()
        workspace.classifier.require_classes()
        return send_file(workspace.path.resolve(), as_attachment=True, download_name=workspace.path.name)


def _add_changes(app: Flask, workspace: Workspace) -> None:
    @app.post("/names")
    def names() -> dict:
        return read_names(request.form.getlist("name"))

    @app.post("/awaited")
    def expect() -> dict:
        with workspace.lock, workspace.store.database:
            workspace.store.expect(_rows("name", "label"))
        return {}

    @app.delete("/awaited")
    def stop_expecting() -> dict:
        with workspace.lock, workspace.store.database:
            workspace.store.stop_expecting()
        return {}

    @app.post("/photos")
    def receive() -> dict:
        rows, files = _rows("name", "label", "group"), request.files.getlist("photo")
        if not len(rows) == len(files) <= MAX_TOGETHER:
            abort(400, f"Send a name, label and group for each photo, and at most {MAX_TOGETHER} photos.")
        uploads = [Upload(name, file.read(), *rest) for (name, *rest), file in zip(rows, files, strict=True)]
        return workspace.receive(uploads, request.form.get("batch", ""))

    @app.post("/lessons")
    def label() -> dict:
        return workspace.label(_rows("digest", "label"))

    @app.delete("/lessons")
    def forget() -> dict:
        return workspace.edit(lambda draft: draft.forget(request.form.getlist("digest")))

    @app.delete("/results")
    def remove() -> dict:
        return workspace.remove_results(request.form.getlist("number", int))

    @app.post("/classes")
    def add_class() -> dict:
        return workspace.edit(lambda draft: draft.add_class(request.form["name"]))

    @app.patch("/classes")
    def rename_class() -> dict:
        return workspace.edit(lambda draft: draft.rename(request.form["name"], request.form["to"]))

    @app.delete("/classes")
    def delete_class() -> dict:
        return workspace.edit(lambda draft: draft.delete_class(request.form["name"]))

    @app.post("/undo")
    def undo() -> dict:
        return workspace.undo(request.form["change"])


def _rows(*fields: str) -> list[Any]:
    columns = [request.form.getlist(field) for field in fields]
    if len(set(map(len, columns))) > 1 or any(len(value) > MAX_NAME for column in columns for value in column):
        abort(400, f"Send as many of each of {', '.join(fields)}, each of at most {MAX_NAME:,} letters.")
    return list(zip(*columns, strict=True))


def _jpeg(content: bytes) -> Response:
    return Response(content, mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=3600"})
