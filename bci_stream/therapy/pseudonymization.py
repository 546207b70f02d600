"""Removing a patient's earlier IDs from their files. Every other byte, and so every result, stays as it is.

A session that was stored with a patient record of format 1 or 2 has the ID in its settings, where a later one has the
random key. A report has the ID in its title.
"""

import html
import json
import re
import shutil
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from bci_stream import storage
from bci_stream.decoder.lookup import SUMMARY
from bci_stream.session.recorded import JOURNAL, RECORDING, SETTINGS

_PATIENT_FIELD = re.compile(rb'("patient"\s*:\s*)"(?:[^"\\\n]|\\.)*"?')
"""The closing quote is optional, because the file may be truncated."""
_SETTINGS_ENTRY = b'{"event": "settings"'
_XDF_HEAD_BYTES = 2**16
"""The settings come before the first sample, within this many bytes."""
_XDF_TEXT_PREFIX = struct.Struct("<I21sI")
"""What precedes the text in a chunk of one string: the chunk's length, fields that don't change, the text's length."""
_REPORT_TITLE = re.compile(
    rb"(?<=>)(?P<prefix>(?:Session|Progress)(?: of|:) )(?:[^<]|</?code>)*?"
    rb"(?P<time> \d{4}-\d\d-\d\d \d\d:\d\d)?(?=</(?!code))"
)


@dataclass(frozen=True)
class Pseudonymizer:
    """Puts the patient's `key` into their sessions' settings, and `patient_id` into their reports' titles."""

    key: str
    patient_id: str

    def needs_rewrite(self, path: Path) -> bool:
        """Return whether `copy_file` would change the file at `path`."""
        with path.open("rb") as source:
            head = _read_head(path, source)
        return self._rewrite_head(path, head) != head

    def copy_file(self, path: Path, target: BinaryIO) -> None:
        """Write the file at `path` to `target`, without an earlier ID."""
        with path.open("rb") as source:
            target.write(self._rewrite_head(path, _read_head(path, source)))
            shutil.copyfileobj(source, target)

    def rewrite_directory(self, directory: Path) -> None:
        """Replace each file under `directory` that holds an earlier ID, atomically, and delete killed writes' files."""
        for path in sorted(filter(Path.is_file, directory.rglob("*"))):
            if path.suffix == storage.PARTIAL_SUFFIX:
                path.unlink(missing_ok=True)
            elif self.needs_rewrite(path):
                with storage.open_atomic(path, path.stat().st_mode & 0o777) as target:
                    self.copy_file(path, target)

    def _rewrite_head(self, path: Path, head: bytes) -> bytes:
        if path.suffix == ".html":
            return _REPORT_TITLE.sub(self._format_title, head, count=2)  # the tab's title, and the heading
        if path.name != RECORDING:
            return self._replace_id(head)
        text_start = head.find(_SETTINGS_ENTRY)
        if text_start < _XDF_TEXT_PREFIX.size:
            return head
        prefix_start = text_start - _XDF_TEXT_PREFIX.size
        chunk_length, unchanged, text_length = _XDF_TEXT_PREFIX.unpack_from(head, prefix_start)
        text = head[text_start : text_start + text_length]
        new_text = self._replace_id(text)
        growth = len(new_text) - len(text)
        prefix = _XDF_TEXT_PREFIX.pack(chunk_length + growth, unchanged, text_length + growth)
        return head[:prefix_start] + prefix + new_text + head[text_start + text_length :]

    def _replace_id(self, json_text: bytes) -> bytes:
        return _PATIENT_FIELD.sub(lambda match: match[1] + json.dumps(self.key).encode(), json_text, count=1)

    def _format_title(self, match: re.Match[bytes]) -> bytes:
        """A session's title of format 1 ends in its time."""
        time = match["time"] if match["prefix"] == b"Session: " else None
        return match["prefix"] + html.escape(self.patient_id).encode() + (time or b"")


def _read_head(path: Path, source: BinaryIO) -> bytes:
    """Read as much of the file as can hold an ID."""
    if path.name == RECORDING:
        return source.read(_XDF_HEAD_BYTES)
    return source.read() if path.name in (SETTINGS, SUMMARY, JOURNAL) or path.suffix == ".html" else b""
