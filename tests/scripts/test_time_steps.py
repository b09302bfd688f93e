"""The benchmark's own side still runs. Nothing here is timed."""

import math

import measuring
import pytest
import time_steps


@pytest.mark.slow
def test_a_network_without_trained_weights_predicts_from_files_to_files(monkeypatch, capsys):
    monkeypatch.setattr(measuring, "wait_for_turn", lambda: None)
    monkeypatch.setitem(time_steps.SIZES, "urnet", 64)
    assert math.isfinite(time_steps.our_prediction("urnet", 2))
    assert "Segmented 3 files" in "".join(capsys.readouterr())
