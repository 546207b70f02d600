"""Finding the streams on the network, and recognising one that comes back."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pylsl

from bci_stream.source.streams import Stream

SCAN_S = 1.0
NO_STREAM = (
    "Start the headset's LSL program. If it runs on another computer, let both programs through the firewall "
    "(UDP 16571, and TCP and UDP 16572-16604)."
)


def keep_discovery_local() -> None:
    """Keep the streams that we send to ourselves on this computer. liblsl reads this once, on first use."""
    os.environ["LSLAPICFG"] = str(Path(__file__).with_name("loopback.cfg"))


def settle_discovery() -> None:
    """Have liblsl read the user's own settings now, so that a later rehearsal can't hide the network's headsets."""
    pylsl.StreamInfo(source_id="")


def scan() -> list[Stream]:
    """The streams that answer within `SCAN_S`, in a fixed order."""
    found = [
        Stream(
            name=info.name(),
            kind=info.type(),
            n_channels=info.channel_count(),
            rate_hz=info.nominal_srate(),
            is_text=info.channel_format() == pylsl.cf_string,
            source_id=info.source_id(),
            host=info.hostname(),
            uid=info.uid(),
            info=info,
        )
        for info in pylsl.resolve_streams(SCAN_S)
    ]
    return sorted(found, key=str)


class Identity:
    """Recognises a stream that returns, under a new source id too, and never takes another person's for it.

    A lookalike has the same name, type and computer. A twin is a lookalike that was there at the same time as our
    stream, and so belongs to someone else.
    """

    TWIN_SCANS = 3  # a stream that restarts can overlap with itself for a scan or two

    def __init__(self, stream: Stream, others: Sequence[Stream], asked: str | None = None) -> None:
        self.stream = stream
        self._asked_by_source_id = asked == stream.source_id and asked != stream.name
        self._twin_scans = Counter({twin.source_id: self.TWIN_SCANS for twin in self._lookalikes(others)})

    def watch(self, streams: Sequence[Stream]) -> None:
        """Take note of a scan that was made while the stream was sending."""
        self._twin_scans.update({twin.source_id for twin in self._lookalikes(streams)})

    def successor(self, streams: Sequence[Stream]) -> Stream | None:
        """The stream that has taken the place of ours, if there is no doubt about which one it is."""
        twins = {source_id for source_id, scans in self._twin_scans.items() if scans >= self.TWIN_SCANS}
        candidates = [stream for stream in self._lookalikes(streams) if stream.source_id not in twins]
        same_id = [stream for stream in candidates if stream.source_id and stream.source_id == self.stream.source_id]
        if same_id or twins or self._asked_by_source_id:
            candidates = same_id
        return candidates[0] if len(candidates) == 1 else None

    def _lookalikes(self, streams: Sequence[Stream]) -> list[Stream]:
        ours = self.stream
        return [
            stream
            for stream in streams
            if stream.uid != ours.uid and (stream.name, stream.kind, stream.host) == (ours.name, ours.kind, ours.host)
        ]
