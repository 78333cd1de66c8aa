"""Starts `fewleaf serve` on a classifier, and sends it a folder's photos one by one, as the page does."""

import subprocess
import sys
from pathlib import Path

import requests

classifier, folder = sys.argv[1:]
command = [sys.executable, "-m", "fewleaf", "serve", classifier, "--port", "0", "--no-browser"]
with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, requests.Session() as session:
    try:
        address, session.trust_env = server.stdout.readline().split()[1], False
        for path in sorted(Path(folder).iterdir()):
            session.post(
                f"{address}results", {"name": path.name}, files={"photo": path.read_bytes()}
            ).raise_for_status()
        print(len(session.get(f"{address}state").json()["results"]))
    finally:
        server.kill()
