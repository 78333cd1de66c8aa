"""The line that says how labelled data was read."""

from collections import Counter

from fewleaf.data.collection import Collection, Listing
from fewleaf.errors import option, some


def summary(collection: Collection, listing: Listing) -> str:
    """How many photos, classes, splits and groups there are, where each came from, and what was ignored."""
    photos, sources = collection.photos, listing.sources
    parts = [
        _counted(len(photos), "photo", "photos") + " (multi-label)" * collection.multi_label,
        f"{_counted(len(collection.classes), 'class', 'classes')} ({some(collection.classes, 4)})"
        + _from(sources["classes"]),
    ]
    if any(photo.split for photo in photos):
        splits = Counter(photo.split or "train" for photo in photos)
        sizes = ", ".join(f"{splits[name]:,} {name}" for name in ("train", "val", "test") if splits[name])
        parts.append(f"splits of {sizes}{_from(sources['splits'])}")
    else:
        parts.append("no splits")
    groups = len({photo.group for photo in photos})
    copy_of = {photo.path: photo.group for photo in listing.photos}
    by_look = groups < len({photo.group_name or copy_of[photo.path] or photo.digest for photo in photos})
    origins = sources["groups"] + ["near-duplicates"] * by_look
    parts.append(_counted(groups, "group", "groups") + _from(origins) if origins else "no groups")
    if left_out := Counter(item.kind for item in collection.left_out):
        parts.append("left out " + ", ".join(f"{count:,} {kind}" for kind, count in left_out.items()))
    if listing.ignored:
        parts.append(f"ignored {some(listing.ignored, 10)}")
    if listing.guessed:
        parts.append(f"guessed that {some(listing.guessed)} (if names look wrong, give {option('encoding')})")
    return f"{collection.name}: {'; '.join(parts)}."


def _counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def _from(sources: list[str]) -> str:
    return f" from {some(sources, 4)}" if sources else ""
