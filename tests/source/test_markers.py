"""Selectors for structured markers, and marker streams that send levels."""

import numpy as np
import pytest

from bci_stream.source.columns import Column
from bci_stream.source.markers import MarkerMap
from bci_stream.source.streams import MarkerReader, Stream


@pytest.mark.parametrize(
    ("events", "marker", "expected"),
    [
        ("left=cue:left", '{"trial": 3, "cue": "Left"}', "left"),
        ("left=cue:left", '{"cue": "left_foot"}', None),
        ("left=cue:left", '{"last_cue": "left"}', None),
        ("left=cue:left", '{"cue": "left"', None),
        ("left=code:1", '{"data": {"code": 1.0}}', "left"),
        ("left=code:1", '{"code": 11}', None),
        ("left=event:start&side:left", '{"side": "left", "event": "start"}', "left"),
        ("left=event:start&side:left", '{"side": "left", "event": "end"}', None),
        ("left=*side=left;*", "trial=3;side=left;t=1.5", "left"),
        ("left=trial_*_left", "trial_12_left", "left"),
        ("left=trial_*_left", "trial_12_left_end", None),
        ("left=cue[*]?", "cue[7]?", "left"),
        ("left=*left*,right=*right*", "left or right", None),
        ("left=trial_*_1", "trial_5_1", "left"),
        ("left=trial_*_1", "trial_5_11", None),
        ("left=trial_*_1", "trial_21", None),
        ("left=*_L", "trial 3 l", "left"),
        ("left=*_L", "end_trial", None),
        ("left=*cue:left*", "{'trial': 3, 'cue': 'left'}", "left"),
        ("left=cue_1_*", "cue_12_start", None),
        ("left=trial-*-left", "Trial-3-Left", "left"),
        ("left=code:-1", '{"code": 1}', None),
        ("left=code:-1", '{"code": -1}', "left"),
        ("left=code:1", '{"code": -1}', None),
        ("left=cue:left", '{"events": [{"cue": "left"}]}', "left"),
        ("left=cue:left", '[{"cue": "left"}]', "left"),
        ('left="cue,*,left"', "cue,4,left", "left"),
        ("left=S*,right=S2", "S2", "right"),
    ],
)
def test_marker_map_selects_by_field_or_pattern(events, marker, expected):
    assert MarkerMap(["left", "right"], events)(marker, 0.0) == expected


def test_marker_map_warns_once_for_json_that_differs_in_its_numbers(caplog):
    marker_map = MarkerMap(["left", "right"])
    for index in range(20):
        assert marker_map(f'{{"trial": {index}, "cue": "left"}}', index) is None
    (message,) = caplog.messages
    assert "left=FIELD:VALUE" in message


@pytest.mark.parametrize("chunk_size", [1, 4, 99])
@pytest.mark.parametrize(
    ("rate_hz", "interval_s", "values", "expected"),
    [
        (10, 0.1, [0, 0, 1, 1, 1, 0, 0, 2, 0, 0], ["1", "2"]),
        (10, 0.1, [np.nan, np.nan, 0, np.nan, 1, 1, np.nan], ["0", "1"]),
        (2, 0.5, [0, 0, 1, 1, 1, 0, 1, 1, 0], ["1", "1"]),
        (4, 0.25, [1, 1, 2, 2, 1, 1, 1, 3, 1, 1, *[2] * 8, 1, 1], ["2", "3", "2"]),
        (4, 0.25, [1, 1, 0, 0, 1, 1, 0, 0], ["1"]),
        (4, 0.25, [*[1] * 8, *[2] * 8, *[1] * 8, *[2] * 8], ["2", "1", "2"]),
        (4, 0.25, [1, 2, 1, 2], ["1", "2", "1", "2"]),
        (10, 4.0, [0, 0, 1, 1, 0], ["0", "0", "1", "1", "0"]),
        (0.25, 4.0, [1, 1, 0], ["1", "1", "0"]),
        (0, 0.2, [0, 0, 1, 1], ["0", "0", "1", "1"]),
        (5, 0.2, ["", "left", "left", "left", "", "left"], ["left", "left"]),
    ],
)
def test_marker_reader_tells_levels_from_events(rate_hz, interval_s, values, expected, chunk_size):
    is_text = isinstance(values[0], str)
    reader = MarkerReader(Stream("task", "Markers", 1, rate_hz, is_text, "", "", "", None), [Column()])
    samples = np.array(values, object if is_text else np.float32)[:, None]
    stamps_s = interval_s * np.arange(len(values))
    chunks = [slice(first, first + chunk_size) for first in range(0, len(values), chunk_size)]
    markers = [marker for chunk in chunks for marker in reader.read_markers(samples[chunk], stamps_s[chunk])]
    assert [text for text, _ in markers + reader.flush_pending()] == expected
