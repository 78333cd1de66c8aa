"""The options that say how labelled data is read. Every function that takes `data` takes these too."""

from typing import TypedDict


class Reading(TypedDict, total=False):
    class_level: int | str | None  # the level of folders that holds the classes: 2, "1,2" or "last"
    label_column: str | None  # a header, or those of several 0/1 columns joined by commas
    label_separator: str | None  # a mark, "space" or "none"
    multi_label_rows: bool | None  # a photo with several rows has all their labels
    group_column: str | None  # a header, several joined by commas, or "none"
    encoding: str | None  # of a table
