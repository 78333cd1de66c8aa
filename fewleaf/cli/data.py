"""List, download or audit data sets."""

from argparse import SUPPRESS, ArgumentParser
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fewleaf.cli.options import add_json, add_report, add_shared
from fewleaf.cli.output import plain, print_table
from fewleaf.cli.reading import add_reading
from fewleaf.files import write_json
from fewleaf.report.tables import records_table

_MOST_PRINTED = 10


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, dest="action")
    actions.add_parser("list", help="the named sets, with sizes and licences")
    actions.add_parser("download", help="fetch named sets").add_argument("names", nargs="+", metavar="NAME")
    audit = actions.add_parser("audit", help="find what would mislead", argument_default=SUPPRESS)
    audit.add_argument("data", metavar="D")
    audit.add_argument("--model", help="looks for wrong labels (default builtin-small); none skips that")
    add_shared(audit, "--seed", "--device", "--import")
    add_json(audit, "near_duplicates", "not_checked")
    add_report(audit, "Audit of")
    add_reading(audit)


def run(action: str, **options: Any) -> None:
    actions: dict[str, Any] = {"list": _list, "download": _download, "audit": _audit}
    actions[action](**options)


def _list() -> None:
    from fewleaf.data.catalogue import CATALOGUE, folder_of

    rows = [
        [name, entry.contents, entry.size, entry.licence, entry.credit, "yes" if folder_of(name).exists() else "no"]
        for name, entry in CATALOGUE.items()
    ]
    print_table(["name", "contents", "size", "licence", "credit", "downloaded"], rows)


def _download(names: list[str]) -> None:
    from fewleaf.data.catalogue import download

    for name in names:
        print(download(name.lower()))


def _audit(json: Path | None = None, report: Path | None = None, **options: Any) -> None:
    from fewleaf.evaluation.audit import audit
    from fewleaf.report.audit import findings, verdicts, write_audit_report

    if options.get("model") == "none":
        options["model"] = None
    found = audit(**options)
    print(*map(plain, verdicts(found)), sep="\n")
    print_table(*records_table(found.classes))
    for title, cases in findings(found):
        print(f"{title}: {len(cases)}" + (f" (the first {_MOST_PRINTED})" if len(cases) > _MOST_PRINTED else ""))
        for words, _ in cases[:_MOST_PRINTED]:
            print(plain(f"  {words}"))
    if json:
        write_json(json, asdict(found))
    if report:
        print(f"Report: {write_audit_report(found, report)}")
