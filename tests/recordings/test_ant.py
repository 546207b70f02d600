"""ANT Neuro's `.cnt` files, which MNE reads only with an optional package."""

import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(("magic", "is_ant"), [(b"RIFF", True), (b"RF64", True), (b"Vers", False)])
def test_cnt_error_names_the_missing_package_only_for_ant_files(cli, monkeypatch, magic, is_ant):
    monkeypatch.setitem(sys.modules, "antio", None)
    Path("run.cnt").write_bytes(magic + bytes(4) + b"CNT " + bytes(100))
    status, _, error = cli("bci-replay", "run.cnt", "--decoder", "starter", "--headless")
    assert (status, "pip install antio" in error) == (2, is_ant)
