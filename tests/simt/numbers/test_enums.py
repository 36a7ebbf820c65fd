import enum

import pytest

import tilekit as tk
from support.threads import in_threads


class Light(enum.Enum):
    RED = 1
    GREEN = 20
    AMBER = 300


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 20


class Word(enum.Enum):
    YES = "yes"
    NO = "no"


def test_a_loop_carries_the_state_of_a_machine():
    def after(steps):
        light = Light.RED
        for _ in range(steps):
            if light is Light.RED:
                light = Light.GREEN
            elif light is not Light.AMBER:
                light = Light.AMBER
            else:
                light = Light.RED
        return light.value

    assert in_threads(after, 5) == [1, 20, 300, 1, 20]


def test_a_member_equals_only_members_of_its_enum():
    def compare(t):
        light = Light.RED if t else Light.GREEN
        return (light in (Light.RED, Light.AMBER)) + 2 * (light == 1) + 4 * (light != Level.LOW)

    assert in_threads(compare, 2) == [4, 5]


def test_members_of_an_int_enum_merge_as_numbers():
    assert in_threads(lambda t: (Level.LOW if t else Level.HIGH) + 1, 2) == [21, 2]


@pytest.mark.parametrize(
    "other, message", [(Word.NO, "not all are numbers"), (Light.RED, "depends on the path")]
)
def test_members_that_cannot_merge(other, message):
    with pytest.raises(tk.TileTypeError, match=message):
        in_threads(lambda t: (Word.YES if t else other) == other, 2)
