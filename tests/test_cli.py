import sys
from pathlib import Path

import pandas as pd
import pytest

import fastq
from fastq.cli import main
from fastq.cli.study import read_study
from fastq.request.request import Request
from tests import test_store
from tests.helpers import ROOT, assert_same_bits, contents

CLEAN = """\
seeds = 20
record = ["found_natural", "q_final"]

[config]
exploration_strategy = "epsilon_greedy"
if_natural = true

[sweep]
alpha = [0.1, 0.2]
"""


@pytest.fixture
def study(tmp_path):
    path = tmp_path / "study.toml"
    path.write_text(CLEAN)
    return path


def assert_one_line_error(outcome, message):
    status, _, errors = outcome
    assert status not in (0, None)
    assert errors.count("\n") == 1
    assert message in errors


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("epsilon_greedy", "Epsilon-Greedy"),
        CLEAN.replace("seeds = 20", "seeds = 2e1  # café"),
        CLEAN.replace("true", '"yes"'),
        CLEAN.replace("\n", " \t\n\t").strip(),
    ],
)
def test_files_as_people_save_them(study, text):
    clean = Request(**read_study(study)).to_dict()
    study.write_bytes(text.encode())
    assert Request(**read_study(study)).to_dict() == clean


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("if_natural = true", "epsilom = 0.2").encode(), "did you mean 'epsilon'"),
        (CLEAN.replace("alpha", "epsilom").encode(), "did you mean 'epsilon'"),
        (CLEAN.replace("seeds", "seed").encode(), "did you mean 'seeds'"),
        (CLEAN.replace("true", "True").encode(), "line 6"),
        (CLEAN.replace('"epsilon_greedy"', "“greedy”").encode(), "line 5"),
        (CLEAN.replace("0.1, 0.2", "0,1, 0,2").encode(), "alpha"),
        ((CLEAN + "seeds = 5").encode(), "seeds belongs at the top"),
        (("gamma = 0.5\n" + CLEAN).encode(), "gamma belongs under"),
        (CLEAN.encode("utf-16"), "save the file as UTF-8"),
        (b"", "is empty"),
        (b"config = 3", "must be a table"),
        (b"record = 3", "record"),
        (b"[sweep]\nalpha = {dims = 3, values = [1]}", "alpha"),
        (b"seeds = 1_000_000_000", "reduce="),
    ],
)
def test_faulty_files(cli, study, content, message):
    study.write_bytes(content)
    assert_one_line_error(cli("run", study, "--out", "out.nc"), message)
    assert not Path("out.nc").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("reproduce --seeds 0", "--seeds"),
        ("reproduce --seeds many", "--seeds"),
        ("reproduce --out study.toml", "is a file"),
        ("audit --sedes 5", "--seeds"),
        ("rerun", "No such command"),
        ("run missing.toml --out a.zarr", "does not exist"),
        ("run study.toml", "--out"),
        ("run study.toml --out study.toml", "holds something else"),
        ("run study.toml --out study.toml/a.nc", "not a writable folder"),
        ("run study.toml --out a.zarr --set alpha", "alpha=0.2"),
        ("run study.toml --out a.zarr --set alpha=7", "alpha: must be"),
        ("run study.toml --out a.csv", "end its name in .zarr"),
        ("show study.toml", "not a fastq result"),
        ("show .", "not a fastq result"),
    ],
)
def test_bad_arguments(cli, study, tmp_path, arguments, message):
    before = contents(tmp_path)
    assert_one_line_error(cli(*arguments.split()), message)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("out", ["a.zarr", "a.nc"])
def test_run_with_overrides(cli, study, out):
    command = ["run", study, "--out", out, "--seeds", 5, "--set", "alpha=0.3", "--set", "tie_break=first"]
    command += ["--set", "sweep.gamma=[0.5, 0.9]"]
    assert cli(*command)[0] == cli(*command)[0] == 0
    assert_one_line_error(cli(*command, "--set", "epsilon=0.5"), "config.epsilon is 0.1 there and 0.5 here")
    config = fastq.Config(if_natural=True, alpha=0.3, tie_break="first")
    expected = fastq.simulate(
        config, seeds=5, sweep={"gamma": [0.5, 0.9]}, record=["found_natural", "q_final"]
    )
    with fastq.open(out) as saved:
        assert_same_bits(saved, expected)


def test_a_selection_is_not_taken_for_the_result(cli, study):
    fastq.simulate(**read_study(study)).isel(seed=[0]).to_netcdf("part.nc")
    assert_one_line_error(cli("run", study, "--out", "part.nc"), "only a part")
    assert "a selection from 40 agents" in cli("show", "part.nc")[1]


def test_a_dry_run_writes_nothing(cli, study):
    status, output, _ = cli("run", study, "--out", "a.zarr", "--dry-run", "--seeds", 10**9)
    assert status == 0
    assert "2,000,000,000 agents, 242.0 GB" in output
    assert "About " in output
    assert not Path("a.zarr").exists()


@pytest.mark.parametrize("name", test_store.AWKWARD)
def test_show_writes_the_study_that_runs_it_again(cli, name):
    result = fastq.simulate(**test_store.AWKWARD[name], store="a.zarr")
    assert cli("show", "a.zarr", "--study", "again.toml", "--csv", "a.csv")[0] == 0
    assert cli("run", "again.toml", "--out", "b.zarr")[0] == 0
    assert_same_bits(fastq.open("b.zarr"), result)
    assert fastq.open("b.zarr").attrs == result.attrs


def test_show_summarises(cli, study):
    cli("run", study, "--out", "a.zarr")
    status, output, _ = cli("show", "a.zarr", "--csv", "a.csv")
    assert (status, "Finished: 40 agents" in output) == (0, True)
    table = pd.read_csv("a.csv").query("variable == 'found_natural'")
    assert table["mean"].tolist() == pytest.approx(fastq.open("a.zarr").found_natural.mean("seed").values)
    assert_one_line_error(cli("show", "a.zarr", "--csv", study), "holds something else")
    assert study.read_text() == CLEAN


def test_show_reports_progress(cli, tmp_path):
    test_store.interrupt(tmp_path / "a.zarr")
    assert "Unfinished: 2,048 of 8,000 agents (26%)" in cli("show", "a.zarr")[1]


def test_users_text_stays_text(cli):
    name = "=1+1 [bold]"
    world = fastq.World(transitions=[{"state": name, "action": "@go", "terminal": True, "reward": -1}])
    fastq.simulate(fastq.Config(world=world), seeds=2, record=["q_final"], store="a.zarr")
    assert name in cli("show", "a.zarr", "--csv", "a.csv")[1].split("Over seeds")[1]
    row = pd.read_csv("a.csv").iloc[0]
    assert (row["state"], row["action"], round(row["mean"])) == (f"'{name}", "'@go", -1)


@pytest.mark.parametrize("path", sorted((ROOT / "docs" / "studies").iterdir()), ids=lambda path: path.stem)
def test_example_studies(cli, path):
    assert cli("run", path, "--seeds", 10, "--out", "a.zarr")[0] == 0
    assert fastq.open("a.zarr").sizes["seed"] == 10


@pytest.mark.parametrize(
    "name", ["a::b", "http::x/y", "ε [1]*?", "50% #1 &c", "~/home", "~nobody-of-that-name"]
)
def test_ordinary_paths_work_in_every_argument(cli, study, tmp_path, monkeypatch, name):
    monkeypatch.setenv("HOME", str(tmp_path))
    for out in (f"{name}/a.zarr", f"{name}.nc"):
        assert cli("run", study, "--out", out)[0] == 0
        assert cli("show", out, "--csv", f"{name}.csv", "--study", f"{name}.toml")[0] == 0
        with fastq.open(out) as saved:
            assert_same_bits(saved, fastq.simulate(**read_study(study)))
    assert cli("run", f"{name}.toml", "--out", f"{name}/a.zarr")[0] == 0
    assert not Path("~").exists()


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (f"new/{'x' * 300}.zarr", "too long"),
        (f"new/{'x' * 300}.nc", "too long"),
        ("back\\slash/a.nc", "cannot be written"),
        ("s3://bucket/a.nc", "a path on this machine"),
        ("s3://bucket/a.zarr", "a path on this machine"),
    ],
    ids=range(5),
)
@test_store.posix_only
def test_other_paths_are_refused_before_the_run(cli, study, tmp_path, out, message):
    before = contents(tmp_path)
    with test_store.counting() as regions:
        assert_one_line_error(cli("run", study, "--out", out), message)
    assert (regions, contents(tmp_path)) == ([], before)


def test_output_in_a_windows_code_page(monkeypatch, tmp_path):
    world = fastq.World(transitions=[{"state": "ε é 猫", "action": "go", "terminal": True}])
    fastq.simulate(fastq.Config(world=world), seeds=2, record=["q_final"], store=tmp_path / "λ.zarr")
    with (tmp_path / "piped").open("w", encoding="cp1252") as piped:
        monkeypatch.setattr(sys, "stdout", piped)
        main(["show", str(tmp_path / "λ.zarr")])
    assert (tmp_path / "piped").read_text("cp1252").count(r"epsilon é \u732b") >= 2
