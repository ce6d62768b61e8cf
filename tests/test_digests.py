"""Seeds give the bits that they gave in version 0.1.0."""

import json

import pytest

from tests.helpers import ROOT
from tests.programs.digests import REQUESTS, digest

RELEASED = json.loads((ROOT / "tests" / "digests.json").read_text())


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", REQUESTS)
def test_released_bits(name, dtype):
    assert digest(name, dtype) == RELEASED[f"{name}, {dtype}"]
