"""What pyproject.toml promises is what the code needs."""

import re
import sys
import tomllib
from importlib.metadata import packages_distributions

import numba
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.helpers import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
LISTS = (PROJECT["dependencies"], *PROJECT["optional-dependencies"].values())
DECLARED = {canonicalize_name(each.name): each for lines in LISTS for each in map(Requirement, lines)}


def test_every_import_is_declared():
    source = "\n".join(path.read_text(encoding="utf-8") for path in (ROOT / "fastq").rglob("*.py"))
    modules = set(re.findall(r"^ *(?:import|from(?= [\w.]+ import )) (\w+)", source, re.MULTILINE))
    owners, foreign = packages_distributions(), modules - sys.stdlib_module_names - {"fastq"}
    assert "llvmlite" in foreign
    assert [name for name in foreign if not {*map(canonicalize_name, owners[name])} & {*DECLARED}] == []


def test_numba_is_bounded_above():
    tested = Version(numba.__version__)
    bounds = [Version(each.version) for each in DECLARED["numba"].specifier if each.operator == "<"]
    assert bounds and tested < min(bounds)


def test_the_cuda_extra_is_empty_where_it_has_no_wheel():
    markers = [Requirement(line).marker for line in PROJECT["optional-dependencies"]["cuda"]]
    for version, wanted in (("3.14", True), ("3.15", False)):
        assert {each.evaluate({"python_version": version, "sys_platform": "linux"}) for each in markers} == {
            wanted
        }
