"""The manual's examples and the notebooks run, and its tables match the code."""

import re
import shlex
import shutil

import nbclient
import nbformat
import pytest

from fastq import Config, Phase
from fastq.request.variables import BEHAVIOUR
from tests.helpers import ROOT, VARIABLES, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")


def blocks(page, language, note=""):
    """A page's code. A comment above a block marks it as not for running as it stands."""
    found = re.findall(rf"(?:<!-- (.*) -->\n)?```{language}\n((?s:.*?))```", page.read_text(encoding="utf-8"))
    return [code for comment, code in found if comment == note]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") and page.stem != "experiments"],
    ids=lambda page: page.name,
)
def test_python_examples(page, tmp_path):
    (tmp_path / "example.py").write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    python("example.py", cwd=tmp_path)


def test_command_examples(cli):
    shutil.copytree(ROOT / "docs" / "studies", "docs/studies")
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [shlex.split(line)[1:] for line in lines if line.startswith("fastq ")]
    assert {cli(*command)[0] for command in commands} == {0}


def test_ci_runs_the_readmes_test_command():
    assert blocks(PAGES[0], "sh")[0].splitlines()[1] in (ROOT / ".ci" / "run").read_text()


def test_the_reference_lists_everything():
    for name, variable in VARIABLES.items():
        dims = ", ".join(("seed", *variable.dims))
        default = "yes" if variable.default else "in a world" if name in BEHAVIOUR else "no"
        assert f"| `{name}` | {dims} | {default} | {variable.description} |" in REFERENCE
    assert [field for field in Config().fields if f"`{field}`" not in REFERENCE] == []
    worlds = (ROOT / "docs" / "worlds.md").read_text(encoding="utf-8")
    assert [field for field in Phase.model_fields if f"`{field}`" not in worlds] == ["name"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target in re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
@pytest.mark.filterwarnings("ignore")
def test_notebooks(path, tmp_path):
    assert path.stat().st_size < 400_000
    nbclient.execute(nbformat.read(path, as_version=4), cwd=tmp_path)
