"""Two CPU processes on loopback, started as torchrun starts them."""

import csv
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from fewleaf import meta_train, train
from fewleaf.model.run import CHECKPOINT, Run
from tests.support import QUICK, TINY_VIT, assert_same_weights, flags

pytestmark = pytest.mark.usefixtures("fp32")
EAGER = Path(__file__).with_name("eager_checkpoints.py")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def loopback():
    return os.environ | {"GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1], "OMP_NUM_THREADS": "1"}


def torchrun(*arguments, fails=False):
    launcher = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        "--master-port",
        free_port(),
    ]
    command = [sys.executable, *launcher, "-m", "fewleaf", *map(str, arguments), "--device", "cpu"]
    done = subprocess.run(command, env=loopback(), capture_output=True, text=True, timeout=240)
    assert bool(done.returncode) == fails, done.stderr
    return done.stderr if fails else done.stdout


def test_a_killed_job_resumes_to_one_process_s_weights(source):
    options = QUICK | {"episodes": 40}
    arguments = ["meta-train", "--data", str(source), "--out", "run", "--resume", *flags(options)]
    team = loopback() | {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    command = [sys.executable, EAGER, *arguments, "--device", "cpu"]
    workers = [subprocess.Popen(command, env=team | {"RANK": rank}) for rank in "01"]
    deadline = time.monotonic() + 120
    while not Path("run", CHECKPOINT).exists() and time.monotonic() < deadline and workers[0].poll() is None:
        time.sleep(0.005)
    for worker in workers:
        worker.kill()
        worker.wait()
    assert not Run.open("run").finished
    assert torchrun(*arguments).count("vitrelnet") == 1
    assert_same_weights(Run.open("run"), meta_train(source, device="cpu", **options), 1e-4)


def test_training_and_predicting_match_one_process(source, cli):
    options = {"recipe": "finetune", "backbone": TINY_VIT, "size": 64, "epochs": 2, "batch": 15}
    torchrun("train", "--data", source, *flags(options))
    (folder,) = Path("runs").iterdir()
    assert_same_weights(Run.open(folder), train(source, device="cpu", **options), 1e-4)
    torchrun("predict", folder, source, "--csv", "two.csv")
    cli("predict", folder, source, "--csv", "one.csv", "--device", "cpu")
    one, two = ([row[:2] for row in csv.reader(Path(name).read_text().splitlines())] for name in ("one.csv", "two.csv"))
    assert one == two
    assert len(two) == 1 + 56


def test_a_batch_too_small_to_share_is_refused(source):
    assert "Raise --batch" in torchrun("train", "--data", source, "--recipe", "lenet", "--batch", 1, fails=True)
