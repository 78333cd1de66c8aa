"""The page's JPEGs."""

import base64

import numpy as np

from fewleaf.data.drawn import draw_leaf
from fewleaf.data.framing import encoded
from fewleaf.data.photos import read_photo
from fewleaf.diagnosis.heat_map import colour_key, heat_map, overlay
from fewleaf.errors import FewleafError
from fewleaf.web.workspace import Workspace


def picture(workspace: Workspace, digest: str, kind: str) -> bytes:
    """Of a photo that was taught elsewhere there is only the classifier's own thumbnail."""
    with workspace.lock:
        if kept := workspace.store.picture(digest, kind):
            return kept
    for example in workspace.classifier.examples:
        if example.digest == digest:
            return base64.b64decode(example.thumbnail)
    raise FewleafError("That photo is no longer here.")


def heated(workspace: Workspace, digest: str) -> bytes:
    with workspace.lock:
        classifier, seen = workspace.classifier, workspace.store.picture(digest, "pixels")
    if not seen:
        raise FewleafError("A heat map needs the whole photo. Add it to the page first.")
    pixels = np.asarray(read_photo(seen))
    cropped = classifier.encoder.spec.crop != "none"  # then the heat covers only the part that the model saw
    whole = pixels if cropped else np.asarray(read_photo(picture(workspace, digest, "picture")))
    return encoded(overlay(whole, heat_map(classifier, pixels)), quality=88)


def heat_key() -> bytes:
    return encoded(colour_key(), quality=95)


def drawn(symptom: str, seed: int) -> bytes:
    return encoded(draw_leaf("oval", symptom, np.random.default_rng(seed))[0])
