"""Folders, tables and file names together."""

from collections import Counter
from itertools import product
from pathlib import Path

import pytest

from fewleaf import FewleafError, load_collection
from fewleaf.cache import key_of
from fewleaf.data.walk import find_photos
from fewleaf.report.page import write_page
from tests.support import labelled, make_photos

ROOT = Path("data")
FILED = ("healthy/a.jpg", "healthy/b.jpg", "rust/c.jpg", "rust/d.jpg")
BY_FOLDER = {name: (name.split("/")[0],) for name in FILED}


def table(name, *rows):
    (ROOT / name).write_text("\n".join(rows))


def grid(*levels):
    make_photos(ROOT, *("/".join([*folders, f"{at}.jpg"]) for at, folders in enumerate(product(*levels))))


def splits(data=ROOT, **options):
    return Counter(photo.split for photo in load_collection(data, **options).photos)


@pytest.mark.parametrize(
    "names",
    [
        ("training_set", "test_set"),
        ("Train Images", "TestImages"),
        ("train2024", "holdout"),
        ("1-train", "2-eval"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("training data/train", "training data/test"),
    ],
)
def test_other_names_for_splits(names):
    grid(names, ["blight", "rust"])
    assert (load_collection(ROOT).classes, splits()) == (("blight", "rust"), {"train": 2, "test": 2})


def test_a_class_named_like_a_split_is_a_class():
    grid(["field_test", "test1", "rust"])
    assert (load_collection(ROOT).classes, splits()) == (("field_test", "rust", "test1"), {None: 3})


@pytest.mark.parametrize(
    "inner", [("mon", "tue"), ("2026-06-01", "2 June"), ("plant 1", "plant 2"), ("100CANON", "101CANON"), ("leaves",)]
)
def test_occasions_inside_a_class_belong_to_it(inner):
    grid(["healthy", "rust"], inner)
    assert load_collection(ROOT).classes == ("healthy", "rust")
    assert load_collection(ROOT / "rust", min_classes=1, class_level="last").classes == tuple(sorted(inner))


def test_one_class_with_days_inside_is_no_wrapper():
    grid(["mildew"], ["monday", "tuesday"])
    assert load_collection(ROOT, min_classes=1).classes == ("mildew",)


@pytest.mark.parametrize(
    ("outer", "inner"), [(("plot1", "plot2"), ("healthy", "rust")), (("potato", "tomato"), ("early", "late"))]
)
def test_two_levels_that_could_be_the_class_ask(outer, inner):
    grid(["train", "test"], outer, inner)
    with pytest.raises(FewleafError, match=f"class_level=1 for {outer[0]}.*class_level=2 for {inner[0]}.*'1,2'"):
        load_collection(ROOT)
    assert load_collection(ROOT, class_level=1).classes == outer
    assert load_collection(ROOT, class_level="2").classes == inner
    assert load_collection(ROOT, class_level="1,2").classes == tuple(map("/".join, product(outer, inner)))
    for level, message in ((3, "no folders at class_level=3"), (0, "takes a level"), ("x", "takes a level")):
        with pytest.raises(FewleafError, match=message):
            load_collection(ROOT, class_level=level)


def test_the_mendeley_leaf_database_needs_no_option():
    make_photos(ROOT / "set", "Bael (P4)/diseased/a.jpg", "Mango (P0)/diseased/b.jpg", "Mango (P0)/healthy/c.jpg")
    assert load_collection(ROOT).classes == ("Bael (P4)/diseased", "Mango (P0)/diseased", "Mango (P0)/healthy")
    assert load_collection(ROOT / "set/Mango (P0)").classes == ("diseased", "healthy")


@pytest.mark.parametrize("above", ["", "raw/color/"])
def test_a_table_of_some_groups_leaves_labels_and_splits_to_the_folders(above):
    make_photos(ROOT / above, *(f"train/{name}" for name in FILED), "test/rust/monday/e.jpg")
    table("groups.csv", "image,group", f"{above}train/healthy/a.jpg,Leaf 1", f"{above}train/healthy/b.jpg,leaf 1")
    collection = load_collection(ROOT)
    assert (collection.counts, splits()) == ({"healthy": 2, "rust": 3}, {"train": 4, "test": 1})
    assert Counter(photo.group_name for photo in collection.photos) == {"leaf 1": 2, "": 3}
    assert (len(set(collection.groups)), collection.left_out) == (4, [])


@pytest.mark.parametrize("folder", ["test", "test/images", "test/rust"])
def test_a_table_for_the_test_photos_alone(folder):
    make_photos(ROOT, *(f"train/{name}" for name in FILED), f"{folder}/e.jpg")
    table("test.csv", "image,label", "e.jpg,rust")
    assert (load_collection(ROOT).counts, splits()) == ({"healthy": 2, "rust": 3}, {"train": 4, "test": 1})


def test_a_test_table_with_other_names_than_the_training_folders_asks():
    make_photos(ROOT, *(f"train/{name}" for name in FILED), "test/e.jpg")
    table("test.csv", "image,label", "e.jpg,1")
    with pytest.raises(FewleafError, match="no rows for healthy/, rust/"):
        load_collection(ROOT)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["file,label", "a.jpg,rust", "b.jpg,healthy", "c.jpg,rust"], "healthy/a.jpg is listed as rust"),
        (["file,state,date", "a.jpg,rust,1", "b.jpg,healthy,2", "c.jpg,rust,3"], "healthy/a.jpg is listed as rust"),
        (["file,label", "c.jpg,rust", "d.jpg,rust"], "no rows for healthy/"),
        (["file,category,date", "a.jpg,field,1", "c.jpg,lab,2"], "label_column='category' for field, lab"),
        (["file,day", "a.jpg,0", "c.jpg,1"], "label_column='day' for 0, 1"),
    ],
)
def test_a_table_that_disagrees_with_the_folders_asks(rows, message):
    make_photos(ROOT, *FILED)
    table("photos.csv", *rows)
    with pytest.raises(FewleafError, match=message) as refusal:
        load_collection(ROOT)
    assert "class_level=1 for healthy, rust" in str(refusal.value)
    assert labelled(load_collection(ROOT, class_level=1)) == BY_FOLDER
    cells = [row.split(",") for row in rows]
    for data in (ROOT, ROOT / "photos.csv"):
        chosen = load_collection(data, min_classes=1, label_column=cells[0][1])
        assert [[photo.path.name, *photo.labels] for photo in chosen.photos] == [row[:2] for row in cells[1:]]


def test_a_table_that_agrees_may_leave_photos_out():
    make_photos(ROOT, *FILED)
    table("labels.csv", "file,label", "a.jpg,Healthy", "b.jpg,Healthy", "c.jpg,rust")
    collection = load_collection(ROOT)
    assert collection.counts == {"Healthy": 2, "rust": 1}
    assert collection.left_out_records() == [{"path": "rust/d.jpg", "kind": "unlabelled", "cause": "not in the table"}]


def test_folders_of_places_are_no_rival_to_a_label_column():
    make_photos(ROOT, "north/a.jpg", "south/b.jpg")
    table("north/labels.csv", "file,label", "a.jpg,rust")
    table("south/labels.csv", "file,label", "b.jpg,scab")
    assert labelled(load_collection(ROOT)) == {"north/a.jpg": ("rust",), "south/b.jpg": ("scab",)}


def test_tables_that_contradict_a_split_or_a_group():
    make_photos(ROOT, *(f"train/{name}" for name in FILED), "test/rust/e.jpg")
    table("parts.csv", "file,subset", "a.jpg,val")
    assert splits() == {"train": 3, "val": 1, "test": 1}
    for row, message in (
        ("a.jpg,test", "a.jpg lies in a train folder"),
        ("e.jpg,train", "e.jpg lies in a test folder"),
    ):
        table("parts.csv", "file,subset", row)
        with pytest.raises(FewleafError, match=f"{message}, but row 2 of parts.csv"):
            load_collection(ROOT)
    table("parts.csv", "file,group", "a.jpg,1", "a.jpg,2")
    with pytest.raises(FewleafError, match=r"'1' in row 2 of parts\.csv and '2' in row 3"):
        load_collection(ROOT)


def test_a_lone_train_table_makes_no_split():
    make_photos(ROOT, "train_images/a.jpg", "train_images/b.jpg", "test_images/c.jpg")
    table("train.csv", "image,label", "a.jpg,x", "b.jpg,y")
    assert (splits(), load_collection(ROOT).left_out) == ({None: 2}, [])


@pytest.mark.parametrize(
    "names",
    [
        ["leaf_jpg.rf.3402e4d1", "leaf_jpg.rf.898111ff"],
        ["IMG_1", "rust_original_IMG_1.jpg_0c6f0b6e-6d4e-4c59-9d0b-1f0a1b2c3d4e"],
        ["RS_HL 57", "RS_HL 57_flipLR", "RS_HL 57_new30degFlipTB", "RS_HL 57_newPixel25"],
        ["IMG_1_aug0", "IMG_1_aug_1", "IMG_1-rot-30", "aug_IMG_1"],
        ["leaf", "leaf - Copy (2)", "Copy of leaf", "leaf_rotated"],
        ["IMG_1", "IMG_1_sepia", "IMG_1_sepia_flip"],
    ],
)
def test_copies_are_grouped_by_name_within_a_class(names):
    make_photos(ROOT, *(f"{label}/{name}.jpg" for label in ("rust", "scab") for name in names))
    groups = Counter((photo.labels, photo.group) for photo in load_collection(ROOT).photos)
    assert (list(groups.values()), len({group for _, group in groups})) == ([len(names)] * 2, 2)


def test_other_photos_with_like_names_are_no_copies():
    names = ["rust", "rust (2)", "rust_3", "leaf_crop1", "leaf_crop2", "IMG_1", "IMG_1_2", "IMG_12", "monday/IMG_1"]
    make_photos(ROOT, *(f"rust/{name}.jpg" for name in names), "scab/a.jpg")
    collection = load_collection(ROOT)
    assert len(set(collection.groups)) == len(collection) == 10


def test_the_fingerprint_is_what_stored_runs_hold():
    make_photos(ROOT, *FILED)
    collection = load_collection(ROOT)
    digests = {collection.relative(photo.path): photo.digest for photo in collection.photos}
    stored = key_of([(BY_FOLDER[name], None, digests[name], digests[name]) for name in FILED]).hex()
    assert collection.fingerprint == stored


def test_our_own_outputs_and_unread_files_are_passed_over_and_counted(caplog):
    caplog.set_level("INFO", "fewleaf")
    ours = ("report/loss.png", "runs/one/curve.png", "rust/c.jpg.overlay.jpg", "overlays/a.jpg.overlay.jpg")
    make_photos(ROOT, *FILED, *ours, "rust/e.gif", "rust/f.CR2")
    write_page(ROOT / "report", "Test on leaves", [])
    (ROOT / "runs/one/run.json").write_text('{"format": "fewleaf-run"}')
    (ROOT / "rust/run.json").write_text('{"camera": 1}')
    table("out.csv", "path,severity", "rust/c.jpg,0.1")
    table("gps.csv", "file,lat,lon", "a.jpg,1.5,2.5")
    table("plants.csv", "file,plant", "a.jpg,1", "b.jpg,1")
    assert labelled(load_collection(ROOT)) == BY_FOLDER
    assert caplog.messages == [
        "data: 4 photos; 2 classes (healthy, rust) from folder level 1; no splits; 3 groups from plants.csv (plant); "
        "ignored 2 overlays, 2 report files, 1 run, 1 GIF file, 1 RAW file, out.csv (predictions), "
        "gps.csv (lat, lon)."
    ]
    assert find_photos([ROOT, ROOT / ours[2]]) == [ROOT / name for name in FILED]
    with pytest.raises(FewleafError, match="only 2 report files"):
        find_photos([ROOT / "report"])


def test_links_that_loop_are_passed_over():
    make_photos(ROOT, *FILED)
    for name, target in {"rust/up": "..", "rust/far": "../..", "rust/self": "self", "again": "."}.items():
        (ROOT / name).symlink_to(target)
    assert labelled(load_collection(ROOT)) == BY_FOLDER


def test_the_flags_and_the_audits_first_line(cli):
    grid(["plot1", "plot2"], ["healthy", "rust"])
    assert "--class-level 2 for healthy, rust" in cli("data", "audit", ROOT, "--model", "none", status=1).err
    printed = cli("data", "audit", ROOT, "--model", "none", "--class-level", 2)
    assert printed.err.startswith("data: 4 photos; 2 classes (healthy, rust) from folder level 2;")


def test_a_misspelt_option_is_not_ignored():
    with pytest.raises(TypeError, match="class_levels"):
        load_collection(".", class_levels=2)
