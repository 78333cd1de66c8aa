"""What the page keeps of an uploaded file: pixels, an embedding and its `Example`, and never the file itself."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fewleaf.data.framing import encoded
from fewleaf.data.photos import UnreadablePhoto, read_photo
from fewleaf.diagnosis.examples import Example, make_examples
from fewleaf.model.encoder import Encoder
from fewleaf.model.streaming import as_images
from fewleaf.parallel import thread_map

PICTURE, THUMBNAIL = 2048, 320  # pixels on the longer side, at most


class Upload(NamedTuple):
    name: str
    content: bytes
    label: str = ""  # empty for a photo to review
    group: str = ""


class Kept(NamedTuple):
    example: Example  # made from the file as it came, so that `fit` knows it for the same photo
    embedding: Tensor
    thumbnail: bytes
    pixels: bytes  # a PNG of exactly what the model saw
    picture: bytes


class Arrival(NamedTuple):
    name: str
    label: str
    photo: Kept | None
    error: str = ""


def take_in(uploads: Sequence[Upload], encoder: Encoder) -> list[Arrival]:
    """Decodes on threads, and embeds the readable photos together."""

    def decode(upload: Upload) -> tuple | UnreadablePhoto:
        try:
            pixels, image = encoder.read(upload.content), read_photo(upload.content, PICTURE // 2)
        except UnreadablePhoto as error:
            return error
        image.thumbnail((PICTURE, PICTURE))
        picture = encoded(image, quality=88)
        image.thumbnail((THUMBNAIL, THUMBNAIL))
        (example,) = make_examples([upload.content], [None], [upload.group], [upload.name]).examples
        return torch.tensor(pixels), example, encoded(image), encoded(pixels, "PNG", compress_level=1), picture

    decoded = list(thread_map(decode, uploads))
    inputs = [each[0] for each in decoded if isinstance(each, tuple)]
    embeddings = iter(encoder.infer(as_images(torch.stack(inputs))).float().cpu() if inputs else ())
    return [
        Arrival(upload.name, upload.label, Kept(each[1], next(embeddings), *each[2:]))
        if isinstance(each, tuple)
        else Arrival(upload.name, upload.label, None, each.cause)
        for upload, each in zip(uploads, decoded, strict=True)
    ]
