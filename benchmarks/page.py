"""Starts `fewleaf serve` on a copy of a classifier, and sends it a folder's photos as the page does."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import requests

from fewleaf.parallel import batched


@contextmanager
def serving(classifier: object) -> Iterator[str]:
    command = [sys.executable, "-m", "fewleaf", "serve", str(classifier), "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[1]
        finally:
            server.kill()


def main(classifier: str, folder: str) -> None:
    with tempfile.TemporaryDirectory() as scratch, serving(shutil.copy(classifier, scratch)) as address:
        session = requests.Session()
        session.trust_env = False
        limits, paths = session.get(f"{address}state").json(), sorted(Path(folder).iterdir())
        together = min(limits["max_together"], limits["max_upload"] // max(path.stat().st_size for path in paths))
        for part in batched(paths, together):
            fields = {"name": [path.name for path in part], "label": [""] * len(part), "group": [""] * len(part)}
            files = [("photo", path.read_bytes()) for path in part]
            session.post(f"{address}photos", fields, files=files).raise_for_status()
            results = session.get(f"{address}state").json()["results"]
        print(len(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
