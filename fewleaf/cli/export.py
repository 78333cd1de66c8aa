"""Write a classifier or a supervised run as one ONNX file."""

from argparse import ArgumentParser
from pathlib import Path

from fewleaf.cli.options import add_output, add_shared
from fewleaf.outputs import ONNX


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="CLASSIFIER_OR_RUN")
    add_output(parser, "out", ONNX, "the file to write", required=True)
    parser.add_argument("--int8", action="store_true", help="8-bit weights and activations: under a third of the size")
    add_shared(parser, "--import")


def run(model: str, out: Path, overwrite: bool, int8: bool = False) -> None:
    from fewleaf.diagnosis.export import export_onnx

    export_onnx(model, out, int8=int8, overwrite=overwrite)
    print(f"Saved {out}: {out.stat().st_size / 1e6:.1f} MB.")
