"""The `fewleaf` program."""

import gc

from fewleaf.cli import main


def program() -> int:
    # Sweeping torch's and timm's many objects, while they load and again at exit, is a quarter of a short command.
    gc.set_threshold(200_000)
    try:
        return main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    raise SystemExit(program())
