"""The flags of `fewleaf.data.reading.Reading`, for every command that reads labelled data."""

from argparse import ArgumentParser


def add_reading(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("how the data is read")
    add = group.add_argument
    add("--class-level", metavar="N", help="the level of folders that holds the classes: 1, 2, 1,2 (both) or last")
    add("--label-column", metavar="NAME", help="the table's column of labels, or its 0/1 columns as A,B,C")
    add("--label-separator", metavar="S", help="what parts the labels in a table's cell: a mark, space or none")
    add("--multi-label-rows", action="store_true", help="a photo with several rows has all their labels")
    add("--group-column", metavar="NAME", help="the table's column of leaves, plants or plots; A,B for two; or none")
    add("--encoding", metavar="NAME", help="a table's text encoding, such as cp1252 or gbk (default: detected)")
