"""PlantVillage's record of which photos show one leaf, turned into a table of groups.

The map takes a photo's original name to the leaves that have a photo so named, each as `CLASS:::NUMBER`:
`{"rs_hl 6251": ["Soybean___healthy:::398.0", "Apple___healthy:::101.0"]}`.
"""

import csv
import json
from pathlib import Path

from fewleaf.data.collection import Photo
from fewleaf.errors import FewleafError
from fewleaf.files import atomic


def write_groups(leaf_map: Path, photos: list[Photo], table: Path) -> None:
    """One row for each photo whose leaf is known."""
    try:
        leaves = {
            key: {leaf.partition(":::")[0]: leaf for leaf in entry}
            for key, entry in json.loads(leaf_map.read_bytes()).items()
        }
    except (ValueError, AttributeError, TypeError):
        raise FewleafError(f"{leaf_map} is not PlantVillage's leaf map. Download it again, or delete it.") from None
    classes = {photo.labels[0] for photo in photos}
    with atomic(table) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["image", "group"])
        for photo in photos:
            by_class = leaves.get(_key(photo.path), {})
            # Names recur between classes. A class that has no folder is a renamed one, such as "Apple_Frogeye Spot".
            renamed = (leaf for label, leaf in by_class.items() if label not in classes)
            if leaf := by_class.get(photo.labels[0]) or next(renamed, None):
                rows.writerow([photo.path.relative_to(table.parent).as_posix(), leaf])


def _key(photo: Path) -> str:
    """`UUID___RS_HL 6251 copy 2.JPG` is filed under `rs_hl 6251`."""
    name = photo.stem.rpartition("___")[2].partition("copy")[0].strip().lower()
    return name.replace("com.g_tgs_fl", "com.g_fl")  # the map's name for the photos of tomato target spot
