"""Writing the site: the page, the runtime, the graph, and `site.json`, which lists them."""

import io
from datetime import date
from hashlib import sha256
from pathlib import Path

from PIL import ExifTags, Image

from fewleaf.data.framing import read_square
from fewleaf.diagnosis.classifiers import PredictorLike, open_predictor
from fewleaf.diagnosis.export import build_onnx
from fewleaf.diagnosis.site import runtime
from fewleaf.errors import FewleafError, option
from fewleaf.files import StrPath, atomic_folder, write_json
from fewleaf.model.classifier import Classifier
from fewleaf.model.int8 import is_worthwhile
from fewleaf.model.opening import BUILTIN
from fewleaf.outputs import SITE, SITE_INDEX, check_outputs

FORMAT_VERSION = 1
CROPS = ("none", "centre")  # those that static/pixels.js does
_STATIC = Path(__file__).with_name("static")
_NOT_FETCHED = ("NOTICE.txt", "sw.js")
_NOTICE = """\
This site was written by fewleaf, whose code is under the MIT licence.

model.onnx holds {weights}.
If it was made with one of fewleaf's built-in models, the notice at the end applies too.

onnxruntime.js and onnxruntime.wasm are onnxruntime-web {version}, unchanged, from
https://github.com/microsoft/onnxruntime. ONNX Runtime's licence and notices follow.

{licence}

{builtin}"""


def export_web(model: PredictorLike, out: StrPath, *, int8: bool | None = None, overwrite: bool = False) -> int:
    """Writes a folder for any static host, and returns the bytes of a first visit. A large model is int8 by default."""
    check_outputs({"out": (Path(out), SITE)}, [], overwrite)
    classifier = open_predictor(model, "cpu")
    encoder = classifier.encoder
    if encoder.spec.crop not in CROPS:
        raise FewleafError(
            f"This model was trained with {option('crop', encoder.spec.crop)}, which the page can't do. "
            f"Train it with {' or '.join(option('crop', crop) for crop in CROPS)}."
        )
    contents = runtime.runtime_files() | {"check.jpg": _check_photo(), "NOTICE.txt": _notice(classifier).encode()}
    contents |= {path.name: path.read_text("utf-8").encode() for path in sorted(_STATIC.glob("[a-z]*.*"))}
    int8 = is_worthwhile(encoder.loaded()) if int8 is None else int8
    contents["model.onnx"] = build_onnx(classifier, int8, one_photo=True)
    files = {
        name: {"sha256": sha256(content).hexdigest(), "size": len(content), "fetched": name not in _NOT_FETCHED}
        for name, content in contents.items()
    }
    with atomic_folder(out) as scratch:
        for name, content in contents.items():
            (scratch / name).write_bytes(content)
    index = {
        "format": "fewleaf-site",
        "format_version": FORMAT_VERSION,
        "exported": date.today(),
        "classes": [str(name) for name in classifier.classes],
        "multi_label": classifier.multi_label,
        "size": encoder.size,
        "crop": encoder.spec.crop,
        "check": read_square(contents["check.jpg"], 4).ravel().tolist(),
        "files": files,
    }
    write_json(Path(out, SITE_INDEX), index)  # last, so that it never lists a file that is not there yet
    return sum(len(content) for name, content in contents.items() if name not in _NOT_FETCHED)


def _check_photo() -> bytes:
    """The page reads it first, and stops in a browser that ignores EXIF or scrambles a canvas for privacy."""
    image, file = Image.new("RGB", (64, 64), (60, 150, 50)), io.BytesIO()
    image.paste((190, 110, 40), (0, 0, 32, 32))
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    image.save(file, "JPEG", exif=exif, subsampling=0)
    return file.getvalue()


def _notice(classifier: Classifier) -> str:
    sources = [
        f"the weights of https://huggingface.co/{each.repository}, under the licence given there"
        for each in classifier.encoder.spec.weights
        if each.repository
    ]
    weights = " and ".join(sources) or "the weights of a trained model"
    builtin = (BUILTIN["builtin"].parent / "NOTICE.md").read_text("utf-8").partition("\nTo rebuild")[0]
    return _NOTICE.format(weights=weights, version=runtime.VERSION, licence=runtime.runtime_licence(), builtin=builtin)
