"""The options that say how labelled data is read. Every function that takes `data` takes these too."""

from typing import TypedDict


class Reading(TypedDict, total=False):
    label_separator: str | None
