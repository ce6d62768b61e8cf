"""Without a GPU, the kernels are simulated and compiled. With one, they must equal the CPU's."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from types import SimpleNamespace

import numba
import pytest

import fastq
from fastq.compiler.kernels import arguments_of
from fastq.engine import device
from fastq.engine.cpu import Cpu
from fastq.request.request import Request
from fastq.request.variables import variables_of
from fastq.run.runner import Runner
from tests.cases import CHAINS, MODELS, WORLDS, random_config
from tests.helpers import python
from tests.programs.devices import assert_devices_agree

if not find_spec("numba_cuda"):
    pytest.skip("needs the cuda extra", allow_module_level=True)

from numba import cuda

from fastq.engine import cuda as driver

EVERY_CASE = CHAINS | MODELS | {name: random_config(0, *fields) for name, fields in WORLDS.items()}


def test_the_error_says_what_is_missing(monkeypatch):
    monkeypatch.setattr(cuda, "is_available", lambda: False)
    with pytest.raises(RuntimeError, match="NVIDIA GPU"):
        fastq.simulate(device="cuda")
    monkeypatch.setattr(device, "find_spec", lambda _: None)
    with pytest.raises(RuntimeError, match=r"\[cuda\]"):
        fastq.simulate(device="cuda")


@pytest.mark.parametrize(("chosen", "used"), [(None, 0), (0, 0), (1, 1)])
def test_threads_use_the_callers_gpu(chosen, used, monkeypatch):
    class Gpus(threading.local):  # as in CUDA, each thread has a selection of its own
        current = None

    gpus = Gpus()
    monkeypatch.setattr(cuda, "gpus", gpus)
    monkeypatch.setattr(cuda, "is_available", lambda: True)
    monkeypatch.setattr(cuda, "select_device", lambda id: setattr(gpus, "current", SimpleNamespace(id=id)))
    monkeypatch.setattr(cuda, "stream", lambda: gpus.current.id if gpus.current else 0)
    if chosen is not None:
        cuda.select_device(chosen)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(device.find_device("cuda")).result().stream == used


def test_the_simulator_gives_the_cpus_bits(tmp_path):
    assert python("-m", "tests.programs.devices", tmp_path, NUMBA_ENABLE_CUDASIM="1").strip() == "agreed"


@pytest.fixture
def ptx_of(monkeypatch):
    """The PTX of each kernel that a request needs."""
    # Numba asks the card for its compute capability even when it is told.
    monkeypatch.setattr(
        "numba.cuda.dispatcher.get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0))
    )

    def compile_all(config, in_shared, **arguments):
        found = []

        class Compiling(Cpu):
            arrange = driver.Cuda.arrange

            def run(self, spec, rows, job, agents):
                signature = getattr(numba, spec.target.real)[::1], numba.int64, numba.int64[::1], numba.int64
                thread = driver.thread_for(spec, arguments_of(job), in_shared)
                found.append(cuda.compile_ptx(thread, signature, cc=(9, 0))[0])

        Runner(Request(config, **arguments), Compiling).compile()
        return found

    return compile_all


@pytest.mark.parametrize(
    ("name", "dtype", "in_shared"),
    [
        ("epsilon_greedy, random ties", "float32", True),
        ("walk, sarsa, boltzmann", "float32", False),
        ("sweep, expected_sarsa, epsilon_greedy", "float32", True),
        ("boltzmann, first ties", "float64", True),
        ("Everything", "float32", True),
        ("Planner", "float32", False),
    ],
)
def test_kernels_compile_for_compute_capability_9(name, dtype, in_shared, ptx_of):
    config = EVERY_CASE[name].replace(dtype=dtype)
    kernels = ptx_of(
        config, in_shared, record=variables_of([type(config.model)]), sweep={"alpha": [0.1, 0.2]}
    )
    assert len(kernels) == 2
    for ptx in kernels:
        assert ".target sm_90" in ptx
        assert ("ld.shared" in ptx) == in_shared
        assert (".f64" in ptx) == (dtype == "float64")
        # A multiply with no rounding mode may be fused, and an approximation is not IEEE.
        assert not re.search(r"\bmul\.f\d\d|\.approx|\.ftz|div\.full", ptx)


def test_the_sums_of_reduce_compile(ptx_of):
    _, *sums = ptx_of(fastq.Config(), True, reduce=["q_final", "found_natural", "steps"])
    assert [bool(re.search(r"st\.(global\.)?f64", ptx)) for ptx in sums] == [True] * 3


@pytest.mark.skipif(not cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", EVERY_CASE)
def test_the_gpu_gives_the_cpus_bits(name, dtype):
    assert_devices_agree(EVERY_CASE[name].replace(dtype=dtype), seeds=3001)
