import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_a_users_broadband_pipeline_is_confounded_and_their_motor_one_replays_as_it_was_tested(monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", ["tutorial.py"])
    motor = runpy.run_path(str(EXAMPLES / "tutorial.py"))["motor"]
    printed = capsys.readouterr().out
    assert "my_pipelines:waveform is confounded" in printed
    assert "my_pipelines:rhythms is motor" in printed
    assert motor.summary.simulated
    (decisions,) = Path("runs").glob("*replay*/decisions.csv")
    tested = motor.predictions.query("subject == 'P1'")
    np.testing.assert_allclose(pd.read_csv(decisions).p_left, tested.p_left, atol=1e-4)
