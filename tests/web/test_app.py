import io
from pathlib import Path

import pytest

from fewleaf.diagnosis.classifier import Classifier
from fewleaf.model.choice import choose_model
from fewleaf.web.app import MAX_UPLOAD, create_app
from fewleaf.web.notebook import Notebook
from tests.support import TINY_VIT


@pytest.fixture
def notebook():
    return Notebook(Classifier(choose_model(TINY_VIT).model), Path("page.fewleaf"))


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
def test_other_sites_are_refused(notebook, target, headers):
    client = create_app(notebook).test_client()
    assert teach(client, (target / "rust/000.jpg").read_bytes(), headers=headers).status_code == 403
    assert client.get("/state", headers=headers).status_code == 403
    assert client.get("/state").json["classes"] == []


def test_the_local_network_needs_the_token(notebook):
    client = create_app(notebook, "sesame").test_client()
    assert [client.get(address).status_code for address in ("/", "/state", "/?token=wrong")] == [403] * 3
    assert [client.get(address).status_code for address in ("/?token=sesame", "/state")] == [302, 200]


def test_an_upload_over_the_limit_is_refused(notebook):
    reply = teach(create_app(notebook).test_client(), bytes(MAX_UPLOAD + 20_000))
    assert (reply.status_code, reply.json["error"]) == (413, "over the limit of 50 MB")


def test_a_lesson_that_cannot_be_saved_is_not_shown(notebook, target, monkeypatch):
    def full_disk(path):
        raise OSError("No space left on device")

    client = create_app(notebook).test_client()
    teach(client, (target / "rust/000.jpg").read_bytes())
    monkeypatch.setattr(notebook.classifier, "save", full_disk)
    assert "No space" in teach(client, (target / "rust/001.jpg").read_bytes()).json["error"]
    assert len(notebook.classifier.examples) == len(Classifier.load("page.fewleaf").examples) == 1
