"""Write a classifier or a supervised run as one ONNX file, or as a site for phones."""

from argparse import ArgumentParser, BooleanOptionalAction
from pathlib import Path

from fewleaf.cli.options import add_output, add_shared
from fewleaf.errors import FewleafError
from fewleaf.outputs import ONNX, SITE


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="CLASSIFIER_OR_RUN")
    add_output(parser, "out", ONNX, "write an ONNX file")
    add_output(parser, "web", SITE, "write a static site that diagnoses photos in the browser, offline too")
    text = "8-bit weights and activations: under a third of the size (the default for a large model with --web)"
    parser.add_argument("--int8", action=BooleanOptionalAction, help=text)
    add_shared(parser, "--import")


def run(model: str, overwrite: bool, out: Path | None = None, web: Path | None = None, **precision: bool) -> None:
    if not (out or web):
        raise FewleafError("Say what to write: --out FILE for an ONNX file, or --web DIR for a site.")
    from fewleaf.diagnosis.export import export_onnx
    from fewleaf.diagnosis.site.export import export_web

    if web:
        size = export_web(model, web, overwrite=overwrite, **precision)
        print(f"Saved {web}: a first visit downloads {size / 1e6:.1f} MB. Put the folder on any https host.")
    if out:
        export_onnx(model, out, overwrite=overwrite, **precision)
        print(f"Saved {out}: {out.stat().st_size / 1e6:.1f} MB.")
