"""Runs a microseg command on all workers of a Cloud TPU slice, and again after each preemption.

python scripts/launch_tpu.py --name=pond --zone=europe-west4-b --accelerator=v5litepod-32 \\
    --runtime=v2-alpha-tpuv5-lite --spot -- \\
    train --config=urnet_emds6_pod --workdir=gs://BUCKET/run --config.data.cache=gs://BUCKET/data --data=EMDS-6

Needs gcloud, logged in and with a project. The slice is deleted at the end, unless --keep is given.
"""

import argparse
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
GONE = ("SUSPENDING", "SUSPENDED")
# The TPU images' own Python is too old, so uv supplies one.
INSTALL = (
    "python3 -m pip install --quiet --user uv && python3 -m uv venv --clear --python 3.12 microseg-env && "
    'python3 -m uv pip install --python microseg-env "$(ls microseg_jax-*.whl)[tpu]"'
)


class Slice:
    def __init__(self, flags: argparse.Namespace) -> None:
        self.flags = flags

    def call(self, *command: str, capture: bool = False) -> subprocess.CompletedProcess[str]:
        print(shlex.join(command), flush=True)
        if self.flags.dry_run:
            return subprocess.CompletedProcess(command, 0, "ACTIVE")
        return subprocess.run(command, text=True, stdout=subprocess.PIPE if capture else None)

    def gcloud(self, *words: str, capture: bool = False) -> subprocess.CompletedProcess[str]:
        return self.call("gcloud", "compute", "tpus", *words, f"--zone={self.flags.zone}", "--quiet", capture=capture)

    def state(self) -> str:
        described = self.gcloud(
            "queued-resources", "describe", self.flags.name, "--format=value(state.state)", capture=True
        )
        return described.stdout.strip()

    def create(self) -> None:
        flags = self.flags
        options = [
            f"--accelerator-type={flags.accelerator}",
            f"--runtime-version={flags.runtime}",
            *["--spot"] * flags.spot,
        ]
        if self.gcloud("queued-resources", "create", flags.name, f"--node-id={flags.name}", *options).returncode:
            sys.exit(f"Could not request the slice {flags.name}.")

    def wait(self) -> bool:
        while (state := self.state()) not in ("ACTIVE", "FAILED", *GONE):
            time.sleep(self.flags.poll_seconds)
        return state == "ACTIVE"

    def on_all_workers(self, command: str) -> bool:
        return not self.gcloud("tpu-vm", "ssh", self.flags.name, "--worker=all", f"--command={command}").returncode

    def run(self, wheel: str) -> bool:
        flags = self.flags
        return (
            not self.gcloud("tpu-vm", "scp", wheel, f"{flags.name}:", "--worker=all").returncode
            and self.on_all_workers(INSTALL)
            and (not flags.setup or self.on_all_workers(flags.setup))
            and self.on_all_workers(shlex.join(["microseg-env/bin/microseg", *flags.command, "--distributed"]))
        )

    def was_preempted(self) -> bool:
        time.sleep(4 * self.flags.poll_seconds)  # The workers hear of a preemption before the queue shows it.
        return self.state() in GONE

    def delete(self) -> None:
        self.gcloud("queued-resources", "delete", self.flags.name, "--force")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("--name", "--zone", "--accelerator", "--runtime"):
        parser.add_argument(name, required=True)
    parser.add_argument("--spot", action="store_true")
    parser.add_argument("--setup", help="a shell command for every worker before the run, such as copying the data")
    parser.add_argument("--wheel", help="install this instead of a wheel built from the checkout")
    parser.add_argument("--attempts", type=int, default=20)
    parser.add_argument("--poll-seconds", type=float, default=30)
    parser.add_argument("--keep", action="store_true")
    parser.add_argument("--dry-run", action="store_true", help="print the commands, and run none")
    parser.add_argument("command", nargs="+", help="microseg's arguments, after --")
    flags = parser.parse_args(argv)
    if not any(word.startswith("--workdir=gs://") for word in flags.command):
        parser.error("pass --workdir=gs://..., since a worker's own disk is deleted with the slice")

    tpu = Slice(flags)
    with tempfile.TemporaryDirectory() as folder:
        if not flags.wheel:
            tpu.call(
                sys.executable, "-m", "pip", "wheel", "--no-deps", f"--wheel-dir={folder}", str(ROOT)
            ).check_returncode()
        wheel = flags.wheel or str(next(Path(folder).glob("*.whl"), f"{folder}/microseg_jax-VERSION.whl"))
        for _ in range(flags.attempts):
            tpu.create()
            preempted = False
            try:
                if tpu.wait() and tpu.run(wheel):
                    return
                preempted = tpu.was_preempted()
            finally:
                if preempted or not flags.keep:
                    tpu.delete()
            if not preempted:
                sys.exit("The run failed, and not by preemption. See the messages above.")
    sys.exit(f"Preempted {flags.attempts} times. Rerun this command to go on.")


if __name__ == "__main__":
    main()
