import base64
import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from fewleaf.data.framing import leaf_box, read_square, thumbnail
from fewleaf.data.photos import UnreadablePhoto, read_photo
from tests.support import noise_photo

GREEN = (40, 160, 60)


def colour(photo):
    return np.asarray(read_photo(photo)).mean((0, 1))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "HEIF", "AVIF"])
def test_content_decides_the_format(kind, tmp_path):
    image, path = Image.new("RGB", (64, 48), GREEN), tmp_path / "पत्ती 叶.JpG"
    pillow_heif.from_pillow(image).save(path) if kind == "HEIF" else image.save(path, kind)
    assert colour(path) == pytest.approx(GREEN, abs=4)


@pytest.mark.parametrize(
    ("image", "kind", "expected"),
    [
        (Image.new("L", (8, 8), 90), "JPEG", (90, 90, 90)),
        (Image.new("RGB", (8, 8), GREEN).quantize(), "PNG", GREEN),
        (Image.new("RGB", (8, 8), GREEN).convert("CMYK"), "JPEG", GREEN),
        (Image.fromarray(np.full((8, 8), 128 * 257, np.uint16)), "PNG", (128, 128, 128)),
        (Image.fromarray(np.full((8, 8), 128 * 257, np.uint16)), "TIFF", (128, 128, 128)),
        (Image.new("RGBA", (8, 8), (0, 0, 0, 0)), "PNG", (255, 255, 255)),
        (Image.new("LA", (8, 8), (0, 128)), "PNG", (127, 127, 127)),
    ],
)
def test_every_colour_mode_looks_right(image, kind, expected):
    image.save("photo", kind)
    assert colour("photo") == pytest.approx(expected, abs=3)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_rotation_is_the_same_for_paths_and_images(kind, orientation, turns):
    upright = np.zeros((32, 64, 3), np.uint8)
    upright[:16, :32] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(np.rot90(upright, turns)).save("photo", kind, exif=exif)
    with Image.open("photo") as opened:
        for photo in ("photo", opened, opened, read_photo("photo")):
            assert np.abs(np.asarray(read_photo(photo)) - upright.astype(int)).mean() < 3


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "exif", [b"Exif\0\0garbage", b"Exif\0\0II*\0\xff\xff\xff\x7f", b"Exif\0\0II*\0\x08\0\0\0\x09\0"]
)
def test_malformed_exif_is_read_normally(exif):
    Image.new("RGB", (8, 8), GREEN).save("a.jpg", exif=exif)
    assert colour("a.jpg") == pytest.approx(GREEN, abs=3)


def test_a_large_jpeg_is_decoded_small():
    Image.new("RGB", (6000, 4000), GREEN).save("a.jpg")
    assert read_photo("a.jpg", 224).size == (750, 500)


def png_claiming(width, height):
    file = io.BytesIO()
    Image.new("RGB", (1, 1)).save(file, "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + file.getvalue()[24:29]
    return file.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header)) + file.getvalue()[33:]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda whole: whole[: len(whole) // 2], "cut short"),
        (lambda whole: b"", "empty"),
        (lambda whole: b"hello", "not a JPEG"),
        (lambda whole: b"version https://git-lfs.github.com/spec/v1\noid sha256:0", "Git LFS"),
        (lambda whole: png_claiming(60_000, 60_000), "500 megapixels"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(damage, cause, tmp_path):
    path = noise_photo(tmp_path / "a.jpg", 0, (300, 300))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UnreadablePhoto, match=f"a.jpg: .*{cause}"):
        read_square(path, 32)


def test_arrays_of_any_usual_type_agree():
    pixels = np.random.default_rng(0).integers(0, 256, (9, 9, 3), np.uint8)
    for array in (pixels, pixels / 255, pixels.astype(int), pixels.astype(np.uint16) * 257):
        assert (np.asarray(read_photo(array)) == pixels).all()
    with pytest.raises(UnreadablePhoto, match=r"0\.\.1"):
        read_photo(pixels.astype(float))


def test_the_leaf_box_holds_the_leaf_with_a_margin():
    image = Image.new("RGB", (640, 640), "grey")
    assert leaf_box(image) is None
    image.paste(GREEN, (200, 100, 400, 300))
    assert leaf_box(image) == pytest.approx((184, 84, 416, 316), abs=3)


@pytest.mark.parametrize("kind", ["HEIF", "AVIF"])
def test_a_cut_heic_or_avif_is_unreadable_and_a_phones_trailer_is_not(kind):
    image, file = Image.fromarray(np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)), io.BytesIO()
    pillow_heif.from_pillow(image).save(file, tile_size=128) if kind == "HEIF" else image.save(file, kind)
    whole = file.getvalue()
    assert read_photo(whole + b"\x7f\0\0\0sefd").size == (256, 256)
    with pytest.raises(UnreadablePhoto, match="cut short"):
        read_photo(whole[: len(whole) * 3 // 4])


def png_of_16_bit_colour(value):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header, pixels = struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0), zlib.compress(struct.pack(">B3H", 0, *[value] * 3))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + header) + chunk(b"IDAT" + pixels) + chunk(b"IEND")


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_fewer_bits_in_a_16_bit_file_are_not_taken_for_a_dark_leaf(bits):
    Image.fromarray(np.full((8, 8), 2**bits - 1, np.uint16)).save("grey.tif")
    for photo in ("grey.tif", png_of_16_bit_colour(2**bits - 1)):
        with pytest.raises(UnreadablePhoto, match="16-bit file"):
            read_photo(photo)
    assert colour(png_of_16_bit_colour(128 * 257)) == pytest.approx([128] * 3)


def test_a_strip_has_a_thumbnail():
    assert read_photo(base64.b64decode(thumbnail(Image.new("RGB", (3000, 10)), 112))).size == (112, 1)
