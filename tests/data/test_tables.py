import json
from pathlib import Path

import openpyxl
import pytest

from fewleaf import FewleafError, load_collection
from fewleaf.data.labels import split_cells
from fewleaf.data.tables import read_table
from tests.support import labelled, make_photos

CLEAN = "image,label\nimages/a.jpg,leaf rust\nimages/b.jpg,healthy\nimages/c.jpg,leaf rust\n"
EXPECTED = {"images/a.jpg": ("leaf rust",), "images/b.jpg": ("healthy",), "images/c.jpg": ("leaf rust",)}


@pytest.fixture(autouse=True)
def photos():
    make_photos(Path("images"), "a.jpg", "b.jpg", "c.jpg")


def read(text, encoding="utf-8", **options):
    Path("labels.csv").write_bytes(text.encode(encoding))
    return load_collection("labels.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("\n", "\r\n"),
        CLEAN.replace(",", "\t").replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Survey 2026, plot 4\n,\n" + CLEAN.replace("\n", "\n,\n\n"),
        CLEAN.replace("image,label", " File Name , LABEL "),
        CLEAN.replace("image,label", "Bild,Krankheit"),
        CLEAN.replace("image,label\n", ""),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("images/", "C:\\Users\\me\\images\\"),
        CLEAN.replace("images/", "").replace(".jpg", ""),
        CLEAN.replace(".jpg", ".JPG").replace("\n", ",,\n"),
        CLEAN.replace("c.jpg,leaf rust", "c.jpg, Leaf\u00a0 Rust "),
        CLEAN.replace("healthy", "healthy\0"),
        "file,leaf rust,healthy,Remarks\na.jpg,1E+00,0,wet\nb.jpg,0,１,\nc.jpg,1.00,0,\n",
        "file;leaf rust;healthy\na.jpg;1,0;0\nb.jpg;;WAHR\nc.jpg;x;FALSE\n",
    ],
)
def test_tables_as_people_save_them(text):
    assert labelled(read(text)) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1251"])
def test_encodings(encoding):
    text = CLEAN.replace("leaf rust", "бурая ржавчина листьев").replace("healthy", "здоровое растение")
    assert read(text, encoding).classes == ("бурая ржавчина листьев", "здоровое растение")


def test_a_workbook():
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet()
    for row in [["Survey"], [], *(line.split(",") for line in CLEAN.splitlines())]:
        sheet.append(row)
    book.save("labels.xlsx")
    assert labelled(load_collection("labels.xlsx")) == EXPECTED


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["leaf rust", "leaf spot", "healthy"], ("leaf rust",)),
        (["Pepper,_bell___healthy", "Corn___Cercospora_leaf_spot Gray_leaf_spot"], ("Pepper,_bell___healthy",)),
        (["scab frog_eye_leaf_spot", "scab", "frog_eye_leaf_spot"], ("scab", "frog_eye_leaf_spot")),
        (["scab, rust", "scab rust", "scab", "rust"], ("scab", "rust")),
        (["leaf rust; scab", "healthy"], ("leaf rust", "scab")),
    ],
)
def test_the_table_settles_how_many_labels_a_cell_holds(cells, first):
    assert split_cells(cells, None)[0] == first


def test_an_unsettled_table_names_the_option():
    text = CLEAN.replace("healthy", "rust")
    with pytest.raises(FewleafError, match="label_separator='none'"):
        read(text)
    assert read(text, label_separator="none").classes == ("leaf rust", "rust")
    assert read(text, label_separator="space").classes == ("leaf", "rust")


def test_a_missing_photo_is_named_by_row_and_path():
    (missing,) = read("Title\n\n" + CLEAN + "other/a.jpg,healthy\n").left_out_records()
    assert (missing["path"], missing["cause"]) == ("other/a.jpg", "row 7 of labels.csv: no such photo")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "images/a.jpg,Pepper,_bell\n", "row 5: more cells"),
        (CLEAN.replace("a.jpg,", 'a.jpg,"'), "row 2: a quote is not closed"),
        ("image,scab,rust\na.jpg,1,2\n", "row 2: '2' under 'rust' is not 0 or 1"),
        ("image,label,Label\na.jpg,x,y\n", "could each be the label"),
    ],
)
def test_ambiguous_tables_name_the_cause(text, message):
    with pytest.raises(FewleafError, match=message):
        read(text)


def test_the_group_column():
    first, second, third = read("image,label,Group\na.jpg,x,plot 1\nb.jpg,y,Plot 1\nc.jpg,x,\n").groups
    assert first == second != third


@pytest.mark.parametrize("blank", ["", "#N/A", "#REF!", "NA"])
def test_a_missing_value_is_not_a_class(blank):
    collection = read(CLEAN.replace("c.jpg,leaf rust", f"c.jpg,{blank}"))
    assert (collection.classes, collection.left_out[0].cause) == (
        ("healthy", "leaf rust"),
        "row 4 of labels.csv: no label",
    )


@pytest.mark.parametrize(
    ("encoding", "names"), [("cp1252", ("brûlure", "oïdium")), ("gbk", ("健康", "锈病")), ("cp932", ("さび病", "健康"))]
)
def test_a_guessed_encoding_is_named(encoding, names, caplog):
    caplog.set_level("INFO", "fewleaf")
    assert read(CLEAN.replace("leaf rust", names[1]).replace("healthy", names[0]), encoding).classes == names
    assert "guessed that labels.csv is in" in caplog.text


def test_the_encoding_can_be_given(caplog):
    caplog.set_level("INFO", "fewleaf")
    Path("labels.csv").write_bytes(CLEAN.replace("leaf rust", "rūdys").encode("cp1257"))
    assert load_collection("labels.csv", encoding="cp1257").classes == ("healthy", "rūdys")
    assert "guessed" not in caplog.text
    for wrong in ("utf-8", "nonsense"):
        with pytest.raises(FewleafError, match="give its `encoding`"):
            load_collection("labels.csv", encoding=wrong)


@pytest.mark.parametrize(
    "cell",
    [
        '["leaf rust", "o\\u00efdium"]',
        "['leaf rust','oïdium']",
        "['leaf rust' 'oïdium']",
        "('leaf rust', 'oïdium')",
        'c("leaf rust", "oïdium")',
        "[leaf rust, oïdium]",
        '{"leaf rust",oïdium}',
        '{"choices": ["leaf rust", "oïdium"]}',
    ],
)
def test_lists_in_cells(cell):
    assert split_cells([cell, "leaf spot", "leaf"], None) == [("leaf rust", "oïdium"), ("leaf spot",), ("leaf",)]


@pytest.mark.parametrize(
    "head",
    [
        "image,leaf rust,healthy\n(file),(0/1),(0/1)",
        "image,leaf rust,healthy\nfilename,0 or 1,0 or 1",
        "Bild,leaf rust,healthy\nDatei,ja/nein,0/1",
        "Bild,leaf rust,healthy\n,[-],[%]",
    ],
)
def test_a_row_of_units_is_passed_over_by_name(head):
    collection = read(f"{head}\na.jpg,1,0\nb.jpg,0,1\nc.jpg,1,0\n")
    assert labelled(collection) == EXPECTED
    assert [item.cause for item in collection.left_out] == ["row 2 of labels.csv: no such photo"]


def test_hugging_face_metadata():
    lines = [{"file_name": name, "label": list(labels), "text": "a leaf"} for name, labels in EXPECTED.items()]
    Path("metadata.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert labelled(load_collection(".")) == labelled(load_collection("metadata.jsonl")) == EXPECTED
    Path("metadata.jsonl").write_text(json.dumps(lines[0]) + "\n{")
    with pytest.raises(FewleafError, match="line 2"):
        load_collection(".")


def test_label_studio():
    make_photos(Path("images"), "my leaf (2).jpg", "0badf00d-e.jpg")
    collection = read(
        "annotation_id,annotator,choice,created_at,id,image,lead_time\n"
        "1,1,leaf rust,2026-06-01,1,/data/upload/1/0a1b2c3d-a.jpg,2.5\n"
        '2,1,"{""choices"": [""scab"", ""leaf rust""]}",2026-06-01,2,/data/upload/1/0a1b2c3e-my_leaf_2.jpg,1\n'
        "3,1,healthy,2026-06-01,3,/data/local-files/?d=home/images/b.jpg,1\n"
        "4,1,scab,2026-06-01,4,/data/upload/1/0badf00d-e.jpg,1\n"
    )
    assert labelled(collection) == {
        "images/a.jpg": ("leaf rust",),
        "images/my leaf (2).jpg": ("leaf rust", "scab"),
        "images/b.jpg": ("healthy",),
        "images/0badf00d-e.jpg": ("scab",),
    }


@pytest.mark.parametrize("header", ["group", "plant", "Plant ID", "leaf_no", "tree", "plot", "specimen"])
def test_columns_that_name_groups(header):
    collection = read(f"image,label,{header}\na.jpg,x,P1\nb.jpg,y,p1\nc.jpg,x,\n")
    assert [photo.group_name for photo in collection.photos] == ["p1", "p1", ""]
    assert len(set(collection.groups)) == 2


@pytest.mark.parametrize(
    ("text", "chosen", "groups"),
    [
        ("image,label,plot,plant\na.jpg,x,1,1\nb.jpg,y,1,2\nc.jpg,x,2,1\n", "plot", 2),
        ("image,label,plot,plant\na.jpg,x,1,1\nb.jpg,y,1,2\nc.jpg,x,2,1\n", "plot,plant", 3),
        ("image,label,plant\na.jpg,x,tomato\nb.jpg,y,tomato\nc.jpg,x,potato\n", "none", 3),
    ],
)
def test_a_doubtful_group_column_asks(text, chosen, groups):
    with pytest.raises(FewleafError, match=f"group_column='{chosen}'"):
        read(text)
    assert len(set(read(text, group_column=chosen).groups)) == groups


def test_label_columns_can_be_chosen():
    text = "image,leaf rust,healthy,date\na.jpg,1,0,May\nb.jpg,0,1,May\nc.jpg,1,0,June\n"
    with pytest.raises(FewleafError, match="label_column"):
        read(text)
    assert labelled(read(text, label_column="leaf rust,healthy")) == EXPECTED
    assert read(text, label_column="Date").classes == ("June", "May")
    with pytest.raises(FewleafError, match=r"names no column.*image, leaf rust, healthy, date"):
        read(text, label_column="disease")


def test_a_photo_with_two_rows():
    text = CLEAN + "images/a.jpg,scab\n"
    with pytest.raises(FewleafError, match=r"leaf rust in row 2 .* scab in row 5 .*multi_label_rows=True"):
        read(text)
    assert labelled(read(text, multi_label_rows=True)) == EXPECTED | {"images/a.jpg": ("leaf rust", "scab")}
    assert labelled(read(CLEAN + "images/a.jpg,Leaf Rust\n")).keys() == EXPECTED.keys()


@pytest.mark.parametrize("header", ["path,label,confidence", "path,severity,leaf_share"])
def test_our_own_answers_are_no_truth(header):
    with pytest.raises(FewleafError, match="own answers"):
        read(f"{header}\nimages/a.jpg,x,0.9\nimages/b.jpg,y,0.8\n")


def test_a_table_that_is_partly_filled_in():
    text = "path,label,guess\nimages/a.jpg,,x\nimages/b.jpg,{},x\nimages/c.jpg,{},x\n"
    assert labelled(read(text.format("x", "y"))) == {"images/b.jpg": ("x",), "images/c.jpg": ("y",)}
    for data in ("labels.csv", "."):
        Path("labels.csv").write_text(text.format("", ""))
        with pytest.raises(FewleafError, match=r"no usable photo.*no label"):
            load_collection(data)


def test_cells_and_photos_can_be_read_without_labels():
    Path("sheets").mkdir()
    Path("sheets/plots.csv").write_text("Photo;Plot\nB.JPG;4\nz.jpg;5\n")
    table = read_table(Path("sheets/plots.csv"))
    assert table.cells(*table.columns("plot")) == ["4", "5"]
    assert table.photos(sorted(Path("images").iterdir())) == [Path("images/b.jpg"), None]
