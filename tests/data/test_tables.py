from pathlib import Path

import openpyxl
import pytest

from fewleaf import FewleafError, load_collection
from fewleaf.data.labels import split_cells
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
