"""No command destroys a file."""

import argparse
import json
import os
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fewleaf import FewShotClassifier, load_collection
from fewleaf.cli import INPUTS, build_parser
from fewleaf.diagnosis import taught
from fewleaf.outputs import FOLDER
from tests.support import QUICK, TINY_VIT, flags, noise_photo


def commands(parser, words=()):
    yield words, parser
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, command in action.choices.items():
                yield from commands(command, (*words, name))


OUTPUTS = [
    pytest.param(words, parser, name, kind, id=f"{' '.join(words)} --{name}")
    for words, parser in commands(build_parser())
    for name, kind in (parser.get_default("outputs") or {}).items()
]


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.suffix != ".lock"}


def with_inputs(parser, given, besides):
    """The options that a command needs, and those that name an input."""
    for action in parser._actions:
        if action.dest != besides and (action.required or action.dest in ("data", "model")):
            yield from (*action.option_strings[:1], given if action.dest in INPUTS else "new")


@pytest.mark.parametrize(("words", "parser", "name", "kind"), OUTPUTS)
def test_every_output_spares_the_users_files(words, parser, name, kind, cli):
    def refused(given, output, *more):
        printed = cli(*words, *with_inputs(parser, given, name), f"--{name}", output, *more, status=1)
        assert everything() == before
        return printed.err

    Path("site").mkdir()
    Path("site/index.html").write_text("<title>My trial</title>")
    Path("labels.csv").write_text("image,label\ncard/a.jpg,rust\n")
    Path("run.json").write_text(json.dumps({"format": "fewleaf-run"}))
    noise_photo(Path("card/a.jpg"), 0)
    os.symlink("labels.csv", "link")
    before = everything()
    if kind.files_in:
        assert "not a folder" in refused("card", "labels.csv", "--overwrite")
        assert kind is FOLDER or "index.html exists" in refused("card", "site")
        return
    for theirs in ("labels.csv", "run.json", "link"):
        assert "--overwrite" in refused("card", theirs)
    assert "never replaced" in refused("site", "card/a.jpg", "--overwrite")
    if words != ("demo",):  # which reads nothing
        assert "also an input" in refused("labels.csv", "link", "--overwrite")


def test_every_path_is_an_input_or_an_output():
    for words, parser in commands(build_parser()):
        paths = {action.dest for action in parser._actions if action.type is Path and action.option_strings}
        assert paths <= {*INPUTS, *(parser.get_default("outputs") or ())}, words


@pytest.fixture
def classifier(target, cli):
    for name in ("rust", "healthy"):
        shutil.copytree(target / name, f"leaves/{name}", ignore=shutil.ignore_patterns("00[3-9].jpg"))
    cli("fit", "--data", "leaves", "--model", TINY_VIT, "--out", "c.fewleaf")
    return Path("c.fewleaf")


def test_our_outputs_are_replaced_by_their_own_command_and_never_read_as_data(classifier, source, cli):
    shutil.copytree(source / "rust", "leaves/rust", dirs_exist_ok=True)
    shutil.copytree(source / "healthy", "leaves/healthy", dirs_exist_ok=True)
    before = load_collection("leaves")
    cli("meta-train", "--data", source, "--out", "leaves/run", *flags(QUICK))
    scoring = ["--model", TINY_VIT, "--data", "leaves", "--shots", 1, "--queries", 2, "--episodes", 3]
    for _ in range(2):
        cli("predict", classifier, "leaves", "--csv", "leaves/p.csv", "--json", "p.json", "--explain", "leaves/why")
        cli("test", classifier, "--data", "leaves", "--json", "t.json", "--report", "leaves/report")
        cli("eval", *scoring, "--csv", "leaves/e.csv", "--latex", "e.tex", "--json", "e.json")
        cli("data", "audit", "leaves", "--model", "none", "--json", "a.json")
    assert load_collection("leaves").photos == before.photos
    assert len(json.loads(Path("p.json").read_text())["photos"]) == len(before)
    assert "own answers" in cli("test", classifier, "--data", "leaves/p.csv", status=1).err
    assert "--overwrite" in cli("eval", *scoring, "--json", "t.json", status=1).err
    assert "never replaced" in cli("eval", *scoring, "--report", "leaves/why", status=1).err
    cli("eval", *scoring, "--json", "t.json", "--overwrite")


@pytest.mark.parametrize("output", ["predict --csv", "predict --json", "predict --summary", "eval --latex"])
def test_an_output_that_the_user_corrected_is_theirs(output, classifier, target, cli):
    word, flag = output.split()
    scoring = ["--model", TINY_VIT, "--data", target, "--shots", 1, "--queries", 2, "--episodes", 3]
    command = [word, *([classifier, "leaves"] if word == "predict" else scoring), flag, "result"]
    cli(*command)
    written = Path("result").read_bytes()
    corrected = written.replace(b"rust", b"scab").replace(b"target", b"field")
    Path("result").write_bytes(corrected)
    assert "result has been edited" in cli(*command, status=1).err
    assert Path("result").read_bytes() == corrected
    cli(*command, "--overwrite")
    cli(*command)
    assert Path("result").read_bytes() == written


def test_two_lessons_at_once_are_both_kept_and_so_is_the_mode(classifier, source):
    classifier.chmod(0o600)
    for name in ("mildew", "blight"):
        shutil.copytree(source / name, f"{name}/{name}")
    lessons = [[sys.executable, "-m", "fewleaf", "fit", "--add", classifier, "--data", n] for n in ("mildew", "blight")]
    assert list(ThreadPoolExecutor().map(subprocess.call, lessons)) == [0, 0]
    assert FewShotClassifier.load(classifier).classes_.tolist() == ["blight", "healthy", "mildew", "rust"]
    assert stat.S_IMODE(classifier.stat().st_mode) == 0o600


def test_photos_that_are_held_already_do_not_count_against_the_limit(classifier, target, cli, monkeypatch):
    monkeypatch.setattr(taught, "MAX_EXAMPLES", 7)
    shutil.copy(target / "rust/003.jpg", "leaves/rust")
    assert "7 photos" in cli("fit", "--data", "leaves", "--add", classifier).out
    assert "at most 7" in cli("fit", "--data", target, "--add", classifier, status=1).err


def test_files_are_written_though_nobody_reads_the_output(classifier, target):
    command = [sys.executable, "-m", "fewleaf", "test", classifier, "--data", "leaves", "--json", "t.json"]
    shutil.copy(target / "rust/007.jpg", "leaves/rust")
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert json.loads(Path("t.json").read_text())["photos"] == 1


def test_a_full_disk_names_the_file_and_keeps_the_old_one(classifier, target, cli):
    resource, before = pytest.importorskip("resource"), classifier.read_bytes()
    shutil.copytree(target / "blight", "more/blight")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before), limits[1]))
    try:
        printed = cli("fit", "--data", "more", "--add", classifier, status=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "File too large: 'c.fewleaf'" in printed.err
    assert classifier.read_bytes() == before
