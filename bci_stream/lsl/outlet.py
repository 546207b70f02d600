"""The outlets of outcomes and of triggers. docs/outputs.md describes their messages."""

import json
import time
import uuid

import pylsl


class JsonOutlet:
    """An LSL outlet whose samples are JSON messages."""

    def __init__(self, name: str, kind: str, source_id: str = "") -> None:
        # A new source id each time, so that a consumer's recovery never joins another patient's session.
        source_id = source_id or str(uuid.uuid4())
        info = pylsl.StreamInfo(name, kind, 1, pylsl.IRREGULAR_RATE, pylsl.cf_string, source_id)
        self._outlet = pylsl.StreamOutlet(info)

    @property
    def has_consumers(self) -> bool:
        """Whether any program is reading the outlet."""
        return bool(self._outlet.have_consumers())

    def send(self, message: dict[str, object]) -> None:
        """Publish one message, with the number of its format."""
        self._outlet.push_sample([json.dumps({"format": 1} | message)])

    def close(self) -> None:
        """Close the outlet, once its consumers have had time to read the last message."""
        if self.has_consumers:
            time.sleep(0.5)  # liblsl drops what a consumer has not read when the outlet goes
        del self._outlet
