"""When and where a photo was taken. No pixels are decoded."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from PIL.ExifTags import GPS, IFD, Base

from fewleaf.data.photos import PhotoLike, exif_tags


class Position(NamedTuple):
    latitude: float  # degrees north
    longitude: float  # degrees east


def capture_time(photo: PhotoLike) -> datetime | None:
    """By the camera's own clock, with no time zone. None if absent or malformed."""
    tags = exif_tags(photo, IFD.Exif)
    for tag in (Base.DateTimeOriginal, Base.DateTimeDigitized):  # not DateTime, which editors set when they save
        with suppress(ValueError):
            return datetime.strptime(" ".join(re.findall(r"\d+", str(tags.get(tag)))[:6]), "%Y %m %d %H %M %S")
    return None


def gps_position(photo: PhotoLike) -> Position | None:
    """None if absent or malformed, or at 0°, 0°, which cameras write when they have no fix."""
    tags = exif_tags(photo, IFD.GPSInfo)
    with suppress(KeyError, TypeError, ValueError, ZeroDivisionError):
        north = _degrees(tags[GPS.GPSLatitude], tags[GPS.GPSLatitudeRef], "NS")
        east = _degrees(tags[GPS.GPSLongitude], tags[GPS.GPSLongitudeRef], "EW")
        if abs(north) <= 90 and abs(east) <= 180 and (north or east) and tags.get(GPS.GPSStatus) != "V":
            return Position(north, east)
    return None


def _degrees(parts: Any, side: Any, sides: str) -> float:
    degrees = sum(abs(float(part)) / 60**at for at, part in enumerate(parts if isinstance(parts, tuple) else [parts]))
    return dict(zip(sides, (degrees, -degrees), strict=True))[str(side)[:1].upper()]
