"""The findings of `data audit`, as lines and as a page with thumbnails."""

import os
from collections.abc import Iterator
from pathlib import Path

from fewleaf.data.framing import thumbnail
from fewleaf.evaluation.audit import Audit
from fewleaf.files import StrPath
from fewleaf.report.page import Block, Picture, gallery, heading, table, text, write_page
from fewleaf.report.tables import percent, records_table

MOST_SHOWN = 200
Finding = tuple[str, list[tuple[str, list[Path]]]]  # a title, and each case's words and photos


def verdicts(audit: Audit) -> list[str]:
    lines = [f"{audit.data}: {audit.files} files, of which {audit.usable} are used."]
    if found := audit.background:
        outcome = "gives the class away" if found["gives_class_away"] else "says little about the class"
        lines.append(
            f"The background {outcome}: the colour of the four corners alone scores {percent(found['accuracy'])} "
            f"at 5 shots, and chance is {percent(found['chance'])}."
        )
    return lines + [f"Not checked. {reason}" for reason in audit.not_checked]


def findings(audit: Audit) -> Iterator[Finding]:
    def name(path: Path) -> str:
        return os.path.relpath(path, audit.root)

    for title, kinds in (("Unreadable files", ["unreadable"]), ("Missing or unlabelled", ["missing", "unlabelled"])):
        yield (
            title,
            [(f"{name(item['path'])}: {item['cause']}", []) for item in audit.left_out if item["kind"] in kinds],
        )
    conflicts = {item["path"] for item in audit.left_out if item["kind"] == "conflict"}
    for title, groups in (
        ("Groups of identical files", audit.identical),
        ("Identical files under two labels", [group for group in audit.identical if group[0] in conflicts]),
        ("Groups of near duplicates (resized, flipped or turned)", audit.near_duplicates),
        ("Leaks between splits", audit.leaks),
    ):
        yield title, [(" = ".join(map(name, group[:6])), group[:6]) for group in groups]
    if audit.suspects is not None:
        words = "{0}: labelled {1[label]}, looks like {1[looks_like]}"
        yield "Likely wrong labels", [(words.format(name(s["path"]), s), [s["path"]]) for s in audit.suspects]


def write_audit_report(audit: Audit, folder: StrPath) -> Path:
    def blocks() -> Iterator[Block]:
        yield from map(text, verdicts(audit))
        yield table(records_table(audit.classes))
        for title, cases in findings(audit):
            shown = f" (the first {MOST_SHOWN} are shown)" if len(cases) > MOST_SHOWN else ""
            yield heading(f"{title}: {len(cases)}{shown}")
            for words, paths in cases[:MOST_SHOWN]:
                yield text(words)
                yield gallery(Picture(thumbnail(path, 128), path.name) for path in paths)

    return write_page(folder, f"Audit of {audit.data}", blocks())
