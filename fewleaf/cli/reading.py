"""The flags of `fewleaf.data.reading.Reading`, for every command that reads labelled data."""

from argparse import ArgumentParser


def add_reading(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("how the data is read")
    group.add_argument(
        "--label-separator", metavar="S", help="what parts the labels in a table's cell: a mark, space or none"
    )
