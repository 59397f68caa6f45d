"""Run the examples of every page, in order, in a folder that holds a copy of fixtures/.

A `python` block is run. In a `console` block each `$ ` line is run, and the lines shown below
it must be among those that it prints; `...` stands for any others. A command that should fail
ends in `# exits N`.
"""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OPTIONAL = {"torch", "torchmetrics", "transformers", "lightning", "pandas", "dask", "distributed"}


def run_console(block):
    for step in re.split(r"^\$ ", block.replace(" \\\n", " "), flags=re.MULTILINE)[1:]:
        command, *shown = step.splitlines()
        done = subprocess.run(command, shell=True, capture_output=True, text=True)
        status = re.search(r"# exits (\d+)", command)
        assert done.returncode == (int(status[1]) if status else 0), f"{command}\n{done.stderr}"
        printed = {line.strip() for line in (done.stdout + done.stderr).splitlines()}
        unseen = [line for line in shown if line.strip() not in {*printed, "", "..."}]
        assert not unseen, f"{command} printed:\n{done.stdout}{done.stderr}"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "fixtures", tmp_path / "fixtures")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    blocks = BLOCK.findall(page.read_text("utf-8"))
    for name in OPTIONAL:
        if any(re.search(rf"(import|from) {name}\b|adapters\.{name}", code) for _, code in blocks):
            pytest.importorskip(name)
    names = {"__name__": "example"}
    for language, code in blocks:
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            run_console(code)


def test_links_between_pages_lead_somewhere():
    broken = [
        (page.name, target)
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
        if not (page.parent / target).exists()
    ]
    assert broken == []


def test_links_to_sections_lead_to_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text("utf-8").lower(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}

    broken = [
        (page.name, name, anchor)
        for page in PAGES
        for name, anchor in re.findall(r"\]\(([\w./]*)#([^)]+)", page.read_text("utf-8"))
        if anchor not in anchors(page.parent / (name or page.name))
    ]
    assert broken == []


def test_the_reference_is_current():
    """If not: python docs/make_reference.py"""
    maker = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))
    assert maker["PAGE"].read_text("utf-8") == maker["page"]()
