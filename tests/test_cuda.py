"""Without a GPU, the kernels are simulated and compiled. With one, they must equal the CPU's."""

import re
from importlib.util import find_spec
from types import SimpleNamespace

import numba
import numpy as np
import pytest

import fastq
from fastq.engine import cpu, device
from fastq.request.variables import VARIABLES
from tests.cases import CHAINS, WORLDS, random_config
from tests.helpers import python
from tests.programs.devices import assert_devices_agree

if not find_spec("numba_cuda"):
    pytest.skip("needs the cuda extra", allow_module_level=True)

from numba import cuda

from fastq.engine import cuda as driver

EVERY_CASE = CHAINS | {name: random_config(0, *fields) for name, fields in WORLDS.items()}


def test_the_error_says_what_is_missing(monkeypatch):
    monkeypatch.setattr(cuda, "is_available", lambda: False)
    with pytest.raises(RuntimeError, match="NVIDIA GPU"):
        fastq.simulate(device="cuda")
    monkeypatch.setattr(device, "find_spec", lambda _: None)
    with pytest.raises(RuntimeError, match=r"\[cuda\]"):
        fastq.simulate(device="cuda")


def test_the_simulator_gives_the_cpus_bits(tmp_path):
    assert python("-m", "tests.programs.devices", tmp_path, NUMBA_ENABLE_CUDASIM="1").strip() == "agreed"


@pytest.fixture
def compile_ptx(monkeypatch):
    # Numba asks the card for its compute capability even when it is told.
    monkeypatch.setattr(
        "numba.cuda.dispatcher.get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0))
    )
    return lambda kernel, *arguments: cuda.compile_ptx(
        kernel.py_func, tuple(map(numba.typeof, arguments)), cc=(9, 0)
    )[0]


@pytest.mark.parametrize(
    ("name", "dtype", "in_shared"),
    [
        ("epsilon_greedy, random ties", "float32", True),
        ("walk, sarsa, boltzmann", "float32", False),
        ("sweep, expected_sarsa, epsilon_greedy", "float32", True),
        ("boltzmann, first ties", "float64", True),
    ],
)
def test_kernels_compile_for_compute_capability_9(name, dtype, in_shared, compile_ptx, monkeypatch):
    launches = {}
    monkeypatch.setattr(cpu, "_launch", lambda spec, job, *_: launches.update({spec: job}))
    fastq.simulate(EVERY_CASE[name].replace(dtype=dtype), seeds=2, record=VARIABLES)
    assert len(launches) == 2
    for spec, job in launches.items():
        kernel = driver.kernel_for(type(spec)(**vars(spec) | {"width": 1, "stride": driver.BLOCK}), in_shared)
        ptx = compile_ptx(kernel, np.empty(1, dtype), 0, job, 0)
        assert ".target sm_90" in ptx
        assert ("ld.shared" in ptx) == in_shared
        assert (".f64" in ptx) == (dtype == "float64")
        # A multiply with no rounding mode may be fused, and an approximation is not IEEE.
        assert not re.search(r"\bmul\.f\d\d|\.approx|\.ftz|div\.full", ptx)


@pytest.mark.parametrize("dtype", ["float32", "int32", "bool"])
def test_helper_kernels_compile(dtype, compile_ptx):
    values = np.empty((2, 2), dtype, order="F")
    assert "st.global" in compile_ptx(driver.transpose, values, values.T)
    assert "st.global.f64" in compile_ptx(driver.measure_all, values, 0, np.empty((3, 1, 1, 1)))


@pytest.mark.skipif(not cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", EVERY_CASE)
def test_the_gpu_gives_the_cpus_bits(name, dtype):
    assert_devices_agree(EVERY_CASE[name].replace(dtype=dtype), seeds=3001)
