import csv
import hashlib
import io
import json
import math
import os
import shutil
import threading
import time
import zipfile
from dataclasses import replace
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, urlparse

import pytest
from huggingface_hub import constants as hub

from fewleaf import FewleafError, __version__, load_collection
from fewleaf.data import transfer
from fewleaf.data.archives import MAX_PATH, shortened
from fewleaf.data.catalogue import CATALOGUE, download, folder_of
from fewleaf.data.collection import Photo
from fewleaf.data.leaf_map import write_groups
from tests.support import QUICK, flags, kill_when

REVISION = "9e97599868962bd0079b8db4b7f1efa9185fa1e7"
HUB_ZIP = f"/datasets/mohanty/PlantVillage/resolve/{REVISION}/data.zip"
HUB_MAP = f"/datasets/mohanty/PlantVillage/resolve/{REVISION}/leaf_grouping/leaf-map.json"


class Publisher(BaseHTTPRequestHandler):
    """Answers in the shapes of Mendeley's API, Hugging Face and a file host, with the faults that a test queues."""

    def do_HEAD(self):
        if self.admits():
            body = self.server.files[self.path]
            linked = {"X-Linked-Etag": f'"{hashlib.sha256(body).hexdigest()}"', "X-Linked-Size": len(body)}
            self.reply(302, b"", {"X-Repo-Commit": REVISION, "Location": f"{self.server.cdn}{self.path}", **linked})

    def do_GET(self):
        site, url = self.server, urlparse(self.path)
        if not self.admits():
            return None
        if url.path.startswith("/redirect"):
            return self.reply(302, b"", {"Location": url.path.removeprefix("/redirect")})
        if url.path.endswith("/folders/1"):
            return self.reply(200, json.dumps(site.folders).encode())
        if url.path.endswith("/files"):
            return self.reply(200, json.dumps(site.listings[parse_qs(url.query)["folder_id"][0]]).encode())
        body, fault = site.files[url.path], site.faults.pop(0) if site.faults and url.path != HUB_MAP else None
        if isinstance(fault, tuple):
            return self.reply(fault[0], b"", fault[1])
        start = int(self.headers["Range"][6:-1]) if self.headers["Range"] else 0
        body = bytes(len(body) - start) if fault == "corrupt" else body[start:]
        sent = body[: len(body) // 2] if fault == "drop" else body
        length = {"Content-Length": len(body)} if site.states_length else {}
        return self.reply(206 if start else 200, sent, length)

    def admits(self):
        site = self.server
        site.requests.append((self.path, self.headers["Range"]))
        if site.refuses or not self.headers["User-Agent"].startswith(f"fewleaf/{__version__}"):
            return self.send_error(403)
        return len(site.requests) <= site.answers

    def reply(self, status, body, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def zipped(folder, prefixes, name):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for at, path in enumerate(sorted(folder.glob("*/*.jpg"))):
            archive.write(path, f"{prefixes[at % len(prefixes)]}/{path.parent.name}/{name.format(at)}")
    return file.getvalue()


@pytest.fixture
def site(monkeypatch, empty_cache, source, target):
    """Every named set, pointed at a server on loopback."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Publisher)
    base = f"http://127.0.0.1:{server.server_port}"
    server.requests, server.faults, server.folders, server.listings, server.states_length = [], [], [], {}, True
    server.answers, server.refuses, server.cdn = math.inf, False, f"{base}/redirect"
    server.files = {
        HUB_ZIP: zipped(source, ["raw/color"], "uuid___RS_HL {}.JPG"),
        HUB_MAP: json.dumps({f"rs_hl {at}": [f"blight:::{at // 2}.0"] for at in range(4)}).encode(),
        "/doc": zipped(source, ["top/train", "top/test"], "leaf?" * 45 + "{}.jpg"),
    }
    sources = {
        "plantvillage": replace(
            CATALOGUE["plantvillage"].source, sha256=hashlib.sha256(server.files[HUB_ZIP]).hexdigest()
        ),
        "plantdoc": replace(CATALOGUE["plantdoc"].source, url=f"{base}/doc"),
    }
    counts = dict.fromkeys(sources, dict.fromkeys(["healthy", "rust", "blight", "mildew"], 14))
    for name in ("guava", "jamun", "cassava"):
        sources[name] = replace(CATALOGUE[name].source, api=base)
        counts[name] = dict.fromkeys(sources[name].folders, 8)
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
        monkeypatch.setitem(CATALOGUE, name, replace(CATALOGUE[name], source=moved, counts=counts[name]))
    monkeypatch.setattr(hub, "ENDPOINT", base)
    monkeypatch.setattr(hub, "HUGGINGFACE_CO_URL_TEMPLATE", base + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(hub, "HF_HUB_CACHE", str(empty_cache / "hub"))
    monkeypatch.setattr(hub, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(hub, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(hub, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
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


def test_the_targets_are_fetched_by_one_command_and_then_kept(site, cli):
    names = ["guava", "jamun", "cassava"]
    assert cli("data", "download", *names).out.splitlines() == [str(folder_of(name)) for name in names]
    site.requests.clear()
    cli("data", "download", *names)
    assert not site.requests


def test_a_dropped_download_resumes(site):
    site.faults += ["drop"]
    assert len(load_collection("guava")) == 16
    assert any(start and int(start[6:-1]) > 0 for _, start in site.requests)


@pytest.mark.parametrize("name", ["plantvillage", "plantdoc"])
def test_an_archive_survives_a_drop_and_is_not_kept(site, empty_cache, name):
    site.faults += ["drop"]
    download(name)
    kept = [path for path in empty_cache.rglob("*") if path.is_file() and path.suffix != ".lock"]
    assert all(path.is_relative_to(folder_of(name)) and not zipfile.is_zipfile(path) for path in kept)
    assert len(load_collection(name)) == 56


@pytest.fixture
def pauses(monkeypatch):
    slept = []
    monkeypatch.setattr(transfer, "time", SimpleNamespace(sleep=slept.append, time=lambda: 1e9))
    return slept


@pytest.mark.parametrize(
    ("status", "retry_after", "seconds"),
    [
        (429, "30", 30),
        (503, formatdate(1e9 + 45, usegmt=True), 45),
        (503, time.asctime(time.gmtime(1e9 + 45)), 45),
        (429, formatdate(1e9 - 45, usegmt=True), 0),
        (500, "soon", 0),
    ],
)
def test_retry_after_is_honoured(site, cli, pauses, status, retry_after, seconds):
    site.faults += [(status, {"Retry-After": retry_after})]
    assert (f"a pause of {seconds} s" in cli("data", "download", "cassava").err) == (seconds > 0)
    assert pauses == [seconds]


@pytest.mark.parametrize(
    ("fault", "message"),
    [((429, {"Retry-After": "3600"}), "a pause of 60 minutes"), ((404, {}), "404"), ((403, {}), "refused")],
)
def test_a_hopeless_request_is_made_once(site, pauses, fault, message):
    site.faults += [fault]
    with pytest.raises(FewleafError, match=message):
        download("plantdoc")
    assert (len(site.requests), pauses) == (1, [])


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("guava", ["datasets/hb74ynkjcn/1", '"Gauva (P3)/diseased": put its 8 photos in {0}diseased']),
        ("cassava", ["datasets/3832tx2cb2/1", "bacterial blight leaves: put its 8 photos in {0}bacterial_blight"]),
        ("plantvillage", [f"https://huggingface.co{HUB_ZIP} and unpack it into", HUB_MAP]),
    ],
)
def test_a_refusal_says_what_to_get_by_hand(site, cli, name, steps):
    site.refuses = True
    message = cli("data", "download", name, status=1).err
    folder = str(folder_of(name) / "_").removesuffix("_")
    assert all(words.format(folder) in message for words in ["HTTP 403", "--data", *steps])
    assert len(site.requests) == 1


def test_a_refusal_by_the_hubs_file_host_is_one_too(site):
    site.faults += [(403, {})]
    with pytest.raises(FewleafError, match="refused"):
        download("plantvillage")


def test_a_listing_cannot_name_a_local_file(site, target):
    for entry in site.listings["id-Gauva (P3)/healthy"]:
        entry["content_details"]["download_url"] = (target / "healthy" / entry["filename"]).as_uri()
    with pytest.raises(FewleafError, match="not a web address"):
        download("guava")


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
    assert f"photos in {folder_of('cassava') / 'mosaic'}" in cli("data", "download", "cassava", status=1).err


def fill(folder, counts):
    for label, count in counts.items():
        (folder / label).mkdir(parents=True)
        for at in range(count):
            (folder / label / f"{at}.JPG").touch()


@pytest.mark.parametrize(
    "counts",
    [
        {"healthy": 277, "diseased": 142},
        {"Gauva (P3)/Healthy": 277, "Gauva (P3)/Diseased": 142, "__MACOSX": 3},
    ],
)
def test_a_set_put_there_by_hand_is_checked_at_every_use(empty_cache, counts):
    fill(folder_of("guava"), counts)
    assert download("guava") == folder_of("guava")
    next(folder_of("guava").rglob("200.JPG")).unlink()
    with pytest.raises(FewleafError, match="healthy has 276 and should have 277"):
        download("guava")


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({"Gauva (P3)/healthy": 277, "Gauva (P3)/diseased": 142, "Mango (P0)/healthy": 5}, "424 photos in 3 classes"),
        ({"healthy": 277, "diseased": 142, "rust": 1}, "rust does not belong"),
        ({"healthy": 142, "diseased": 277}, "diseased has 277 and should have 142"),
        ({"": 0}, "holds no photos"),
    ],
)
def test_other_photos_are_not_scored_under_a_sets_name(empty_cache, counts, message):
    fill(folder_of("guava"), counts)
    with pytest.raises(FewleafError, match=rf"(?s)is not guava \(419 photos, 2 classes\).*{message}.*Gauva \(P3\)"):
        load_collection("guava")


def test_plantdoc_may_lack_a_few_photos(empty_cache):
    counts = CATALOGUE["plantdoc"].counts
    fill(folder_of("plantdoc") / "top/train", counts | {"Apple Scab Leaf": 87})
    assert download("plantdoc") == folder_of("plantdoc")
    shutil.rmtree(folder_of("plantdoc") / "top/train/Apple leaf")
    with pytest.raises(FewleafError, match="Apple leaf has 0"):
        download("plantdoc")


def test_the_class_counts_add_up_to_the_published_totals():
    assert [entry.contents for entry in CATALOGUE.values()] == [
        "54,305 photos, 38 classes",
        "419 photos, 2 classes",
        "624 photos, 2 classes",
        "228 photos, 3 classes",
        "about 2,578 photos, 28 classes",
    ]


def rows_of(table):
    header, *rows = csv.reader(table.read_text("utf-8").splitlines())
    assert header == ["image", "group"]
    return dict(rows)


def test_the_leaf_map_becomes_a_table_of_groups(site):
    assert rows_of(download("plantvillage") / "groups.csv") == {
        f"raw/color/blight/uuid___RS_HL {at}.JPG": f"blight:::{at // 2}.0" for at in range(4)
    }


def test_plantvillage_works_offline_without_its_leaf_map_and_takes_one_later(site, cli, source):
    folder = folder_of("plantvillage")
    shutil.copytree(source, folder / "raw/color")
    assert HUB_MAP in cli("data", "download", "plantvillage").err
    (folder / "leaf-map.json").write_text("<html>")
    assert "is not PlantVillage's leaf map" in cli("data", "download", "plantvillage", status=1).err
    photo = next((source / "rust").iterdir())
    (folder / "leaf-map.json").write_text(json.dumps({photo.stem: ["rust:::1.0"]}))
    assert rows_of(download("plantvillage") / "groups.csv") == {f"raw/color/rust/{photo.name}": "rust:::1.0"}
    assert not site.requests


def test_photos_are_matched_to_leaves_of_their_own_class():
    leaves = {
        "rs_hl 6251": ["Soybean___healthy:::398.0", "Apple___healthy:::101.0"],
        "jr_frge.s 2891": ["Apple_Frogeye Spot:::13.0"],
        "jr_hl 5978": ["Pepper,_bell___healthy:::22.0"],
        "com.g_fl 8265": ["Tomato___Target_Spot:::232.0"],
    }
    known = {
        "Apple___healthy/a___RS_HL 6251.JPG": "Apple___healthy:::101.0",
        "Soybean___healthy/b___RS_HL 6251 copy 2.jpg": "Soybean___healthy:::398.0",
        "Apple___Black_rot/c___JR_FrgE.S 2891.JPG": "Apple_Frogeye Spot:::13.0",
        "Pepper,_bell___healthy/JR_HL 5978.JPG": "Pepper,_bell___healthy:::22.0",
        "Tomato___Target_Spot/f___Com.G_TgS_FL 8265.JPG": "Tomato___Target_Spot:::232.0",
    }
    unknown = ["Apple___healthy/d___JR_HL 5978.JPG", "Apple___healthy/e___RS_HL 1.JPG"]
    Path("map.json").write_text(json.dumps(leaves))
    photos = [Photo(Path(name), (Path(name).parent.name,)) for name in [*known, *unknown]]
    write_groups(Path("map.json"), photos, Path("groups.csv"))
    assert rows_of(Path("groups.csv")) == known


@pytest.mark.parametrize(("name", "count"), [("plantdoc", 56), ("guava", 16)])
def test_long_names_are_shortened_the_same_way_each_time(site, name, count):
    for entry in site.listings["id-Gauva (P3)/healthy"]:
        entry["filename"] = "leaf" * 70 + entry["filename"]
    runs = []
    for _ in range(2):
        folder = download(name)
        runs.append({path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.jpg")})
        shutil.rmtree(folder)
    assert runs[0] == runs[1]
    assert (len(runs[0]), max(len(str(path)) for path in runs[0])) == (count, MAX_PATH)


def test_a_name_is_cut_only_where_that_helps():
    for path in ("rust/a.jpg", "x" * (MAX_PATH - 4) + ".jpg", "deep/" * 40 + "a.jpg"):
        assert shortened(path) == path
    assert len(shortened("rust/photo.php_id=" + "1" * 200)) == MAX_PATH


@pytest.mark.skipif(os.name == "nt", reason="Windows needs them shortened")
def test_a_users_zip_keeps_the_long_names_that_its_table_lists(target, empty_cache):
    names = {label: f"{label * 40}.jpg" for label in ("rust", "blight")}
    with zipfile.ZipFile("set.zip", "w") as archive:
        archive.writestr("labels.csv", "image,label\n" + "".join(f"{name},{label}\n" for label, name in names.items()))
        for label, name in names.items():
            archive.write(next((target / label).iterdir()), name)
    assert {photo.path.name for photo in load_collection("set.zip").photos} == set(names.values())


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
