import pytest

import tilekit as tk
from tilekit.runtime.gpu import streams

SIDE, CAPTURED = 100, 200


@pytest.fixture(autouse=True)
def one_stream_is_captured(monkeypatch):
    monkeypatch.setattr(streams, "is_capturing", lambda stream: stream == CAPTURED)


@pytest.mark.parametrize(
    "given, involved, expected",
    [
        (None, [], (0, set())),
        (None, [0, 1, SIDE], (0, {SIDE})),
        (SIDE, [1], (SIDE, {1})),
        (None, [0, SIDE, CAPTURED], (CAPTURED, set())),
        (CAPTURED, [1], (CAPTURED, set())),
    ],
)
def test_a_launch_joins_a_capture_and_waits_for_nothing_outside_it(given, involved, expected):
    assert streams.choose_stream(given, involved) == expected


def test_a_launch_outside_a_capture_cannot_wait_for_it():
    with pytest.raises(tk.TileError, match="being captured"):
        streams.choose_stream(SIDE, [CAPTURED])
