import csv
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from fewleaf import Diagnosis, FewleafError, FewShotClassifier, load_collection, open_predictor
from fewleaf.model.classifier import Classifier
from fewleaf.trial.trial import Trial

PLOTS = {"007": ["rust"] * 3 + ["healthy"], "1.10": ["healthy"] * 2}


def rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


@pytest.fixture
def card(target):
    """Each photo's true class."""
    exif, truths = Image.Exif(), {}
    exif[IFD.Exif] = {Base.DateTimeOriginal: "2026:06:03 09:15:30"}
    exif[IFD.GPSInfo] = {GPS.GPSLatitudeRef: "S", GPS.GPSLatitude: (20, 45, 1), GPS.GPSLongitudeRef: "E", 4: (1, 0, 0)}
    for plot, labels in PLOTS.items():
        Path("card", plot).mkdir(parents=True)
        for at, label in enumerate(labels):
            truths[path := Path("card", plot, f"{at}.jpg")] = label
            Image.open(target / label / f"00{at + 4}.jpg").save(path, quality=95, exif=exif)
    Path("plots.csv").write_text("plot,treatment,slope,label\n007,=none,-1.5,x\n1.10,cúprico,2,y\n", "utf-8")
    return truths


def test_rows_and_summary(card, classifier, cli):
    Path("card/007/broken.jpg").write_text("text")
    Image.new("RGB", (64, 64), "blue").save("card/007/sky.jpg")
    command = "predict", classifier, "card", "--plots", "plots.csv", "--csv", "o.csv", "--summary", "s.csv"
    cli(*command, "--json", "o.json", "--explain", "why", status=1)
    assert list(rows("o.csv")[0].items())[5:] == list({
        "plot": "007", "treatment": "'=none", "slope": "-1.5", "sheet_label": "x", "date": "2026-06-03",
        "capture_time": "2026-06-03 09:15:30", "latitude": "-20.750278", "longitude": "1.000000",
    }.items())  # fmt: skip
    assert json.loads(Path("o.json").read_text())["photos"][0]["treatment"] == "=none"
    table = pd.read_csv("s.csv", dtype={"plot": str}).set_index(["plot", "date", "class"])
    assert (len(table), set(table.basis)) == (6, {"classifier answers"})
    rust = table.loc["007", "2026-06-03", "rust"]
    assert rust["photos":"checked"].tolist() == [4, 3, 0.75, 0.3006, 0.9544, 1, 1, 0]
    assert table.loc["1.10", "2026-06-03", "rust"]["treatment":"count"].tolist() == ["cúprico", 2, "y", 2, 0]
    assert "20.750" not in Path("s.csv").read_text("utf-8") + Path("why/index.html").read_text("utf-8")


def test_without_a_sheet_the_columns_stay(card, classifier, cli):
    cli("predict", classifier, "card", "--csv", "o.csv", "--summary", "s.csv")
    assert list(rows("o.csv")[0]) == ["path", "label", "confidence", "runner_up", "error"]
    assert [(row["folder"], row["count"]) for row in rows("s.csv") if row["class"] == "healthy"] == [
        (str(Path("card/007")), "1"),
        (str(Path("card/1.10")), "2"),
    ]


def test_our_tables_are_known_on_a_rerun_and_are_no_truth(card, classifier, cli):
    command = "predict", classifier, "card", "--csv", "card/o.csv", "--summary", "card/s.csv", "--sample", "c.csv"
    for more in ([], ["--plots", "plots.csv"], ["--plots", "plots.csv"]):
        cli(*command, *more)
    assert "would be lost" in cli(*command, status=1).err
    assert load_collection("card").classes == ("007", "1.10")
    for ours in ("card/o.csv", "card/s.csv"):
        assert "fewleaf's own" in cli("predict", classifier, "card", "--checked", ours, status=1).err
        assert "fewleaf's own" in cli("test", classifier, "--data", ours, status=1).err
    assert "also an input" in cli(*command[:3], "--plots", "plots.csv", "--summary", "plots.csv", status=1).err
    Path("c.csv").write_text(Path("c.csv").read_text().replace(",\n", ",rust\n", 1))
    assert "c.csv exists" in cli(*command, status=1).err


@pytest.mark.parametrize("table", ["csv", "summary"])
def test_a_column_that_the_user_added_among_the_sheets_is_not_lost(card, classifier, cli, table):
    Path("sheet.csv").write_text(f"photo,plot\n{next(Path('card').rglob('*.jpg')).as_posix()},1\n")
    command = ("predict", classifier, "card", "--plots", "sheet.csv", f"--{table}", "out.csv")
    cli(*command)
    edited = pd.read_csv("out.csv")
    edited.insert(list(edited).index("date"), "my notes", "hail")
    edited.to_csv("out.csv", index=False)
    assert "has been edited" in cli(*command, status=1).err
    edited.to_csv("copy.csv", index=False)  # of which fewleaf has no record
    assert "would be lost: my notes" in cli(*command[:-1], "copy.csv", status=1).err
    cli(*command, "--overwrite")


def test_a_checked_sample_corrects_the_incidence(card, classifier, cli):
    command = "predict", classifier, "card", "--plots", "plots.csv"
    cli(*command, "--sample", "out/check.csv")
    order = [Path(row["path"]).relative_to("..") for row in rows("out/check.csv")]
    assert sorted(order) == sorted(card) != order
    truths = card | {Path("card/007/0.jpg"): "Blight", Path("card/007/1.jpg"): "other", Path("card/1.10/1.jpg"): ""}
    Path("out/check.csv").write_text("path,label\n" + "".join(f"../{path},{truths[path]}\n" for path in order))
    cli(*command, "--checked", "out/check.csv", "--summary", "s.csv")
    found = [(row["count"], row["incidence"], row["checked"]) for row in rows("s.csv")]
    assert found[:3] == [("0", "0.2500", "4"), ("1", "0.2500", "4"), ("3", "0.2500", "4")]
    assert {row["basis"] for row in rows("s.csv")} == {"corrected by checked sample"}

    labelled = {path: label for path, label in truths.items() if label}
    for path, label in labelled.items():
        Path("copies", label).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, Path("copies", label, "-".join(path.parts)))
    trial = Trial("card", "plots.csv")
    for model, checked in ((FewShotClassifier.load(classifier), labelled), (classifier, "copies")):
        assert [f"{row['ci_high']:.4f}" for row in trial.incidence(model, checked)] == [
            row["ci_high"] for row in rows("s.csv")
        ]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("path,label\n007/0.jpg,rsut", "label 'rsut', and the classes are blight, healthy, rust"),
        ("path,label\n007/0.jpg,", "labels none"),
        ("path,label\n007/0.jpg,rust\n007/0.jpg,healthy", "twice"),
        ("path,label\ntaught.jpg,rust", "besides those that were taught"),
        ("path,label,reason\n007/0.jpg,rust,unsure", "no random sample"),
    ],
)
def test_a_sample_that_checks_nothing_is_refused_first(card, classifier, target, cli, table, message):
    shutil.copy(target / "rust/000.jpg", "card/taught.jpg")
    Path("c.csv").write_text(table)
    assert message in cli("predict", classifier, "card", "--checked", "c.csv", "--csv", "o.csv", status=1).err
    assert not list(Path().glob("o.*"))


def test_several_labels_count_for_each_class_and_none_is_an_answer(card, classifier):
    model, trial = open_predictor(classifier), Trial("card/007")
    model.multi_label = True
    diagnoses = [Diagnosis(label) for label in ("blight;rust", "rust", "unknown", "unknown")]
    found = trial.incidence(model, diagnoses=diagnoses)
    assert [(row["photos"], row["incidence"]) for row in found] == [(4, 0.25), (4, 0), (4, 0.5)]
    Path("c.csv").write_text("image,label\n0.jpg,blight;rust\n1.jpg,blight\n2.jpg,blight\n3.jpg,other\n")
    assert [row["incidence"] for row in trial.incidence(model, "c.csv", diagnoses)] == [0.75, 0, 0.25]
    with pytest.raises(FewleafError, match="order of `photos`"):
        trial.incidence(model, diagnoses=[Diagnosis("rust", path=photo) for photo in trial.photos[::-1]])


def test_ctrl_c_keeps_the_finished_rows_and_the_earlier_tables(card, classifier, cli, monkeypatch):
    command = "predict", classifier, "card", "--csv", "o.csv", "--json", "o.json", "--summary", "s.csv"
    cli(*command)
    before, diagnose = [Path(name).read_bytes() for name in ("o.csv", "s.csv")], Classifier.diagnose

    def interrupted(self, photos, **options):
        yield from diagnose(self, photos[:2], **options)
        raise KeyboardInterrupt

    monkeypatch.setattr(Classifier, "diagnose", interrupted)
    assert "o.partial.csv" in cli(*command, status=130).err
    assert rows("o.partial.csv") == rows("o.csv")[:2]
    assert len(json.loads(Path("o.partial.json").read_text())["photos"]) == 2
    assert [Path(name).read_bytes() for name in ("o.csv", "s.csv")] == before
