import re
import shutil
from pathlib import Path

from PIL import Image

from fewleaf import train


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
