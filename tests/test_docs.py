"""The manual's examples run, and what it points to exists.

A page's Python blocks and napari-reg commands run from top to bottom, among the files of
manual_files.py. Python starts with `nr`, `fixed`, `moving` and `result` from the README's example.
"""

import contextlib
import re
import shlex
import shutil
from itertools import pairwise
from pathlib import Path
from typing import get_args
from urllib.parse import unquote, urlsplit

import manual_files
import pytest
import typer
from batch.cores import Threads
from markdown_it import MarkdownIt
from typer.testing import CliRunner

import napari_reg as nr
from napari_reg.cli import app
from napari_reg.similarity import Measure
from napari_reg.stages import STAGES

ROOT = Path(__file__).parents[1]
CLI = typer.main.get_command(app)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

COMMAND = re.compile(r"^(?:napari-reg|python scripts/run\.py(?! test| setup)) (.*)", re.MULTILINE)
# These wait for a person, a cluster or a download.
ONLY_PARSED = re.compile(r"^(gui|review|demo)\b|scheduler|xfeat")
# These take minutes as written.
SHORTER_COMMANDS = {"train": ["--steps", "1"], "tune": ["--evaluations", "2"]}
SHORTER_PYTHON = {r"\bsteps=\d{4,}": "steps=1", r"\bevaluations=\d+": "evaluations=2"}
OTHER_OPTIONS = "--help", "--resources"  # click's and dask's


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("napari_reg.batch.running.LocalWorkers", Threads)
        with contextlib.chdir(folder):
            manual_files.write_all()
        yield folder


@each_page
def test_the_examples_run(page, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    fixed, moving = nr.read_image("shg.tif"), nr.read_image("he.tif")
    result = nr.load_result("result").with_images(fixed, moving)
    names = {"__name__": "__main__", "nr": nr, "fixed": fixed, "moving": moving, "result": result}

    for block in tokens(page, "fence"):
        assert block.info, f"the block at line {block.map[0] + 1} names no language"
        if block.info == "python":
            run_python(block, page, names)
        elif block.info == "sh":
            for command in COMMAND.findall(block.content.replace("\\\n", " ")):
                run_command(command)


@each_page
def test_links_and_images_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target.name} has no #{anchor}"


@each_page
def test_names_paths_and_options_in_the_text_exist(page):
    for code in tokens(page, "code_inline"):
        assert set(re.findall(r"\bnr\.(\w+)", code.content)) <= set(dir(nr))
        for path in re.findall(r"\b(?:benchmarks|scripts|src|tests)/[\w/.]+", code.content):
            assert (ROOT / path).exists()
        if code.content.startswith(("--", "napari-reg ")):
            assert set(re.findall(r"--[\w-]+", code.content)) <= {*options(CLI), *OTHER_OPTIONS}


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("methods.md", [*nr.PRESETS, *STAGES, *get_args(Measure)]),
        ("architecture.md", [path.stem for path in ROOT.glob("src/napari_reg/[!_]*.py")]),
        ("architecture.md", [path.parent.name for path in ROOT.glob("src/*/*/__init__.py")]),
    ],
)
def test_the_overviews_are_complete(page, names):
    assert set(names) <= {code.content for code in tokens(ROOT / "docs" / page, "code_inline")}


def test_the_readme_lists_every_page_and_no_picture_is_unused():
    assert set(PAGES[1:]) <= {target for target, _ in links(PAGES[0])}
    assert set(ROOT.glob("docs/images/*")) <= {path for page in PAGES for path, _ in links(page)}


def run_python(block, page, names):
    source = "\n" * (block.map[0] + 1) + block.content  # so that a traceback shows the page's line
    for long, short in SHORTER_PYTHON.items():
        source = re.sub(long, short, source)
    code = compile(source, page, "exec")
    if not ONLY_PARSED.search(source):
        exec(code, names)


def run_command(line):
    command, *rest = shlex.split(line, comments=True)
    if ONLY_PARSED.search(line):
        CLI.commands[command].make_context(command, rest)
        return
    arguments = [command, *rest, *SHORTER_COMMANDS.get(command, [])]
    outcome = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert outcome.exit_code == 0, f"napari-reg {line}\n{outcome.output}"


def options(command):
    for parameter in command.params:
        yield from (*parameter.opts, *parameter.secondary_opts)
    for own in getattr(command, "commands", {}).values():
        yield from options(own)


def parsed(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def tokens(page, *kinds):
    everything = (own for token in parsed(page) for own in (token, *(token.children or ())))
    return [token for token in everything if token.type in kinds]


def links(page):
    """Return the file and the anchor of each link and image within the project."""
    found = tokens(page, "link_open", "image")
    urls = (urlsplit(token.attrGet("href") or token.attrGet("src")) for token in found)
    return [
        ((page.parent / unquote(url.path or page.name)).resolve(), url.fragment)
        for url in urls
        if not url.scheme
    ]


def anchors(page):
    """Return the anchors that GitHub gives a page's headings."""
    found = parsed(page)
    headings = (text for tag, text in pairwise(found) if tag.type == "heading_open")
    return {re.sub(r"[^\w -]", "", text.content).lower().replace(" ", "-") for text in headings}
