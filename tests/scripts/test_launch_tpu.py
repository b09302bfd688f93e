import contextlib
import os
import shlex

import launch_tpu
import pytest

SLICE = ["--name=pond", "--zone=z", "--accelerator=v5litepod-32", "--runtime=r", "--spot", "--poll-seconds=0"]
COMMAND = ["--", "train", "--workdir=gs://bucket/my run; $(id)"]


def test_a_dry_run_prints_each_step_with_the_users_words_quoted(capsys):
    launch_tpu.main([*SLICE, "--dry-run", *COMMAND])
    _, *calls = (shlex.split(line) for line in capsys.readouterr().out.splitlines())
    assert [call[4] for call in calls] == ["create", "describe", "scp", "ssh", "ssh", "delete"]
    assert shlex.split(calls[4][7].removeprefix("--command="))[1:] == [*COMMAND[1:], "--distributed"]


@pytest.mark.parametrize(("state", "creations"), [("SUSPENDED", 2), ("ACTIVE", 1)])
def test_only_a_preemption_is_retried_and_no_slice_is_left(state, creations, tmp_path, monkeypatch):
    (tmp_path / "gcloud").write_text(f"""#!/bin/sh
cd {tmp_path}; echo "$4" >> calls
case "$*" in
  *create*) echo ACTIVE > state;;
  *describe*) cat state;;
  *--distributed*) [ -e failed ] || {{ touch failed; echo {state} > state; exit 1; }};;
esac
""")
    (tmp_path / "gcloud").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    with pytest.raises(SystemExit, match="not by preemption") if state == "ACTIVE" else contextlib.nullcontext():
        launch_tpu.main([*SLICE, "--wheel=w.whl", *COMMAND])
    calls = (tmp_path / "calls").read_text().split()
    assert calls.count("create") == calls.count("delete") == creations
