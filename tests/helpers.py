import os
import subprocess
import sys
from pathlib import Path

from fastq.cli.summary import as_table, summarise
from fastq.models import TD
from fastq.request.variables import variables_of

VARIABLES = variables_of([TD])
DEFAULT_RECORD = [name for name, variable in VARIABLES.items() if variable.default]
ROOT = Path(__file__).parent.parent


def python(*arguments, cwd=ROOT, **environment):
    """The output of a new Python process, which must succeed."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def assert_same_bits(left, right):
    assert set(left.data_vars) == set(right.data_vars)
    for name in left.data_vars:
        assert (left[name].dims, left[name].dtype) == (right[name].dims, right[name].dtype), name
        # NaN is compared as NaN, because processors differ in the bits that they give it.
        assert left[name].fillna(-7).values.tobytes() == right[name].fillna(-7).values.tobytes(), name


def summary_table(result):
    return as_table(summarise(result))
