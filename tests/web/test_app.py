import csv
import io
import mimetypes
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import requests
import torch
from PIL import Image

from fewleaf import FewShotClassifier
from fewleaf.data.photos import digest_of
from fewleaf.data.walk import photos_under
from fewleaf.diagnosis import classifiers
from fewleaf.diagnosis.examples import make_examples
from fewleaf.diagnosis.taught import TaughtClassifier
from fewleaf.errors import FewleafError
from fewleaf.web.app import MAX_UPLOAD, create_app
from fewleaf.web.dropped import read_names
from fewleaf.web.workspace import Workspace
from tests.support import TINY_CNN, TINY_VIT, make_photos
from tests.web.serving import PATH, saved_counts, serve_command

STORE = Path(f"{PATH}.sqlite")
pytestmark = pytest.mark.usefixtures("fp32")


@contextmanager
def opened(model=TINY_VIT):
    with Workspace(PATH, model) as workspace:
        yield create_app(workspace).test_client()


@pytest.fixture
def client():
    with opened() as client:
        yield client


def send(client, paths, label="", batch="", **options):
    fields = {"name": [str(path) for path in paths], "label": [label] * len(paths), "group": [""] * len(paths)}
    files = [(io.BytesIO(Path(path).read_bytes()), "photo") for path in paths]
    return client.post("/photos", data=fields | {"photo": files, "batch": batch}, **options)


def teach_two(client):
    for label in ("healthy", "rust"):
        send(client, make_photos(Path("support", label), f"{label}1.jpg", f"{label}2.jpg"), label)


def shown_counts(client):
    return {each["name"]: len(each["photos"]) for each in client.get("/state").json["classes"]}


def rows(client):
    return list(csv.DictReader(io.StringIO(client.get("/diagnoses.csv").text)))


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "other.example"},
    ],
)
def test_other_sites_are_refused(client, target, headers):
    assert send(client, [target / "rust/000.jpg"], "rust", headers=headers).status_code == 403
    assert client.get("/state", headers=headers).status_code == 403
    assert shown_counts(client) == {}


def test_the_local_network_needs_the_token_for_every_route():
    with Workspace(PATH, TINY_VIT) as workspace:
        rules = list(create_app(workspace).url_map.iter_rules())
    values = {"name": "main.js", "digest": "0", "kind": "picture", "symptom": "rust", "seed": 1}
    routes = [(method, rule.build(values, False)[1]) for rule in rules for method in rule.methods]
    with serve_command("--lan", "--port", 0, "--model", TINY_VIT) as address, requests.Session() as phone:
        phone.trust_env, (root, token) = False, address.split("/?token=")
        assert {phone.request(method, root + path).status_code for method, path in routes} == {403}
        for wrong in ("/?token=", "/?token=é", f"/?token={token[:-1]}", f"/state?token={token}"):
            assert phone.get(root + wrong).status_code == 403
        assert phone.get(f"{root}/state", cookies={f"fewleaf-{root.split(':')[-1]}": "wrong"}).status_code == 403

        reply = phone.get(address)
        assert (reply.status_code, reply.url) == (200, f"{root}/")  # the token leaves the address bar
        assert "HttpOnly" in reply.history[0].headers["Set-Cookie"]
        assert "default-src 'self'" in reply.headers["Content-Security-Policy"]
        assert phone.post(f"{root}/classes", {"name": "rust"}, headers={"Origin": root}).ok
        assert phone.post(f"{root}/classes", {"name": "x"}, headers={"Origin": "null"}).status_code == 403
        assert [each["name"] for each in phone.get(f"{root}/state").json()["classes"]] == ["rust"]


def test_scripts_and_styles_keep_their_types_whatever_the_registry_says(client, monkeypatch):
    mimetypes.init()
    for suffix in (".js", ".css"):
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    assert mimetypes.guess_type("main.js")[0] == "text/plain"
    assert [client.get(f"/static/{name}").mimetype for name in ("main.js", "base.css")] == [
        "text/javascript",
        "text/css",
    ]


def test_too_much_is_refused(client, monkeypatch):
    Path("large.jpg").write_bytes(bytes(MAX_UPLOAD + 200_000))
    reply = send(client, ["large.jpg"])
    assert (reply.status_code, reply.json["error"]) == (413, "over the limit of 50 MB")
    monkeypatch.setattr("fewleaf.web.workspace.MAX_RESULTS", 1)
    monkeypatch.setattr("fewleaf.diagnosis.taught.MAX_EXAMPLES", 1)
    for label in ("", "rust"):
        assert "at most" in send(client, make_photos(Path(), "a.jpg", "b.jpg"), label).json["error"]
    assert (shown_counts(client), rows(client)) == ({}, [])


@pytest.mark.parametrize("name", ["", "  ", "Unknown", "x" * 201])
def test_a_bad_class_name_changes_nothing(client, name):
    teach_two(client)
    assert client.post("/classes", data={"name": name}).status_code == 400
    assert client.patch("/classes", data={"name": "rust", "to": name}).status_code == 400
    assert shown_counts(client) == saved_counts() == {"healthy": 2, "rust": 2}


def test_a_lesson_that_cannot_be_saved_is_not_shown(client, target, monkeypatch):
    def full_disk(classifier, path):
        raise OSError("No space left on device")

    send(client, [target / "rust/000.jpg"], "rust")
    monkeypatch.setattr(TaughtClassifier, "save", full_disk)
    assert "No space" in send(client, [target / "blight/001.jpg"], "blight").json["error"]
    assert shown_counts(client) == saved_counts() == {"rust": 1}


def test_the_page_teaches_and_answers_as_fit_and_predict_do(client, target, cli):
    teach_two(client)
    cli("fit", "--data", "support", "--model", TINY_VIT, "--out", "fit.fewleaf")
    ours, theirs = TaughtClassifier.load(PATH), TaughtClassifier.load("fit.fewleaf")
    assert [example.digest for example in ours.examples] == [example.digest for example in theirs.examples]
    torch.testing.assert_close(ours.embeddings, theirs.embeddings)

    Path("bad.jpg").write_text("text")
    card = [*make_photos(Path("card"), "a.jpg", "b.jpg", "c.jpg"), target / "rust/000.jpg", "bad.jpg"]
    send(client, card)
    cli("predict", PATH, *card, "--csv", "predicted.csv", status=1)
    predicted = list(csv.DictReader(io.StringIO(Path("predicted.csv").read_text())))
    assert rows(client) == [row | {"corrected": ""} for row in predicted]
    assert [each.get("label", "") for each in client.get("/state").json["results"]] == [r["label"] for r in predicted]


def test_a_lesson_made_while_fit_adds_another_is_kept_with_it(client, cli, monkeypatch):
    teach_two(client)
    make_photos(Path("more"), "mildew/1.jpg", "mildew/2.jpg")
    fit_classifier, lesson = classifiers.fit_classifier, []

    def fit_while_the_page_teaches(**options):
        fitted = fit_classifier(**options)  # it has read the file, and not yet written it
        lesson.append(pool.submit(send, client, make_photos(Path(), "scab.jpg"), "scab"))
        threading.Event().wait(0.5)
        return fitted

    monkeypatch.setattr(classifiers, "fit_classifier", fit_while_the_page_teaches)
    with ThreadPoolExecutor() as pool:
        cli("fit", "--data", "more", "--add", PATH)
    assert shown_counts(client) == saved_counts() == {"healthy": 2, "rust": 2, "mildew": 2, "scab": 1}
    client.post("/undo", data={"change": lesson[0].result().json["change"]})
    assert shown_counts(client) == saved_counts() == {"healthy": 2, "rust": 2, "mildew": 2}


def test_an_undo_leaves_later_lessons_alone_and_can_be_redone(client):
    first, second = make_photos(Path(), "a.jpg", "b.jpg")
    for photo in (first, second):
        batch = send(client, [photo], "rust", batch="one drop").json["change"]
    client.post("/lessons", data={"digest": digest_of(second), "label": "scab"})
    undone = client.post("/undo", data={"change": batch}).json["change"]
    assert saved_counts() == {"scab": 1}
    client.post("/undo", data={"change": undone})
    assert shown_counts(client) == saved_counts() == {"rust": 1, "scab": 1}


def test_a_photo_under_two_labels_is_never_settled_in_silence(client, target):
    photo = target / "rust/000.jpg"
    send(client, [photo], "rust", batch="one drop")
    assert "came as rust" in send(client, [photo], "scab", batch="one drop").json["problems"][0]
    Image.open(photo).resize((200, 200)).save("copy.jpg")
    assert "no longer taught as rust" in send(client, ["copy.jpg"], "scab", batch="one drop").json["problems"][0]
    assert saved_counts() == {"scab": 1}


def test_a_photo_that_is_sent_again_is_listed_once(client):
    card = make_photos(Path(), "a.jpg", "b.jpg")
    assert [send(client, card).json["repeated"] for _ in range(2)] == [0, 2]
    removal = client.delete("/results", data={"number": 1}).json["change"]
    send(client, card)
    client.post("/undo", data={"change": removal})
    assert sorted(row["path"] for row in rows(client)) == ["a.jpg", "b.jpg"]


def test_classes_that_are_numbers_stay_numbers():
    FewShotClassifier(TINY_VIT).fit(make_photos(Path(), *(f"{n}.jpg" for n in range(4))), [0, 0, 1, 1]).save(PATH)
    with opened() as client:
        assert "numbers" in client.post("/classes", data={"name": "rust"}).json["error"]
        client.post("/classes", data={"name": "7"})
        client.patch("/classes", data={"name": "0", "to": "7"})
        assert saved_counts() == {1: 2, 7: 2}


def test_a_class_whose_name_is_not_utf8_stays_one_class():
    FewShotClassifier(TINY_VIT).fit(make_photos(Path(), "1.jpg", "2.jpg"), ["sain", "br\udcfblure"]).save(PATH)
    with opened() as client:
        send(client, make_photos(Path(), "3.jpg"), next(iter(shown_counts(client).keys() - {"sain"})))
    assert saved_counts() == {"sain": 1, "br\udcfblure": 2}


def test_a_lesson_keeps_what_else_the_classifier_holds(client, cli):
    teach_two(client)
    make_photos(Path("card"), *(f"{n}.jpg" for n in range(6)))
    cli("fit", "--add", PATH, "--unlabelled", "card", "--unknown", "off")
    before = PATH.read_bytes()
    deletion = client.delete("/classes", data={"name": "rust"}).json["change"]
    stored = TaughtClassifier.load(PATH)
    assert (stored.classes, len(stored.unlabelled.digests), stored.unknown) == (["healthy"], 6, "off")
    client.post("/undo", data={"change": deletion})
    assert PATH.read_bytes() == before


def test_a_classifier_with_several_labels_a_photo_is_refused_and_left(cli):
    with opened() as client:
        teach_two(client)
        several = TaughtClassifier.load(PATH)
        several.allow_several_labels()
        several.save(PATH)
        before = PATH.read_bytes()
        for reply in (client.get("/state"), client.delete("/classes", data={"name": "rust"})):
            assert "several labels" in reply.json["error"]
    assert "several labels" in cli("serve", "--no-browser", status=1).err
    assert PATH.read_bytes() == before


def test_a_photo_labelled_after_a_restart_is_the_example_that_fit_would_make(target):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x9003] = "2026:06:01 09:30:00"
    Image.open(target / "rust/000.jpg").save("a.jpg", exif=exif)
    with opened() as client:
        send(client, ["a.jpg"])
    with opened() as client:
        client.post("/lessons", data={"digest": digest_of("a.jpg"), "label": "rust"})
    (example,) = TaughtClassifier.load(PATH).examples
    assert example.taken and [example] == make_examples(["a.jpg"], ["rust"], [""]).examples


def test_the_store_is_private_holds_no_position_or_camera_and_is_no_photo(target):
    exif = Image.Exif()
    exif[0x010F], exif[0x0112], exif.get_ifd(0x8825)[18] = "a camera's maker", 6, "a secret datum"
    Image.open(target / "rust/000.jpg").resize((300, 200)).save("a.jpg", exif=exif, comment="a remark")
    assert b"a secret datum" in Path("a.jpg").read_bytes()
    with opened() as client:
        send(client, ["a.jpg"])
        picture = client.get(f"/photos/{digest_of('a.jpg')}/picture").data
        assert Image.open(io.BytesIO(picture)).size == (200, 300)
        assert {path.stat().st_mode & 0o077 for path in Path().glob(f"{STORE}*")} == {0}
        assert photos_under(Path()) == [Path("a.jpg")]
    assert not any(text in STORE.read_bytes() for text in (b"Exif\0", b"eXIf", b"maker", b"secret", b"remark"))
    STORE.chmod(0o644)
    PATH.chmod(0o600)
    with opened():
        assert STORE.stat().st_mode & 0o077 == 0


def test_a_removed_photo_is_erased_when_the_server_stops():
    with opened() as client:
        send(client, make_photos(Path(), "gone.jpg", "kept.jpg"))
        gone, kept = (client.get(f"/photos/{digest_of(name)}/picture").data for name in ("gone.jpg", "kept.jpg"))
        client.delete("/results", data={"number": 1})
    stored = b"".join(path.read_bytes() for path in Path().glob(f"{STORE}*"))
    found = [any(picture[at : at + 50] in stored for at in (-100, -200)) for picture in (gone, kept)]
    assert (found, b"gone.jpg" in stored) == ([False, True], False)


@pytest.mark.parametrize(
    ("statement", "message"),
    [("PRAGMA user_version = 2", "Upgrade fewleaf"), ("PRAGMA application_id = 0", "not fewleaf's"), ("", "move it")],
)
def test_a_newer_foreign_or_damaged_store_is_refused_and_left(statement, message):
    with opened() as client:
        teach_two(client)
    with closing(sqlite3.connect(STORE)) as database:
        database.execute(statement) if statement else STORE.write_text("not a database, but long enough")
    before = STORE.read_bytes()
    with pytest.raises(FewleafError, match=message):
        Workspace(PATH)
    assert STORE.read_bytes() == before


def test_a_second_server_or_another_model_is_refused(client, cli):
    teach_two(client)
    assert "Another `fewleaf serve`" in cli("serve", "--no-browser", "--port", 0, status=1).err
    assert "another model" in cli("serve", "--no-browser", "--port", 0, "--model", TINY_CNN, status=1).err


def test_the_list_outlives_a_change_of_model(cli):
    with opened() as client:
        teach_two(client)
        send(client, make_photos(Path(), "a.jpg"))
        cli("fit", "--data", "support", "--model", TINY_CNN, "--out", PATH, "--overwrite")
        assert "another model" in client.post("/classes", data={"name": "scab"}).json["error"]
    with Workspace(PATH) as workspace:
        (result,), (expected,) = workspace.store.results(), workspace.classifier.encoder.embed(["a.jpg"])
        assert torch.cosine_similarity(workspace.store.embeddings[result.digest], expected, 0) > 0.99


def test_a_photo_taught_by_fit_can_be_seen_and_moved(target, cli):
    shutil.copytree(target, "support", ignore=shutil.ignore_patterns("00[2-9].jpg"))
    cli("fit", "--data", "support", "--model", TINY_VIT, "--out", PATH)
    digest = digest_of(target / "rust/000.jpg")
    with opened() as client:
        assert client.get(f"/photos/{digest}").json["whole"] is False
        assert client.get(f"/photos/{digest}/picture").data.startswith(b"\xff\xd8")
        client.post("/lessons", data={"digest": digest, "label": "Blight"})
    assert saved_counts() == {"blight": 3, "healthy": 2, "rust": 1}


@pytest.mark.parametrize(
    ("names", "readings"),
    [
        ("a.jpg b.jpg", []),
        ("d/rust/1.jpg d/scab/day1/1.jpg d/loose.jpg", [["rust", "scab", ""]]),
        ("d/train/rust/1.jpg d/train/scab/1.jpg d/test/rust/2.jpg", [["rust", "scab", ""]]),
        ("d/bean/rust/1.jpg d/pea/scab/1.jpg", [["bean", "pea"], ["rust", "scab"], ["bean/rust", "pea/scab"]]),
    ],
)
def test_subfolders_are_read_as_fit_reads_them(names, readings):
    assert read_names(names.split())["readings"] == readings


def test_clutter_and_our_own_outputs_are_not_photos_and_copies_share_a_group():
    left_out = ["._1.jpg", "notes.txt", "1.overlay.jpg", "report/index.html", "report/confusion.png"]
    found = read_names([f"d/{name}" for name in ["IMG_1.JPG", "IMG_1_flip.jpg", "IMG_2.jpg", *left_out]])
    assert (found["photos"], found["groups"]) == ([0, 1, 2], ["d/IMG_1.JPG", "d/IMG_1.JPG", ""])
    assert found["ignored"] == ["1 .txt", "2 made by fewleaf", "1 .html"]
