"""Real processes on loopback."""

import json
import os
import signal
import subprocess
import sys
import time

import collectives
import portpicker
import pytest
from helpers import read_csv, tiny

from microseg_jax import config
from microseg_jax.training.workdir import Workdir

pytestmark = pytest.mark.slow


@pytest.fixture
def launch(tmp_path):
    started = []

    def start(workdir, changes=None, processes=2, devices=2):
        (tmp_path / "given.json").write_text(json.dumps(config.as_dict(tiny(changes))))
        address = f"127.0.0.1:{portpicker.pick_unused_port()}"
        environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_COORDINATOR_BIND_ADDRESS": address}
        command = [sys.executable, "-m", "microseg_jax", f"--config={tmp_path / 'given.json'}", f"--workdir={workdir}"]
        for index in range(processes):
            place = [f"--coordinator={address}", f"--num-processes={processes}", f"--process-id={index}"] * (
                processes > 1
            )
            started.append(subprocess.Popen(command + place, env=environment, stderr=subprocess.PIPE, text=True))
        return started[-processes:]

    yield start
    for process in started:
        process.kill()


def finish(processes, status=0):
    messages = [process.communicate(timeout=240)[1] for process in processes]
    assert [process.returncode for process in processes] == [status] * len(processes), messages
    return messages


def assert_close_runs(ours, theirs):
    for line, expected in zip(Workdir(ours).history(), Workdir(theirs).history(), strict=True):
        assert line["loss"] == pytest.approx(expected["loss"], rel=1e-3)
        assert line["validation/dice"] == pytest.approx(expected["validation/dice"], abs=2e-3)
        assert line["validation/samples"] == expected["validation/samples"] == 5
    assert Workdir(ours).metrics("test")["dice"] == pytest.approx(Workdir(theirs).metrics("test")["dice"], abs=2e-3)
    assert [row["image"] for row in read_csv(ours / "per_image.csv")] == [f"synthetic-000{n}.jpg" for n in range(5)]


GENTLE = {"train": {"learning_rate": 0.002, "epochs": 2}}


@pytest.mark.parametrize(("parallel", "devices"), [("jit", 1), ("pmap", 4)])
def test_two_processes_match_one(parallel, devices, launch, tmp_path):
    finish(launch(tmp_path / "two", GENTLE | {"parallel": parallel}))
    finish(launch(tmp_path / "one", GENTLE | {"parallel": parallel}, processes=1, devices=devices))
    assert_close_runs(tmp_path / "two", tmp_path / "one")


def test_sigterm_to_one_stops_both_and_the_run_resumes_on_any_layout(launch, tmp_path):
    run, endless = tmp_path / "run", {"train": {"epochs": 9999, "schedule": "staircase"}}
    epochs = 0
    for _ in range(2):
        processes = launch(run, endless)
        while processes[0].poll() is None and not (
            (run / "metrics.jsonl").exists() and len(Workdir(run).history()) > epochs
        ):
            time.sleep(0.05)
        processes[1].send_signal(signal.SIGTERM)
        first, second = (text[text.index("Stopped and saved") :].splitlines()[0] for text in finish(processes, 143))
        assert first == second
        epochs = len(Workdir(run).history())
    (message,) = finish(launch(run, {"train": {"epochs": epochs + 2, "schedule": "staircase"}}, processes=1, devices=1))
    assert f"Resuming from step {first.split()[5]}" in message
    assert [line["epoch"] for line in Workdir(run).history()] == list(range(1, epochs + 3))


def test_the_primarys_error_reaches_every_host(launch, tmp_path):
    (tmp_path / "metrics.json").write_text("{}")
    assert all("is not a run's workdir" in message for message in finish(launch(tmp_path), status=1))


@pytest.mark.parametrize(
    ("name", "parallel", "chips"),
    [("demo", "jit", 256), ("demo", "pmap", 8), ("tvnet_demo", "jit", 8), ("tvnet_demo", "pmap", 256)],
)
def test_train_steps_lower_for_tpu_slices(name, parallel, chips):
    exported = collectives.lower_for_tpu(config.load(name, {"parallel": parallel}), chips)
    program = exported.mlir_module()
    assert (exported.platforms, exported.nr_devices) == (("tpu",), chips)
    assert "bf16" in program
    assert program.count('"stablehlo.all_reduce"') == (parallel == "pmap")  # Under jit, the compiler adds them.
