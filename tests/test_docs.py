"""The manual agrees with the program, and its examples run."""

import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.cli import ROOT, call, train

import analysis
from experiment.commands import parsing
from experiment.config import layers
from experiment.config.resolve import resolve
from experiment.sweep import definition

PAGES = {str(x.relative_to(ROOT)): x for x in (ROOT / "README.md", *ROOT.glob("docs/**/*.md"))}
PREFIX = "python -m experiment "
SHORT = {"steps": "4096", "seeds": "2", "eval.episodes": "2", "eval.every": "2048"}
# They serve until Ctrl-C, or need a server that is not the test's.
ENDLESS = re.compile(r"^board|^db |--server|-m 127")
GAME = ("env=pgx/connect_four", "steps=8192", "checkpoint.policy_every=4096", "eval.episodes=2")
EARLIER_RUNS = {
    "docs/analysis.md": [("dev", "group=base")],
    "docs/games.md": [GAME, GAME],
    "docs/own-code.md": [("dev",)],
    "docs/resuming.md": [("dev", "group=base")],
}
"""What a page takes to exist. They get the ids from 12."""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.M | re.S)


def commands(page):
    lines = (x for block in blocks(page, "sh") for x in re.split(r"\n| && ", block))
    typed = (line.removeprefix(PREFIX) for line in lines if line.startswith(PREFIX))
    return [shlex.split(each, comments=True) for each in typed]


def shortened(words):
    """The same command with less work."""
    if words[0] == "resume":
        return ["steps=20480" if x.startswith("steps=") else x for x in words]
    if words[0] in ("versus", "ladder"):
        return [*words, "--games=4"]
    if words[0] == "worker":
        return [*words, "--idle=0"]
    if words[0] not in ("with", "sweep", "--queue"):
        return words
    short = SHORT | (
        {"steps": "400"} if {"algo=sac", "algo=td3", "algo=metagenrl"} & {*words} else {}
    )
    short |= {} if any(x.startswith("seeds=") for x in words) else {"seeds": "1"}
    kept = [x for x in words if x.partition("=")[0] not in short]
    return [
        *kept,
        *map("=".join, short.items()),
        *["--trials=2", "--confirm=0"] * (words[0] == "sweep"),
    ]


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=() if page == "README.md" else pytest.mark.slow)
        for page in sorted(PAGES)
        if commands(page) or blocks(page, "python")
    ],
)
def test_the_examples_of_a_page_run(page, db):
    shutil.copytree(ROOT / "examples", "examples")
    Path("my.yaml").write_text(blocks("docs/config.md", "yaml")[0])
    if page in EARLIER_RUNS:
        db.counters.insert_one({"_id": "runs", "last": 11})
        assert min(train(*each)[0] for each in EARLIER_RUNS[page]) == 12
    for words in commands(page):
        if not ENDLESS.search(" ".join(words)):
            call(*shortened(words))
    given = {"observation": np.zeros(4), "json": json, "analysis": analysis}
    for block in blocks(page, "python"):
        exec(block, given)


def test_every_example_of_a_command_is_understood():
    helps = [shlex.split(x) for name in parsing.COMMANDS for x in parsing.module_of(name).EXAMPLES]
    typed = [words for page in PAGES for words in commands(page) if words != ["--help"]]
    assert {parsing.parsed(words)[0] for words in helps + typed} == set(
        map(parsing.module_of, parsing.COMMANDS)
    )


@pytest.mark.parametrize("page", ["docs/config.md", "docs/games.md", "docs/agents/metagenrl.md"])
def test_a_config_file_in_the_manual_is_valid(page):
    Path("my.yaml").write_text(blocks(page, "yaml")[0])
    (written, _) = layers.user_layers(["my.yaml"])
    assert written.values.keys() <= resolve([written]).origins.keys()


def test_the_sweep_files_in_the_manual_are_valid():
    Path("train.py").touch()
    for block in blocks("docs/sweeps.md", "yaml"):
        Path("my.yaml").write_text(block)
        assert definition.read(Path("my.yaml")).run_cap


def test_the_reference_pages_are_current():
    for path, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert path.read_text() == text, "Run `make docs`."


def test_every_link_leads_somewhere():
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}

    for page in PAGES.values():
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page} links to {file}"
            assert not anchor or anchor in anchors(target), f"{page} links to {file}#{anchor}"
