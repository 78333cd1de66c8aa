import io
from datetime import datetime

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageFile
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational

from fewleaf.data.exif import capture_time, gps_position

SOUTH_WEST = {
    GPS.GPSLatitudeRef: "S",
    GPS.GPSLatitude: (20.0, 45.0, 36.0),
    GPS.GPSLongitudeRef: "W",
    GPS.GPSLongitude: (42.0, 52.5, 0.0),
}


def photo(time="2026:06:03 09:15:30", gps=SOUTH_WEST, kind="JPEG"):
    exif, file, image = Image.Exif(), io.BytesIO(), Image.new("RGB", (32, 32), "green")
    exif[Base.DateTime] = "2030:01:01 00:00:00"
    exif[IFD.Exif], exif[IFD.GPSInfo] = {Base.DateTimeOriginal: time}, gps
    if kind == "HEIF":
        pillow_heif.from_pillow(image).save(file, exif=exif.tobytes())
    else:
        image.save(file, kind, exif=exif.tobytes())
    return file.getvalue()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_time_and_position_are_read_without_decoding(kind, tmp_path, monkeypatch):
    (path := tmp_path / "leaf").write_bytes(data := photo(kind=kind))
    monkeypatch.delattr(ImageFile.ImageFile, "load")
    monkeypatch.delattr(Image.Image, "load")
    for given in [path, data, io.BytesIO(data)] + ([Image.open(path)] if kind == "JPEG" else []):
        assert capture_time(given) == datetime(2026, 6, 3, 9, 15, 30)
        assert gps_position(given) == pytest.approx((-20.76, -42.875))


@pytest.mark.parametrize("time", ["", "0000:00:00 00:00:00", "    :  :     :  :  ", "2026:13:45 09:00:00"])
def test_a_malformed_time_is_none(time):
    assert capture_time(photo(time)) is None


@pytest.mark.parametrize(
    "change",
    [
        {GPS.GPSLatitude: (0.0, 0.0, 0.0), GPS.GPSLongitude: (0.0, 0.0, 0.0)},
        {GPS.GPSLatitude: (IFDRational(0, 0),) * 3},
        {GPS.GPSLatitude: (95.0, 0.0, 0.0)},
        {GPS.GPSLatitudeRef: ""},
        {GPS.GPSStatus: "V"},
    ],
)
def test_no_fix_is_no_position(change):
    assert gps_position(photo(gps=SOUTH_WEST | change)) is None


@pytest.mark.parametrize("given", [np.zeros((8, 8, 3), np.uint8), Image.new("RGB", (8, 8)), b"text", "absent.jpg"])
def test_a_photo_without_tags_has_neither(given):
    assert (capture_time(given), gps_position(given)) == (None, None)
