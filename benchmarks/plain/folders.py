"""Lists a folder of class folders, decodes and hashes each photo, and counts the identical ones."""

import hashlib
import sys
from pathlib import Path

from PIL import Image

paths, digests = sorted(Path(sys.argv[1]).glob("*/*")), set()
for path in paths:
    Image.open(path).load()
    digests.add(hashlib.sha256(path.read_bytes()).digest())
print(len(paths) - len(digests))
