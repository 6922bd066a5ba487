import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest

from service.harness import PROGRAMS, ROOT, environment, example, run_censel

MROZ = ROOT / "examples" / "mroz.csv"
TOBIT = (example("tobit")["model"]["formula"], "--model", "tobit", "--left", "0")


def test_fit_prints_a_table_and_writes_a_report(tmp_path):
    run = run_censel("fit", MROZ, *TOBIT, "--effects", "censored_mean", "--report", tmp_path / "fit.md")

    # Wooldridge, Introductory Econometrics, table 17.2.
    assert "80.6" in next(line for line in run.stdout.splitlines() if "educ" in line and "~" not in line)
    assert "nwifeinc" in (tmp_path / "fit.md").read_text()
    assert run.returncode == 0


def test_options_add_to_a_request_and_json_is_what_the_service_returns(server):
    run = run_censel("fit", "--request", ROOT / "examples" / "tobit.json", "--replications", 50, "--seed", 3, "--json")

    request = example("tobit") | {"inference": {"type": "bootstrap", "replications": 50, "seed": 3}}
    assert json.loads(run.stdout) == server.http.post("/v1/fits", json=request).json()


def test_compare_sets_a_model_beside_its_rivals():
    run = run_censel("compare", MROZ, "hours ~ educ + age", *TOBIT[1:], "--replications", 30, "--seed", 1)

    assert all(name in run.stdout for name in ("OLS", "Tobit", "CLAD"))


def test_simulate_shows_progress_on_a_terminal():
    screen, terminal = pty.openpty()
    design = ["--design", "probit_selection", "rows=200", "rho=0.4"]
    command = [PROGRAMS / "censel", "simulate", *design, "--replications", "20", "--json"]
    shown = b""

    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=terminal, env=environment() | {"TERM": "xterm"}
    ) as run:
        os.close(terminal)
        with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as output:
            while block := output.read(4096):
                shown += block
        summaries = json.load(run.stdout)["summaries"]

    assert b"20/20" in shown
    assert {row["estimator"] for row in summaries} == {"probit_selection", "subsample_probit", "full_sample_probit"}


def test_a_level_cannot_command_the_terminal(tmp_path):
    (tmp_path / "a.csv").write_text("y,g\n1,a\n2,a\n4,b\x1b[2J\n6,b\x1b[2J\n")

    run = run_censel("fit", tmp_path / "a.csv", "y ~ g", "--model", "ols")

    assert "[2J" in run.stdout
    assert "\x1b" not in run.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((MROZ, "hours ~ edcu", "--model", "ols"), "Did you mean 'educ'?"),
        ((MROZ, "hours ~ educ", "--model", "ols", "--left", "0"), "model.left"),
        (("absent.csv", *TOBIT), "absent.csv"),
        ((MROZ, *TOBIT, "--report", "fit.pdf"), ".html"),
    ],
)
def test_a_mistake_gets_one_line_and_a_failing_status(arguments, message):
    run = run_censel("fit", *arguments)

    assert (run.returncode, run.stdout) == (1, "")
    assert message in run.stderr.splitlines()[-1]
    assert "Traceback" not in run.stderr
