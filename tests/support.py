"""What several test files share."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

TINY_VIT, TINY_CNN = "test_vit.r160_in1k", "test_resnet.r160_in1k"
QUICK = {"backbone": TINY_VIT, "size": 64, "ways": 3, "shots": 2, "queries": 2, "episodes": 6, "tokens": 8}
REAL = Path(os.environ.get("FEWLEAF_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
needs_real_photos = pytest.mark.skipif(not REAL.is_dir(), reason="set FEWLEAF_TEST_DATA to the real photos")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def noise_photo(path, seed, size=(48, 40)):
    path.parent.mkdir(parents=True, exist_ok=True)
    coarse = np.random.default_rng(seed).integers(0, 256, (16, 16, 3), np.uint8)
    Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC).save(path, "JPEG", quality=92)
    return path


def make_photos(root, *names):
    return [noise_photo(root / name, list(name.encode())) for name in names]


def labelled(collection):
    return {collection.relative(photo.path): photo.labels for photo in collection.photos}


def flags(options):
    return [str(word) for key, value in options.items() for word in (f"--{key.replace('_', '-')}", value)]


def assert_same_weights(first, second, tolerance=0.0):
    ours, theirs = first.load_model().delta_state_dict(), second.load_model().delta_state_dict()
    torch.testing.assert_close(ours, theirs, atol=tolerance, rtol=0)


def kill_when(command, ready, signal=9):
    """Starts a command, and signals it as soon as `ready()`."""
    process = subprocess.Popen([sys.executable, *map(str, command)], stderr=subprocess.PIPE, text=True)
    deadline = time.monotonic() + 120
    while not ready():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.005)
    process.send_signal(signal)
    return process.communicate()[1], process.returncode
