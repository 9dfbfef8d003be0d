"""The manual's examples run, and its links lead somewhere."""

import re
import tomllib
from pathlib import Path

import pytest

from pehra.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[name].read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("name", [name for name in PAGES if blocks(name, "python")])
def test_the_python_examples_of_a_page_run_in_order(name):
    namespace = {}
    for block in blocks(name, "python"):
        exec(compile(block, name, "exec"), namespace)


@pytest.mark.parametrize("name", [name for name in PAGES if blocks(name, "toml") and name != "simulator.md"])
def test_the_examples_of_settings_are_valid(name):
    for written in map(tomllib.loads, blocks(name, "toml")):
        assert written.keys() <= {"allow", "deny"} or Settings(**written) != Settings()


def test_every_source_file_that_the_manual_names_exists():
    folders = ("benchmarks", "config", "consumer", "docs", "producer_sim", "tests")
    paths = [path.as_posix() for folder in folders for path in (ROOT / folder).rglob("*.py")]
    named = re.findall(
        r"\w[\w/]*\.py\b", "".join(page.read_text(encoding="utf-8") for page in PAGES.values())
    )
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in paths)] == []


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_to_files_and_headings(name):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", PAGES[name].read_text(encoding="utf-8")):
        target = PAGES[name].parent / (path or name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
