"""A dtype as an annotation gives a number that dtype."""

import dataclasses

import numpy as np
import pytest

import tilekit as tk
from tilekit.runtime.native.recording import NotReplayable, Recording


def annotated(annotation):
    def write(out, value):
        tk.store(out, (0,), value.astype(tk.float64))

    write.__annotations__["value"] = annotation
    return tk.kernel(write)


def type_of(annotation, value):
    return repr(annotated(annotation).read_arguments([np.zeros(1), value]).signature[1])


@pytest.mark.parametrize(
    "spelling", [tk.float16, np.float16, np.dtype("f2"), "float16", "tk.float16", np.float16 | None]
)
def test_any_spelling_counts(spelling):
    assert {type_of(spelling, number) for number in (0.1, 3, np.float32(2))} == {"float16"}


def test_the_types_of_python_are_no_dtypes():
    assert [type_of(kind, 0.5) for kind in (float, "float")] == ["float", "float"]
    assert [type_of(kind, 3) for kind in (int, "int")] == ["int32", "int32"]


def test_items_and_fields_can_be_annotated():
    @dataclasses.dataclass(frozen=True)
    class Step:
        size: "tk.float64"
        count: np.uint8

    assert type_of(tuple[tk.int8, float], (1, 1.0)) == "(int8, float)"
    assert type_of(Step, Step(1, 1)).endswith("Step(size=float64, count=uint8)")


@pytest.mark.parametrize(
    ("annotation", "number", "expected"),
    [
        (tk.float32, 0.1, float(np.float32(0.1))),
        (tk.Constant[tk.float32], 0.1, float(np.float32(0.1))),
        (tk.float64, 2**40 + 1, 2**40 + 1),
        (tk.uint64, 2**63, 2**63),
    ],
)
def test_the_number_arrives_in_that_dtype(annotation, number, expected):
    kernel, out = annotated(annotation), np.zeros(2)
    kernel[1](out[:1], number)
    kernel.compile(out[1:], number)[1](out[1:], number)
    assert out.tolist() == [expected] * 2


@pytest.mark.parametrize(
    ("dtype", "number"), [(tk.uint8, 256), (tk.uint8, -1), (tk.float32, 1e39), (tk.int32, 0.5)]
)
def test_a_number_that_does_not_fit_is_refused(dtype, number):
    with pytest.raises(tk.TileError, match=r"'value'.*(does not fit|expected an integer)"):
        type_of(dtype, number)


@pytest.mark.parametrize("dtype", [tk.int8, tk.float64])
def test_an_integer_that_needs_a_check_or_a_conversion_is_not_replayed(dtype):
    arguments = annotated(dtype).read_arguments([np.zeros(1), 3])
    with pytest.raises(NotReplayable):
        Recording({}, arguments).add_argument("value", 3, arguments.signature[1], exact=False)
