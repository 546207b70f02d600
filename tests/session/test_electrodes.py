"""The user is told which electrode is noisy."""

from pathlib import Path

import numpy as np
import pytest

from bci_stream.dsp.events import HANDS, Chunk
from bci_stream.personal.learner import Settings
from bci_stream.personal.starter import starter_for
from bci_stream.session.electrodes import WIDESPREAD, is_widespread
from bci_stream.session.runner import Runner
from bci_stream.session.use import Use
from bci_stream.source.played import Played
from tests.therapy.course import RATE_HZ, SIGNAL, simulated_day

C4 = SIGNAL.channels.index("C4")


def play(noise_uv, start_s, end_s, columns=C4):
    """Half a minute with no cue, and with the same noise on those columns between those times."""
    samples_uv, _ = simulated_day(["rest"] * 2)
    add_noise(samples_uv, noise_uv, start_s, end_s, columns)
    return run(samples_uv)


def add_noise(samples_uv, noise_uv, start_s, end_s, columns):
    noisy = samples_uv[start_s * RATE_HZ : end_s * RATE_HZ].T[columns]
    noisy += np.random.default_rng(0).normal(0, noise_uv, noisy.shape[-1])


def run(samples_uv):
    events = [SIGNAL, Chunk(samples_uv, np.arange(len(samples_uv)) / RATE_HZ)]
    use = Use.of(starter_for(SIGNAL, HANDS), personal=Settings())
    runner = Runner(Played("day", events, 32), use, Path())
    runner.run()
    return runner


@pytest.mark.parametrize(
    ("start_s", "end_s", "told", "spoilers"),
    [
        (0, 32, ["C4 is noisy"], []),
        (12, 32, ["C4 keeps spoiling the signal"], ["C4"]),
        (12, 24, ["C4 keeps spoiling the signal"], []),
        (0, 4, [], []),
        (12, 16, [], []),
    ],
    ids=["from the start", "from the middle", "until it is mended", "briefly at the start", "briefly"],
)
def test_an_electrode_is_named_once_if_its_noise_lasts(caplog, start_s, end_s, told, spoilers):
    runner = play(45, start_s, end_s)
    assert [message.partition(",")[0] for message in caplog.messages] == told
    assert runner.spoilers == spoilers


@pytest.mark.parametrize("start_s", [0, 12])
def test_a_noisy_reference_is_one_warning_that_blames_no_other_electrode(caplog, start_s):
    play(100, start_s, 32, columns=slice(None))
    assert caplog.messages == [WIDESPREAD]


@pytest.mark.parametrize(("start_s", "told"), [(None, []), (20, ["C4 keeps spoiling the signal"])])
def test_an_electrode_is_named_once_the_reference_has_been_mended(caplog, start_s, told):
    samples_uv, _ = simulated_day(["rest"] * 4)
    add_noise(samples_uv, 100, 12, 24, slice(None))
    if start_s:
        add_noise(samples_uv, 45, start_s, 60, C4)
    run(samples_uv)
    assert caplog.messages[0] == WIDESPREAD
    assert [message.partition(",")[0] for message in caplog.messages[1:]] == told


def test_electrodes_that_only_the_frames_have_are_not_most_of_a_small_decoders():
    assert not is_widespread(["FC5", "CP5"], ["C3", "Cz", "C4"])
    assert is_widespread(["FC5", "C3", "Cz"], ["C3", "Cz", "C4"])
