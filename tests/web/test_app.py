import io
from pathlib import Path

import pytest

from fewleaf.data.photos import digest_of
from fewleaf.diagnosis.taught import TaughtClassifier
from fewleaf.model.opening import open_model
from fewleaf.web.app import MAX_UPLOAD, create_app
from fewleaf.web.workspace import Workspace
from tests.support import TINY_VIT


@pytest.fixture
def workspace():
    return Workspace(TaughtClassifier(open_model(TINY_VIT)), Path("page.fewleaf"))


def teach(client, content, label="rust", **options):
    return client.post("/examples", data={"label": label, "name": "a", "photo": (io.BytesIO(content), "a")}, **options)


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "other.example"},
    ],
)
def test_other_sites_are_refused(workspace, target, headers):
    client = create_app(workspace).test_client()
    assert teach(client, (target / "rust/000.jpg").read_bytes(), headers=headers).status_code == 403
    assert client.get("/state", headers=headers).status_code == 403
    assert client.get("/state").json["classes"] == []


def test_the_local_network_needs_the_token(workspace):
    client = create_app(workspace, "sesame").test_client()
    assert [client.get(address).status_code for address in ("/", "/state", "/?token=wrong")] == [403] * 3
    assert [client.get(address).status_code for address in ("/?token=sesame", "/state")] == [302, 200]


def test_an_upload_over_the_limit_is_refused(workspace):
    reply = teach(create_app(workspace).test_client(), bytes(MAX_UPLOAD + 20_000))
    assert (reply.status_code, reply.json["error"]) == (413, "over the limit of 50 MB")


def test_a_lesson_that_cannot_be_saved_is_not_shown(workspace, target, monkeypatch):
    def full_disk(path):
        raise OSError("No space left on device")

    client = create_app(workspace).test_client()
    teach(client, (target / "rust/000.jpg").read_bytes())
    monkeypatch.setattr(workspace.classifier, "save", full_disk)
    assert "No space" in teach(client, (target / "rust/001.jpg").read_bytes()).json["error"]
    assert len(workspace.classifier.examples) == len(TaughtClassifier.load("page.fewleaf").examples) == 1


def test_the_page_and_fit_know_a_photo_by_the_same_digest(workspace, target):
    photo = target / "rust/000.jpg"
    teach(create_app(workspace).test_client(), photo.read_bytes(), "healthy")
    assert [example.digest for example in workspace.classifier.examples] == [digest_of(photo)]
