"""Builds cpp_peer.cpp for this CPU and calls it."""

import ctypes
import subprocess
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np

from bench.measure import race
from bench.peers.workload import ACTIONS, DRUG, REWARD, STATES, SURGE, TRIALS, Trained

LANES = 64
TUNINGS = ("", "-funroll-loops", "-mprefer-vector-width=512", "-mprefer-vector-width=512 -funroll-loops")


@cache
def _library(tuning: str) -> ctypes.CDLL:
    source = Path(__file__).with_suffix(".cpp")
    # Not -ffast-math: linking with it turns on flush-to-zero for the whole process.
    flags = "-O3 -march=native -fno-trapping-math -ffinite-math-only -fno-signed-zeros -fopenmp -shared -fPIC"
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            ["g++", *flags.split(), *tuning.split(), source, "-o", f"{folder}/peer.so"], check=True
        )
        return ctypes.CDLL(f"{folder}/peer.so")


@cache
def best_tuning(strategy: str) -> str:
    """The flags that suit this processor."""
    times = race({tuning: partial(_run, tuning, strategy, 2**17) for tuning in TUNINGS})
    return min(times, key=times.__getitem__)


def run(strategy: str, agents: int) -> Trained:
    return _run(best_tuning(strategy), strategy, agents)


def _run(tuning: str, strategy: str, agents: int) -> Trained:
    padded = -(-agents // LANES) * LANES
    q_final = np.empty((padded, STATES, ACTIONS), np.float32)
    mean_rpe = np.empty((padded, TRIALS), np.float32)
    arrays = (a.ctypes for a in (REWARD, DRUG, SURGE, q_final, mean_rpe))
    _library(tuning).run(int(strategy == "boltzmann"), ctypes.c_long(padded), *arrays)
    return q_final[:agents], mean_rpe[:agents]
