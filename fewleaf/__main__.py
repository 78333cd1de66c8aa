"""The `fewleaf` program."""

import ctypes
import gc
import platform

from fewleaf.cli import main


def program() -> int:
    # Sweeping torch's and timm's many objects, while they load and again at exit, is a quarter of a short command.
    gc.set_threshold(200_000)
    if platform.libc_ver()[0] == "glibc":
        # glibc hands each layer's activations back to the system, and faulting them in again costs up to a quarter.
        trim_threshold, mmap_threshold, mallopt = -1, -3, ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 32 << 20)
        mallopt(trim_threshold, 256 << 20)
    try:
        return main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    raise SystemExit(program())
