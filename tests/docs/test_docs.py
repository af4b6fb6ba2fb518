"""The manual runs, and its generated pages are current."""

import re
import shutil

import pytest
import yaml

import convspec
from convspec.language.kinds import KINDS
from convspec.support import limits
from tests.pictures.pages import run_page
from tests.support import EXAMPLES, ROOT
from tools import generate

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TESTED_APART = ("tutorial", "segmentation", "cluster")


@pytest.mark.parametrize(
    "page", [each for each in PAGES if each.stem not in TESTED_APART], ids=lambda each: each.name
)
def test_a_page_runs(page, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    run_page(page, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda each: each.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize(
    ("path", "text"), generate.files().items(), ids=lambda each: getattr(each, "name", "")
)
def test_a_generated_file_is_current(path, text):
    assert path.read_text("utf-8") == text, "run `make generate`"


@pytest.mark.parametrize("kind", KINDS)
def test_the_example_in_the_layer_reference(kind):
    source, value, result = KINDS[kind].examples[kind]
    net = convspec.load(yaml.safe_load(f"input: {source}\nlayers:\n  - {kind}: {value}"))
    assert list(net.summary().outputs["output"]) == yaml.safe_load(result)
    assert net.verify(random_weights=True).differences["output"] < 1e-5


def test_every_limit_is_stated():
    page = (ROOT / "docs/limits.md").read_text("utf-8")
    stated = [
        name for name, value in vars(limits).items() if name.isupper() and f"| {value:,} " in page
    ]
    assert stated == [name for name in vars(limits) if name.isupper()]


def test_the_pre_commit_hook_runs_check():
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text("utf-8"))
    assert (hook["entry"], hook["language"]) == ("convspec check", "python")
    assert [
        bool(re.search(hook["files"], name))
        for name in ("specs/a.yaml", "b.convspec.yml", "ci.yaml")
    ] == [True, True, False]
