import hashlib
import io
import json
import math
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlparse

import pytest

from fewleaf import FewleafError, load_collection
from fewleaf.data import transfer
from fewleaf.data.catalogue import CATALOGUE, download, folder_of
from tests.support import QUICK, flags, kill_when


class Publisher(BaseHTTPRequestHandler):
    """Answers in the shapes of Mendeley's API and of a file host, with the faults that a test queues."""

    def do_GET(self):
        site, url = self.server, urlparse(self.path)
        site.requests.append((url.path, self.headers["Range"]))
        if len(site.requests) > site.answers:
            return None
        if not self.headers["User-Agent"].startswith("fewleaf/"):
            return self.send_error(403)
        if url.path.startswith("/redirect"):
            return self.reply(302, b"", {"Location": url.path.removeprefix("/redirect")})
        if url.path.endswith("/folders/1"):
            return self.reply(200, json.dumps(site.folders).encode())
        if url.path.endswith("/files"):
            return self.reply(200, json.dumps(site.listings[parse_qs(url.query)["folder_id"][0]]).encode())
        body, fault = site.files[url.path], site.faults.pop(0) if site.faults else None
        start = int(self.headers["Range"][6:-1]) if self.headers["Range"] else 0
        body = bytes(len(body) - start) if fault == "corrupt" else body[start:]
        sent = body[: len(body) // 2] if fault == "drop" else body
        length = {"Content-Length": len(body)} if site.states_length else {}
        return self.reply(503 if fault == "busy" else 206 if start else 200, sent, length)

    def reply(self, status, body, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def zipped(folder, prefixes):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for at, path in enumerate(sorted(folder.glob("*/*.jpg"))):
            archive.write(path, f"{prefixes[at % len(prefixes)]}/{path.parent.name}/{path.stem}?.jpg")
    return file.getvalue()


@pytest.fixture
def site(monkeypatch, empty_cache, source, target):
    """Every named set, pointed at a server on loopback."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Publisher)
    base = f"http://127.0.0.1:{server.server_port}"
    server.requests, server.faults, server.folders, server.listings, server.states_length = [], [], [], {}, True
    server.answers = math.inf
    server.files = {"/pv": zipped(source, ["raw/color"]), "/doc": zipped(source, ["top/train", "top/test"])}
    known = {"size": len(server.files["/pv"]), "sha256": hashlib.sha256(server.files["/pv"]).hexdigest()}
    sources = {
        "plantvillage": CATALOGUE["plantvillage"].source._replace(url=f"{base}/redirect/pv", **known),
        "plantdoc": CATALOGUE["plantdoc"].source._replace(url=f"{base}/doc"),
    }
    for name in ("guava", "jamun", "cassava"):
        sources[name] = replace(CATALOGUE[name].source, api=base)
        for place, folder in zip(sources[name].folders.values(), ("healthy", "rust", "blight"), strict=False):
            crop, _, label = place.partition("/")
            key = f"id-{place}" if label else place
            server.folders += [
                {"id": f"id-{crop}", "name": crop},
                {"id": key, "name": label, "parent_id": f"id-{crop}"},
            ]
            server.listings[key] = []
            for path in (target / folder).iterdir():
                server.files[address := f"/s3/{folder}/{path.name}"] = body = path.read_bytes()
                details = {"download_url": f"{base}/redirect{address}", "sha256_hash": hashlib.sha256(body).hexdigest()}
                server.listings[key].append(
                    {"id": "1", "filename": path.name, "size": len(body), "content_details": details}
                )
    for name, moved in sources.items():
        monkeypatch.setitem(CATALOGUE, name, replace(CATALOGUE[name], source=moved))
    monkeypatch.setattr(transfer, "PAUSES", (0, 0))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_the_main_job_needs_no_data_option(site, cli):
    assert "2.2 GB, licence CC BY-SA 3.0" in cli("meta-train", *flags(QUICK)).err
    printed = cli("eval", "--shots", 1, "--queries", 3, "--episodes", 5).out
    assert all(word in printed for word in ("vitrelnet-1", "guava", "jamun", "cassava"))
    assert cli("data", "list").out.count("yes") == 4


def test_a_dropped_download_resumes_and_is_then_kept(site):
    site.faults += ["drop", "busy"]
    assert len(load_collection("plantvillage")) == 56
    assert int(site.requests[-1][1][6:-1]) > 0
    site.requests.clear()
    download("plantvillage")
    assert not site.requests


@pytest.mark.parametrize("name", ["plantvillage", "guava"])
def test_a_failed_download_leaves_no_set(site, name):
    site.faults += [None] * (name == "guava") * 3 + ["corrupt"] * 100
    with pytest.raises(FewleafError, match="checksum"):
        download(name)
    assert not folder_of(name).exists()
    site.faults.clear()
    assert len(load_collection(name)) == {"plantvillage": 56, "guava": 16}[name]


def test_a_cut_archive_of_unstated_length_is_not_taken_for_whole(site):
    site.states_length, site.faults = False, ["drop"]
    with pytest.raises(FewleafError, match="damaged"):
        download("plantdoc")
    assert {photo.split for photo in load_collection("plantdoc").photos} == {"train", "test"}


def test_offline_the_message_says_where_to_put_the_files(site, cli):
    site.shutdown()
    site.server_close()
    assert f"put its files in {folder_of('cassava')}" in cli("data", "download", "cassava", status=1).err


# A fresh interpreter: a forked child would share tqdm's lock with the tests, and could die holding it.
DOWNLOAD = """
import sys; from dataclasses import replace; from fewleaf.data.catalogue import CATALOGUE, download
entry = CATALOGUE["cassava"]
CATALOGUE["cassava"] = replace(entry, source=replace(entry.source, api=sys.argv[1]))
download("cassava")
"""


@pytest.mark.parametrize("requests_made", [3, 14, 30])
def test_a_killed_download_ends_whole(site, requests_made):
    site.answers = requests_made
    kill_when(["-c", DOWNLOAD, CATALOGUE["cassava"].source.api], lambda: len(site.requests) > requests_made)
    assert not folder_of("cassava").exists()
    site.answers = math.inf
    collection = load_collection("cassava")
    assert (len(collection), collection.left_out) == (24, [])
