from datetime import datetime
from pathlib import Path

import openpyxl
import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

from fewleaf import FewleafError
from fewleaf.trial.trial import Trial


def trial(sheet, *photos):
    """A photo is NAME, or NAME@DAY for one taken on that day of June."""
    for name, _, day in (photo.partition("@") for photo in photos):
        (path := Path("card", name)).parent.mkdir(parents=True, exist_ok=True)
        exif = Image.Exif()
        exif[IFD.Exif] = {Base.DateTimeOriginal: f"2026:06:{day} 09:00:00"}
        Image.new("RGB", (8, 8)).save(path, exif=exif)
    if isinstance(sheet, str):
        Path("plots.csv").write_text(sheet.replace(" / ", "\n"))
    return Trial("card", "plots.csv" if isinstance(sheet, str) else sheet)


def plots(*arguments):
    return [(*(cell or "" for cell in plot.cells.values()), len(plot.photos)) for plot in trial(*arguments).plots]


@pytest.mark.parametrize(
    ("sheet", "photos", "expected"),
    [
        (  # ids are text, and folders may lie deeper
            "plot,dose / 007,a / 7,b / 1.10,c / 1.1,d",
            "007/DCIM/1.jpg 007/2.jpg 7/1.jpg 1.10/1.jpg 1.1/1.jpg",
            [("007", "a", "", 2), ("7", "b", "", 1), ("1.10", "c", "", 1), ("1.1", "d", "", 1)],
        ),
        ("plot,dose / 7.0,a", "7/1.jpg", [("7.0", "a", "", 1)]),
        ("Plot;dose / 7;a / B2;b", "plot_007/1.jpg b02/1.jpg", [("7", "a", "", 1), ("B2", "b", "", 1)]),
        (
            "plot,dose / A,a",
            "2026-06-03/A/1.jpg@09 20260610/A/1.jpg 20260610/A/2.jpg",
            [("A", "a", "2026-06-03", 1), ("A", "a", "2026-06-10", 2)],
        ),
        (  # the day of the import is not the day of the visit
            "plot,dose / A,a",
            "2026-06-20/A/1.jpg@03 2026-06-20/A/2.jpg@10",
            [("A", "a", "2026-06-03", 1), ("A", "a", "2026-06-10", 1)],
        ),
        ("plot,dose / A,a", "A/1.jpg@03 A/2.jpg", [("A", "a", "2026-06-03", 2)]),
        (
            "plot,date,stage / A,03/06/2026,early / A,10/06/2026,late",
            "A/1.jpg@03 A/2.jpg@10 A/3.jpg@17",
            [("A", "early", "03/06/2026", 1), ("A", "late", "10/06/2026", 1)],
        ),
        ("plot,date / A,2026-06-05", "A/1.jpg@01", [("A", "2026-06-05", 1)]),  # the camera's clock is wrong
        (
            "terrace,plot / north,1 / south,1",
            "north/1/a.jpg south/1/a.jpg",
            [("north", "1", "", 1), ("south", "1", "", 1)],
        ),
        (
            "photo,plot,block,plant / a.JPG,1,I,1 / b,1,I,2 / c.jpg,1,II,1",
            "a.jpg b.jpg c.jpg",
            [("1", "I", "", 2), ("1", "II", "", 1)],
        ),
        ("folder,photo,plot / x,1.jpg,A / y,1.jpg,B", "x/1.jpg y/1.jpg", [("x", "A", "", 1), ("y", "B", "", 1)]),
        (
            "path,plot / x,A / x/edge,B / x/odd.jpg,C",
            "x/1.jpg x/edge/1.jpg x/odd.jpg",
            [("A", "", 1), ("B", "", 1), ("C", "", 1)],
        ),
        ("folder,plot,photos / D:\\June\\card\\x,A,1 / card/y/,A,1", "x/1.jpg y/1.jpg", [("A", "1", "", 2)]),
        ("folder,dose / x,a / y,a", "x/1.jpg y/1.jpg", [("x", "a", "", 1), ("y", "a", "", 1)]),
        ("image,dose / 1.jpg,a / 2.jpg,a", "1.jpg 2.jpg", [("card", "a", "", 2)]),
        ("Trial 4,2026 / plot,dose / A,a / B,photo / plot,dose", "A/1.jpg", [("A", "a", "", 1)]),
    ],
)
def test_sheets_as_people_keep_them(sheet, photos, expected):
    assert plots(sheet, *photos.split()) == expected


def test_a_workbook():
    book = openpyxl.Workbook()
    for row in (["plot", "Date", "dose"], [7, datetime(2026, 6, 3), 0.5]):
        book.active.append(row)
    book.save("plots.xlsx")
    assert plots(Path("plots.xlsx"), "007/a.jpg") == [("7", "0.5", "2026-06-03", 1)]


def test_without_a_sheet_a_folder_is_a_plot():
    assert plots(None, "x/1.jpg@03", "x/y/1.jpg") == [
        (str(Path("card/x")), "2026-06-03", 1),
        (str(Path("card/x/y")), "", 1),
    ]


@pytest.mark.parametrize(
    ("sheet", "photos", "message"),
    [
        ("plot,dose / 1.1,a / 1.1,b", "1.1/a.jpg 1.10/a.jpg", r"row 2 \(1.1, a\) and row 3 \(1.1, b\) could each mean"),
        ("plot,dose / 1,a / 2,b", "1/2/a.jpg", "could each mean"),
        ("photo,plot / a.jpg,1 / a.jpg,2", "a.jpg", "could each mean"),
        ("photo,plot / a.jpg,1", "x/a.jpg y/a.jpg", "Write its folder too"),
        ("plot,dose / 1.1,a", "1.10/a.jpg", "No row of plots.csv names"),
        ("name,dose / x,a", "x/a.jpg", "needs a column headed `photo`, `folder` or `plot`"),
        (Path("absent.csv"), "a.jpg", "no table of plots"),
    ],
)
def test_a_doubtful_sheet_is_refused(sheet, photos, message):
    with pytest.raises(FewleafError, match=message):
        trial(sheet, *photos.split())


def test_what_does_not_match_is_named(caplog):
    caplog.set_level("INFO")
    found = trial("plot,dose / A,a / Z,z", "A/1.jpg", "B/1.jpg")
    assert "no photo for row 3 (Z)" in caplog.text
    assert f"no row for {Path('card/B/1.jpg')}" in caplog.text
    assert (len(found.plots), found.describe("card/B/1.jpg")["plot"]) == (1, None)


def test_the_sheets_columns_never_replace_ours():
    found = trial("plot,Label,count,p_rust,dose,dose,, / A,1,2,3,4,5,6,", "A/1.jpg")
    names = ["plot", "sheet_Label", "sheet_count", "sheet_p_rust", "dose", "sheet_dose", "sheet_column"]
    assert list(found.describe("card/A/1.jpg").items())[:7] == list(zip(names, "A123456", strict=True))
