import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import TINY_VIT


def test_help_and_import_do_not_load_torch_or_write_anything(empty_cache):
    code = "import sys, fewleaf.cli as cli; cli.build_parser().format_help(); print({'torch'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
    assert not list(empty_cache.iterdir())


def test_predicting_with_builtin_waits_for_no_library_that_it_does_not_use(cli, target):
    cli("fit", "--data", target, "--model", "builtin-small", "--out", "c.fewleaf")
    code = "import sys, fewleaf.cli as cli; cli.main(); print({'timm', 'sklearn', 'scipy.fft'} & set(sys.modules))"
    command = [sys.executable, "-c", code, "predict", "c.fewleaf", target / "rust"]
    assert subprocess.run(command, capture_output=True, text=True).stdout.endswith("\nset()\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("eval --model nonsense", "not a run's folder, `builtin`, or a timm model"),
        ("eval --model {tiny} --data nowhere", "neither a path that exists nor a named set"),
        ("eval --model {tiny} --data {data} --shots 15", "'blight' has 8"),
        ("eval --model {tiny} --data {data} --shots 0", "--shots must be at least 1"),
        ("eval --model {tiny} --data {data} --device tpu", "--device tpu is not available"),
        ("eval --model {tiny} --data {data} --json .", "is a folder"),
        ("meta-train --data {data} --backbone {tiny}", "too few for 10 ways"),
        ("meta-train --data {data} --backbone {tiny} --blocks 7", "between 0 and 6"),
        ("meta-train --data {data} --recipe best", "Choose from: vitrelnet"),
        ("train --recipe lenet", "--data"),
        ("predict gone.fewleaf {data}", "no classifier file at gone.fewleaf"),
        ("predict gone.fewleaf nowhere", "nowhere does not exist"),
    ],
)
def test_a_mistake_is_one_message(arguments, message, target, cli):
    printed = cli(*arguments.format(tiny=TINY_VIT, data=target).split(), status=1)
    assert message in printed.err
    errors = [line for line in printed.err.splitlines() if not line.startswith(f"{target.name}: 24 photos; ")]
    assert (printed.out, len(errors)) == ("", 1)
    assert not Path("runs").exists()


def test_the_demo(cli):
    assert "These leaves are drawn" in cli("demo", "--json", "demo.json").out
    results = json.loads(Path("demo.json").read_text())["results"]
    assert min(each["accuracy"] for each in results if each["shots"] == 5) > 0.8  # the trained relation head too
    assert "drawn leaves" in Path("runs/demo-1/report/index.html").read_text()
