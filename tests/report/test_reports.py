import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fewleaf import train
from fewleaf.report.figures import accuracy_by_shots, confusion
from fewleaf.report.lettering import lettering
from tests.support import TINY_VIT


def figures(folder):
    page = Path(folder, "index.html").read_text()
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))
    names = {path.stem for path in Path(folder).glob("*.pdf")}
    assert names == {path.stem for path in Path(folder).glob("*.png")}
    return page, names


def test_the_eval_report(meta_run, target, cli):
    data = shutil.copytree(target, Path("set"))
    (data / "rust").rename(data / "$\\bad{$ <i>叶")
    cli("eval", "--model", meta_run.folder, "--data", data, "--shots", 2, "--queries", 3, "--report", "report")
    page, names = figures("report")
    assert names == {
        "accuracy-by-shots",
        "loss",
        "1-set-episodes",
        "1-set-tsne",
        "1-set-2shot-confusion",
        "1-set-2shot-classes",
    }
    assert "&lt;i&gt;叶" in page
    assert "These leaves are drawn" in page


def test_the_test_report(source, cli):
    run = train(source, "qpst", backbone="lenet", size=48, epochs=2)
    cli("test", run.folder, "--data", source, "--report", "report")
    assert figures("report")[1] >= {
        "confusion",
        "precision-recall",
        "f1-threshold",
        "tsne",
        "pca",
        "feature-maps",
        "loss",
    }


def test_the_audit(source, cli):
    data = shutil.copytree(source, Path("set/train"))
    (data / "blight/000.jpg").rename(data / "healthy/wrong.jpg")
    Path("set/test/rust").mkdir(parents=True)
    shutil.copy(data / "rust/001.jpg", "set/test/rust/same.jpg")
    Image.open(data / "rust/002.jpg").rotate(90).resize((150, 150)).save("set/test/rust/turned.jpg")
    (data / "rust/empty.jpg").touch()
    printed = cli("data", "audit", "set", "--report", "report").out
    for line in (
        "train/rust/empty.jpg: the file is empty",
        "Groups of identical files: 1",
        "test/rust/turned.jpg = train/rust/002.jpg",
        "Leaks between splits: 2",
        "wrong.jpg: labelled healthy, looks like blight",
        "The background says little",
    ):
        assert line in printed
    assert figures("report")[0].count("<img") >= 9


def test_a_name_that_is_not_utf8_does_not_stop_a_report(target, cli):
    data = shutil.copytree(target, Path(os.fsdecode(b"caf\xe9")))
    (data / "rust").rename(data / os.fsdecode(b"rouille \xe9"))
    scoring = ("--model", TINY_VIT, "--data", data, "--shots", 1, "--queries", 2, "--episodes", 3)
    cli("eval", *scoring, "--report", "report", "--json", "e.json", "--csv", "e.csv", "--latex", "e.tex")
    assert "rouille" in figures("report")[0]


def test_names_with_no_font_become_numbers_with_a_key():
    assert lettering(["rust", "mildiú"]).labels == ["rust", "mildiú"]
    numbered = lettering(["rust", "\U00016ad0"])  # Bassa Vah
    assert (numbered.labels, numbered.key) == (["1", "2"], "Key: 1 = rust; 2 = \U00016ad0.")


@pytest.mark.parametrize("count", [3, 40])
def test_legends_stay_inside_the_figure(count):
    drawing = accuracy_by_shots({f"drawn-target {n}, relation (untrained)": [(1, 0.5, 0.1)] for n in range(count)})
    drawing.draw_without_rendering()
    inside, whole = drawing.get_tightbbox(), drawing.bbox_inches.padded(0.01)
    assert all(whole.contains(*corner) for corner in inside.corners())


def test_the_confusion_figure_stops_growing():
    sizes = [confusion(np.eye(n, dtype=int), list(map(str, range(n)))).get_size_inches().prod() for n in (100, 400)]
    assert sizes[0] == sizes[1]
