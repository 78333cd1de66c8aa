"""Trains the built-in models again, and writes them into the package with the list of their photos."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import fewleaf
from fewleaf.files import write_text
from fewleaf.model.opening import BUILTIN


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="PlantVillage: its folder, or `plantvillage` to download it")
    collection = fewleaf.load_collection(parser.parse_args().data)
    seen: set[str] = set()
    for name, folder in BUILTIN.items():
        with tempfile.TemporaryDirectory() as scratch, fewleaf.show_progress():
            run = fewleaf.meta_train(collection, name, out=Path(scratch) / name)
            replace(run, folder=folder).save(run.load_model())
            seen |= run.provenance.digests
    names = [collection.relative(photo.path) for photo in collection.photos if photo.digest in seen]
    write_text(folder.parent / "photos.txt", "\n".join(names) + "\n")


if __name__ == "__main__":
    main()
