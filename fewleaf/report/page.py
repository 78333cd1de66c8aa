"""One self-contained HTML page, built from blocks. Every text in it is escaped."""

import base64
import io
import re
import warnings
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from jinja2 import Template

from fewleaf.files import StrPath, atomic
from fewleaf.report.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Block = tuple[str, Any]


class Picture(NamedTuple):
    base64: str
    caption: str
    format: str = "jpeg"


def heading(words: str) -> Block:
    return "heading", words


def text(words: str) -> Block:
    return "text", words


def table(content: Table) -> Block:
    return "table", content


def gallery(pictures: Iterable[Picture]) -> Block:
    return "gallery", pictures


def figure(drawing: "Figure", folder: StrPath, name: str, caption: str) -> Block:
    """Also saves it in `folder`, as a vector PDF with embedded fonts and as a 300 dpi PNG."""
    import matplotlib

    stem, inline = re.sub(r"[^\w-]+", "_", name), io.BytesIO()
    with matplotlib.rc_context({"pdf.fonttype": 42, "svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # the page uses the browser's fonts
        drawing.savefig(inline, format="svg")
        drawing.set_layout_engine("none")
        for kind in ("pdf", "png"):
            with atomic(Path(folder) / f"{stem}.{kind}") as scratch:
                drawing.savefig(scratch, format=kind, dpi=300)
    return "figure", [Picture(base64.b64encode(inline.getvalue()).decode(), caption, "svg+xml")]


def write_page(folder: StrPath, title: str, blocks: Iterable[Block]) -> Path:
    """Blocks are written as they come, so a long page takes no more memory than a short one."""
    template = Template(files("fewleaf.report").joinpath("page.html.j2").read_text("utf-8"), autoescape=True)
    path = Path(folder) / "index.html"
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(template.generate(title=title, blocks=blocks))
    return path
