"""Write a classifier or a supervised run as one ONNX file."""

from argparse import ArgumentParser
from pathlib import Path

from fewleaf.cli.options import check_outputs


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="CLASSIFIER_OR_RUN")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE")
    parser.add_argument("--int8", action="store_true", help="8-bit weights and activations: under a third of the size")


def run(model: str, out: Path, int8: bool = False) -> None:
    check_outputs(out, inputs=[model])
    from fewleaf.diagnosis.export import export_onnx

    export_onnx(model, out, int8=int8)
    print(f"Saved {out}: {out.stat().st_size / 1e6:.1f} MB.")
