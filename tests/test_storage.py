"""Atomic writes and CSV logs, and the test environment that Windows and macOS need."""

import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from bci_stream import storage


def list_open_files(directory):
    return [file.path for file in psutil.Process().open_files() if Path(file.path).is_relative_to(directory.resolve())]


def deny_replace(monkeypatch, denial_count):
    """Make `os.replace` fail `denial_count` times, as on Windows while a reader has the target open."""
    real_replace = os.replace
    denials = iter(range(denial_count))

    def replace(source, target):
        if next(denials, None) is not None:
            raise PermissionError(errno.EACCES, "Access is denied", str(source))
        real_replace(source, target)

    monkeypatch.setattr(os, "replace", replace)


def test_write_whole_retries_while_replace_is_denied(tmp_path, monkeypatch):
    deny_replace(monkeypatch, 3)
    storage.write_whole(tmp_path / "a.json", "new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.json": "new"}


def test_write_whole_keeps_old_content_and_names_the_target_after_timeout(tmp_path, monkeypatch):
    storage.write_whole(tmp_path / "a.json", "old")
    deny_replace(monkeypatch, 10**6)
    monkeypatch.setattr(storage, "REPLACE_TIMEOUT_S", 0.05)
    with pytest.raises(PermissionError) as failure:
        storage.write_whole(tmp_path / "a.json", "new")
    assert failure.value.filename == str(tmp_path / "a.json")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.json": "old"}


def test_concurrent_writers_do_not_mix_their_content(tmp_path):
    contents = [letter * 100_000 for letter in "abcd"] * 5
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda content: storage.write_whole(tmp_path / "a.txt", content), contents))
    (path,) = tmp_path.iterdir()
    assert path.read_text() in contents


def test_closed_csv_log_keeps_a_late_row_and_stays_closed(tmp_path):
    log = storage.CsvLog(tmp_path / "a.csv", "name")
    assert len(list_open_files(tmp_path)) == 1
    log.close()
    log.add("late")
    assert ((tmp_path / "a.csv").read_bytes(), list_open_files(tmp_path)) == (b"name\r\nlate\r\n", [])


def test_commands_under_test_find_no_screen_on_any_platform():
    program = """
import sys
from bci_stream.commands import shell
for sys.platform in "win32", "darwin", "linux":
    assert not shell.has_screen(), sys.platform
"""
    subprocess.run([sys.executable, "-c", program], check=True)
