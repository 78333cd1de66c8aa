"""Timing whole processes, one at a time."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

PLAIN = Path(__file__).parent / "plain"


class Timing(NamedTuple):
    seconds: float
    peak_gb: float | None
    output: str


def time_python(*arguments: object, **environment: object) -> Timing:
    began = time.perf_counter()
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True, env=variables)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {arguments}")
    return Timing(time.perf_counter() - began, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6), output)


def time_fewleaf(*arguments: object, **environment: object) -> Timing:
    return time_python("-m", "fewleaf", *arguments, **environment)


def time_plain(script: str, *arguments: object, **environment: object) -> Timing:
    return time_python(PLAIN / f"{script}.py", *arguments, **environment)


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells: object) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def compare(work: str, ours: Timing, peer_seconds: float | None = None) -> None:
    peer = (f"{peer_seconds:,.1f}", f"{peer_seconds / ours.seconds:.1f}x") if peer_seconds else ("-", "-")
    print_row(work, f"{ours.seconds:,.1f}", *peer, f"{ours.peak_gb:.1f}" if ours.peak_gb else "-")


def comparison_header() -> None:
    print_header("work", "fewleaf, s", "plain, s", "ratio", "peak GB")
