import json
import shutil
import zipfile
from pathlib import Path

import pytest
from PIL import Image

from fewleaf import FewleafError, load_collection
from fewleaf.data.archives import safe_name, unpack
from tests.support import labelled, make_photos, noise_photo

PLAIN = ("early/a.jpg", "early/b.JPG", "late/c.jpeg", "late/d")
ROOT = Path("data")


def names(data=ROOT, **options):
    return {photo.path.name: photo.labels for photo in load_collection(data, **options).photos}


EXPECTED = {"a.jpg": ("early",), "b.JPG": ("early",), "c.jpeg": ("late",), "d": ("late",)}


@pytest.mark.parametrize("wrapper", ["", "export", "Plant/raw/color", "train"])
@pytest.mark.parametrize("zipped", [False, True])
def test_class_folders_wrapped_or_zipped_past_clutter(wrapper, zipped):
    clutter = (
        ".ipynb_checkpoints/a.jpg",
        "early/.ipynb_checkpoints/e.jpg",
        "early/._a.jpg",
        ".DS_Store",
        "late/Thumbs.db",
    )
    make_photos(ROOT / wrapper, *PLAIN, *clutter)
    make_photos(ROOT, "__MACOSX/early/a.jpg")
    (ROOT / wrapper / "notes.csv").write_text("plot,rain\n1,20\n")
    (ROOT / wrapper / "out.csv").write_text("path,label,confidence\nearly/a.jpg,late,0.9\n")
    assert names(shutil.make_archive("set", "zip", ROOT) if zipped else ROOT) == EXPECTED


def test_plantvillage_copies_and_non_leaves_stay_out():
    make_photos(ROOT / "raw/color", *PLAIN, "Background_without_leaves/x.jpg")
    make_photos(ROOT / "raw", "grayscale/early/g.jpg", "segmented/early/s.jpg")
    assert names() == names(ROOT / "raw") == EXPECTED


def test_crops_above_classes_and_days_below_them():
    make_photos(ROOT, "Gauva (P3)/healthy/a.jpg", "Gauva (P3)/diseased/b.jpg", "Jamun (P5)/healthy/c.jpg")
    assert load_collection(ROOT).classes == ("Gauva (P3)/diseased", "Gauva (P3)/healthy", "Jamun (P5)/healthy")
    make_photos(Path("days"), "rust/monday/a.jpg", "rust/tuesday/b.jpg", "scab/monday/c.jpg")
    assert load_collection("days").counts == {"rust": 2, "scab": 1}


def test_splits():
    make_photos(ROOT, "Train/x/a.jpg", "Train/y/b.jpg", "valid/x/c.jpg", "test/y/d.jpg")
    splits = {photo.path.name: photo.split for photo in load_collection(ROOT).photos}
    assert splits == {"a.jpg": "train", "b.jpg": "train", "c.jpg": "val", "d.jpg": "test"}


def test_kaggle_layouts():
    make_photos(ROOT, "train_images/1.jpg", "train_images/2.jpg", "train_images/3.jpg", "test_images/1.jpg")
    (ROOT / "sample_submission.csv").write_text("image,labels\n1.jpg,healthy\n")
    (ROOT / "train.csv").write_text(
        "image,labels\n1.jpg,scab\n2.jpg,frog_eye_leaf_spot\n3.jpg,scab frog_eye_leaf_spot\n"
    )
    assert labelled(load_collection(ROOT))["train_images/3.jpg"] == ("frog_eye_leaf_spot", "scab")
    (ROOT / "train.csv").write_text("image_id,label\n1.jpg,0\n2.jpg,4\n")
    (ROOT / "label_num_to_disease_map.json").write_text(json.dumps({"0": "Bacterial Blight (CBB)", "4": "Healthy"}))
    assert labelled(load_collection(ROOT)) == {
        "train_images/1.jpg": ("Bacterial Blight (CBB)",),
        "train_images/2.jpg": ("Healthy",),
    }


def test_splits_with_a_table_each():
    make_photos(ROOT, "train/images/a.jpg", "test/images/a.jpg")
    (ROOT / "train/labels.csv").write_text("image,scab,rust\na.jpg,1,1\n")
    (ROOT / "test/labels.csv").write_text("image,scab,rust\na.jpg,0,1\n")
    assert {p.split: p.labels for p in load_collection(ROOT).photos} == {"train": ("rust", "scab"), "test": ("rust",)}


def test_what_would_mislead_is_left_out_with_its_cause():
    first, second, third, _ = make_photos(ROOT / "train", "x/a.jpg", "x/b.jpg", "y/c.jpg", "y/d.jpg")
    (ROOT / "test/y").mkdir(parents=True)
    shutil.copy(first, ROOT / "train/x/copy.jpg")
    shutil.copy(second, ROOT / "train/y/b.jpg")
    shutil.copy(third, ROOT / "test/y/c.jpg")
    (ROOT / "train/x/empty.jpg").touch()
    collection = load_collection(ROOT)
    assert set(labelled(collection)) == {"train/x/a.jpg", "train/y/c.jpg", "train/y/d.jpg"}
    assert {record["path"]: record["kind"] for record in collection.left_out_records()} == {
        "train/x/copy.jpg": "copy",
        "train/x/b.jpg": "conflict",
        "train/y/b.jpg": "conflict",
        "test/y/c.jpg": "leak",
        "train/x/empty.jpg": "unreadable",
    }


@pytest.mark.parametrize("turn", list(Image.Transpose))
def test_flipped_turned_and_resized_copies_form_a_group(turn):
    make_photos(ROOT, *PLAIN)
    with Image.open(noise_photo(ROOT / "early/a.jpg", 5, (300, 200))) as image:
        image.resize((150, 100)).transpose(turn).save(ROOT / "early/twin.jpg")
    groups = {photo.path.name: photo.group for photo in load_collection(ROOT).photos}
    assert groups["a.jpg"] == groups["twin.jpg"]
    assert len(set(groups.values())) == 4


def test_a_changed_file_is_checked_again():
    path = make_photos(ROOT, *PLAIN)[0]
    assert len(load_collection(ROOT)) == 4
    path.write_bytes(bytes(path.stat().st_size))
    assert len(load_collection(ROOT)) == 3


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["rust/a.jpg", "rust/b.jpg"], r"one class \(rust: 2 photos\), and at least 2"),
        (["a.jpg", "b.jpg"], "2 loose photos and no classes"),
        (["rust/a.jpg", "scab/b.jpg", "mildew/.hidden"], "'mildew' has no usable photo"),
        ([".hidden"], "holds no photos"),
    ],
)
def test_what_was_found_and_what_is_needed(files, message):
    make_photos(ROOT, *files)
    with pytest.raises(FewleafError, match=message):
        load_collection(ROOT)


def test_an_archive_cannot_write_outside_its_folder(tmp_path):
    with zipfile.ZipFile("bad.zip", "w") as archive:
        archive.writestr("../escaped.jpg", "x")
    with pytest.raises(FewleafError, match="outside"):
        unpack(Path("bad.zip"), tmp_path / "inner/out")
    assert list((tmp_path / "inner").iterdir()) == []


def test_names_are_made_safe_and_none_is_lost():
    assert [safe_name(name) for name in ("a?b.jpg", "CON.jpg", "end.", "C:")] == ["a_b.jpg", "_CON.jpg", "end_", "C_"]
    with zipfile.ZipFile("set.zip", "w") as archive:
        for name in ("x/a?.jpg", "x/a*.jpg", "/x\\b.jpg"):
            archive.writestr(name, name)
    unpack(Path("set.zip"), ROOT)
    assert sorted(path.name for path in (ROOT / "x").iterdir()) == ["a_.jpg", "a_~2.jpg", "b.jpg"]


def test_an_archive_of_absurd_size_is_refused_unopened():
    with zipfile.ZipFile("bomb.zip", "w") as archive:
        archive.writestr("a.jpg", "x")
        archive.filelist[0].file_size = 3 * 10**9
    with pytest.raises(FewleafError, match=r"unpacks to 3\.0 GB"):
        load_collection("bomb.zip")
