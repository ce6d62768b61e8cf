import os

import matplotlib
import matplotlib.pyplot as plt
import pytest
from hypothesis import settings

from fastq.cli import main

matplotlib.use("agg")
os.environ["MPLBACKEND"] = "agg"
settings.register_profile("fastq", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("fastq")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs `fastq ...` in an empty folder, and returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            main(list(map(str, arguments)))
        except SystemExit as stop:
            return stop.code, *capsys.readouterr()
        return 0, *capsys.readouterr()

    return run
