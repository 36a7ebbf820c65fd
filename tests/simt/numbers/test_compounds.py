"""Times, strings and vectors."""

import numpy as np
import pytest

import tilekit as tk
from tilekit import simt

EPOCH = np.datetime64("2000-01-01T12")


def calendar(month, day, span, step):
    gap = day - month
    dates = month + span, np.maximum(day, EPOCH), day - np.timedelta64(1, "W")
    spans = -gap, abs(span) * 2.5, 3 * span, span // 2, span / 0.3, span % step
    return dates, spans, (span / step, span // step, month < day, day != day, np.isnat(gap))


def test_times_follow_numpy():
    @simt.jit
    def compute(months, days, spans, step, out):
        i = simt.grid(1)
        for target, results in zip(out, calendar(months[i], days[i], spans[i], step)):
            target[i] = results

    months = np.array(["1900-03", "2024-02", "1969-12", "NaT"], "M8[M]")
    days = np.array(["1900-02-28", "NaT", "2100-03-01", "1970-01-01"], "M8[D]")
    spans, step = np.array([-7, 5000, "NaT", 0], "m8[m]"), np.timedelta64(90, "s")
    out = np.zeros((4, 3), "M8[s]"), np.zeros((4, 6), "m8[s]"), np.zeros((4, 5))
    compute[1, 4](months, days, spans, step, out)
    with np.errstate(invalid="ignore"):
        for got, expected in zip(out, calendar(months, days, spans, step)):
            np.testing.assert_array_equal(got.T, np.array(expected, got.dtype))


def test_strings_are_copied_and_compared():
    @simt.jit
    def edit(words, raw, facts):
        i = simt.grid(1)
        word = words[i]
        facts[i] = len(word), word in ("é", "ab"), "ab" < word, raw[i] == b"x", not word
        if i:
            words[i] = "overlong"
        raw[i] = b"y"

    words, raw, facts = np.array(["é", "abc", ""]), np.array([b"x", b"xx", b""]), np.zeros((3, 5))
    edit[1, 3](words, raw, facts)
    assert facts.tolist() == [[1, 1, 1, 1, 0], [3, 0, 1, 0, 0], [0, 0, 0, 0, 1]]
    assert (words.tolist(), raw.tolist()) == (["é", "ove", "ove"], [b"y"] * 3)


def test_vectors_move_in_one_access():
    @simt.jit
    def rotate(numbers, records):
        vectors, i = numbers.view(simt.float4), simt.grid(1)
        x, y, z, w = vectors[i]
        vectors[i] = turned = simt.float32x4(simt.float2(y, z), w, x)
        records[i] = simt.int2(turned.x, turned.w)

    numbers, records = np.arange(16, dtype=np.float32), simt.device_array(4, simt.int2)
    ptx = rotate.compile(numbers, records, arch="sm_90").ptx
    assert (ptx.count("ld.global"), ptx.count("st.global")) == (1, 2)
    rotate[1, 4](numbers, records)
    assert numbers[4:8].tolist() == [5, 6, 7, 4]
    assert records.copy_to_host().tolist() == [(1, 0), (5, 4), (9, 8), (13, 12)]


def test_a_device_variable_holds_compound_elements():
    table = tk.constant_memory(2, [("z", np.complex64), ("day", "M8[D]")])
    table.set([(1j, "2020-01-01"), (2j, "2020-03-01")])

    @simt.jit
    def read(out):
        out[0] = table[1].z * ((table[1].day - table[0].day) / np.timedelta64(1, "D"))

    read[1, 1](out := np.zeros(1, complex))
    assert out[0] == 120j


@pytest.mark.parametrize(
    "body, problem",
    [
        (lambda day, word: day[0] + day[0], r"add\(\) does not take <datetime64\[D\]>"),
        (lambda day, word: day.fill(0.5), r"must be a datetime64\[D\], not 0.5"),
        (lambda day, word: word.fill(b"a"), "must be a U1"),
        (lambda day, word: simt.float3(1, 2), "has 3 numbers"),
    ],
)
def test_mistakes_are_named(body, problem):
    with pytest.raises(tk.TileTypeError, match=problem):
        simt.jit(lambda *args: (body(*args), None)[1]).compile(
            np.zeros(1, "M8[D]"), np.array(["a"])
        )
