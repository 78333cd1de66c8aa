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

from fewleaf.files import StrPath, atomic_folder
from fewleaf.outputs import FIGURE, PAGE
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


def figure(drawing: "Figure", name: str, caption: str) -> Block:
    """It is also saved beside the page, as a vector PDF with embedded fonts and as a 300 dpi PNG."""
    return "figure", (drawing, re.sub(r"[^\w-]+", "_", name), caption)


def write_page(folder: StrPath, title: str, blocks: Iterable[Block]) -> Path:
    """Blocks are written as they come, so a long page takes no more memory than a short one."""
    template = Template(files("fewleaf.report").joinpath("page.html.j2").read_text("utf-8"), autoescape=True)
    with atomic_folder(folder) as place, (place / PAGE).open("w", encoding="utf-8", errors="backslashreplace") as file:
        drawn = ((kind, _saved(place, *content) if kind == "figure" else content) for kind, content in blocks)
        file.writelines(template.generate(title=title, blocks=drawn))
    return Path(folder, PAGE)


def _saved(folder: Path, drawing: "Figure", stem: str, caption: str) -> list[Picture]:
    import matplotlib

    assert FIGURE.fullmatch(f"{stem}.png"), "only a known name is checked before it is written"
    inline, caption = io.BytesIO(), f"{caption} {drawing.get_label()}".strip()
    with matplotlib.rc_context({"pdf.fonttype": 42, "svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Matplotlib currently")
        drawing.savefig(inline, format="svg")
        drawing.set_layout_engine("none")
        for kind in ("pdf", "png"):
            drawing.savefig(folder / f"{stem}.{kind}", dpi=300)
    drawing.clear()  # its pixels would otherwise wait for the collector
    return [Picture(base64.b64encode(inline.getvalue()).decode(), caption, "svg+xml")]
