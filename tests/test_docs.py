"""Runs each page's code blocks in order, on drawn leaves, with the recipes shrunk."""

import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fewleaf.backbones import BACKBONES
from fewleaf.cli import build_parser
from fewleaf.data.catalogue import CATALOGUE, folder_of
from fewleaf.data.drawn import MARKER, draw_collection, draw_leaf
from fewleaf.heads import HEADS
from fewleaf.training.meta_recipes import META_RECIPES
from fewleaf.training.recipes import RECIPES
from tests.support import QUICK, TINY_VIT

ROOT = Path(__file__).parents[1]
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```" in page.read_text("utf-8")]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root, symptoms = tmp_path_factory.mktemp("docs"), ["healthy", "rust", "blight"]
    for seed, (name, count) in enumerate(
        {"support": 3, "checked": 4, "leaves": 21, "pretraining": 11, "named": 31}.items()
    ):
        (draw_collection(root / name, ["oval"], symptoms, count, seed) / MARKER).unlink()
    draw_collection(root / "more", ["oval"], ["mildew"], 2)
    shutil.copytree(root / "checked/rust", root / "card")
    for part in ("images", "masks"):
        (root / "masked" / part).mkdir(parents=True)
    picture, mask = draw_leaf("oval", "rust", np.random.default_rng(0))
    picture.save(root / "masked/images/a.jpg")
    Image.fromarray(mask).save(root / "masked/masks/a.png")
    for seed, visit in enumerate(("2026-06-03/A1", "2026-06-03/A2", "2026-06-17/A1", "2026-06-17/A2"), 10):
        (root / "field" / visit).mkdir(parents=True)
        for symptom in symptoms:
            draw_leaf("oval", symptom, np.random.default_rng(seed))[0].save(root / "field" / visit / f"{symptom}.jpg")
    (root / "plots.csv").write_text("plot,block,treatment\nA1,1,control\nA2,1,copper\n")
    for name, pattern in (("taught.csv", "*/A1/*"), ("checked.csv", "*03/A2/*")):
        lines = (f"{path.relative_to(root)},{path.stem}\n" for path in sorted((root / "field").glob(pattern)))
        (root / name).write_text("path,label\n" + "".join(lines))
    return root


@pytest.fixture
def shrunk(photos, monkeypatch, empty_cache):
    shutil.copytree(photos, ".", dirs_exist_ok=True)
    for name in CATALOGUE:
        shutil.copytree(photos / ("pretraining" if name == "plantvillage" else "named"), folder_of(name))
        counts = {folder.name: len(list(folder.iterdir())) for folder in folder_of(name).iterdir()}
        monkeypatch.setitem(CATALOGUE, name, replace(CATALOGUE[name], counts=counts))
    small = {name: replace(META_RECIPES[name], **QUICK) for name in META_RECIPES}
    monkeypatch.setattr(META_RECIPES, "_parts", small)
    stand_ins = {name: RECIPES[name].backbone if RECIPES[name].backbone in BACKBONES else TINY_VIT for name in RECIPES}
    small = {name: replace(RECIPES[name], backbone=stand_ins[name], size=64, epochs=1) for name in RECIPES}
    monkeypatch.setattr(RECIPES, "_parts", small)
    for registry in (HEADS, BACKBONES):
        monkeypatch.setattr(registry, "_parts", dict(registry._parts))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_blocks_run(page, shrunk, cli):
    names = {}
    for language, code in re.findall(r"```(\w*)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        if language == "python":
            if "learn2learn" in code:
                pytest.importorskip("learn2learn")
            exec(code, names)
        elif language == "sh":
            for program, *arguments in (shlex.split(line, comments=True) for line in code.splitlines()):
                assert program in ("fewleaf", "make")  # .ci/run runs the make targets
                if program == "fewleaf":
                    cli(*arguments)
        elif language != "text":  # these need Windows or a cluster
            assert language in ("bat", "slurm")
            for arguments in re.findall(r"fewleaf (.*)", code):
                build_parser().parse_args(shlex.split(arguments))


@pytest.mark.parametrize("page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = (page.parent / file if file else page).read_text("utf-8", "replace")
        headings = re.findall(r"^#+ (.*)", target, re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
