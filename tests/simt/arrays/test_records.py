import pickle

import numpy as np
import pytest

import tilekit as tk
from tilekit import simt
from tilekit.arch import Arch

INNER = [("z", np.complex64), ("flag", np.bool_)]
FIELDS = [
    ("tag", "i1"),
    ("name", "f8"),
    ("inner", INNER),
    ("grid", "i2", (2, 3)),
    ("long", "f4", 20),
]
POINT = np.dtype([("x", "f4"), ("y", "f4"), ("z", "f4"), ("size", "i4")])
ORIGIN = np.array([(1, 2, 3, 4)], POINT)


def filled(dtype, count):
    array = np.zeros(count, dtype).view(np.recarray)
    array["tag"], array["name"] = np.arange(count), np.arange(count) + 0.1
    array.inner.z, array.inner.flag[::2] = np.arange(count) * (1 - 2j), True
    array.grid.flat, array.long.flat = np.arange(6 * count), np.arange(20 * count)
    return array


def shuffle(records, single):
    second = records[1]
    second.name += single.grid[1, 2] + records[2]["name"]
    second["inner"].z *= records[3].inner.z
    second.inner.flag = not second[0]
    records[0] = second
    records[0].grid[0] = (7, 8, 9)
    records[2].inner = (2j, False)
    records["name"][2:] = records.tag[:2]
    records.inner.z.imag[3] = records.grid[3].sum()
    single.long = records[3].long


@pytest.mark.parametrize("align", [False, True], ids=["packed", "aligned"])
def test_records_behave_as_in_numpy(align):
    got, expected = (filled(np.dtype(FIELDS, align=align), 5) for _ in range(2))
    simt.jit(shuffle)[1, 1](got[:4], got[4])
    shuffle(expected[:4], expected[4])
    np.testing.assert_array_equal(got, expected)


@simt.jit
def move(points):
    staged, own = simt.shared.array(2, POINT), simt.local.array(1, points.dtype)
    own[0] = ORIGIN[0]
    staged[:] = own
    simt.atomic.add(staged.y, 1, points.size)
    chosen = staged[1] if points[0].x else own[0]
    chosen.size += 1
    points[1] = chosen


def test_records_in_every_memory_and_in_a_stored_kernel():
    points = np.ones(2, POINT.newbyteorder())
    compiled = pickle.loads(pickle.dumps(move.compile(points)))
    compiled[1, 1](points)
    assert points.tolist() == [(1, 1, 1, 1), (1, 4, 3, 5)]
    with pytest.raises(tk.TileError, match="must have dtype record"):
        compiled[1, 1](np.ones(2, "f4, f4, f4, i4"))


def test_a_global_dtype_does_not_make_each_launch_trace():
    assert move.trace(move.compile(ORIGIN).signature, Arch(90)).dependencies.is_complete


def test_a_copy_is_wide_and_leaves_hidden_fields_alone():
    @simt.jit
    def copy(source, target):
        i = simt.grid(1)
        target[i] = source[i]

    ptx = copy.compile(ORIGIN, ORIGIN.copy(), arch="sm_90").ptx
    assert ptx.count("ld.global") == ptx.count("st.global") == 1
    target = np.zeros(1, POINT)
    copy[1, 1](ORIGIN[["x", "y"]], target[["y", "size"]])
    assert target.tolist() == [(0, 1, 0, 2)]


@pytest.mark.parametrize(
    "body, problem",
    [
        (lambda r: r[0]["mass"], "has no field 'mass'"),
        (lambda r: r[0][r[0].tag], "has no field a run-time int8"),
        (lambda r: simt.atomic.add(r.name, 0, 1), "misaligned"),
        (lambda r: setattr(r[0], "inner", (1, 2, 3)), "does not match the fields"),
        (lambda r: setattr(r[0].inner.z, "real", 1), "cannot assign to the attribute"),
    ],
)
def test_mistakes_are_named(body, problem):
    with pytest.raises(tk.TileTypeError, match=problem):
        simt.jit(lambda r: (body(r), None)[1]).compile(np.zeros(1, FIELDS))


def test_a_tile_kernel_refuses_records():
    with pytest.raises(TypeError, match=r"'x': record\(.* is not supported in a tile kernel"):
        tk.kernel(lambda x: None).compile(ORIGIN)


def test_numpys_mark_of_alignment_is_kept_and_fits_any_signature():
    marked = np.dtype(POINT.descr, align=True)
    assert simt.types.as_dtype(simt.from_dtype(marked)).isalignedstruct

    @simt.jit((simt.from_dtype(POINT)[:],) * 2)
    def grow(first, second):
        first[0].size += 1
        second[0].size += 1

    first, second = ORIGIN.copy(), np.array(ORIGIN.tolist(), marked)
    grow.compile(first, first.copy())[1, 1](first, second)
    grow[1, 1](first, second)
    assert first["size"] == second["size"] == 6


def test_an_aligned_record_may_hold_a_selection_of_fields():
    selection = np.dtype([("a", "u4"), ("b", "f8"), ("c", "f2")], align=True)[["a", "c"]]
    records = np.ones(1, np.dtype([("tag", "i1"), ("inner", selection)], align=True))

    @simt.jit
    def kernel(records):
        records[0].inner.a += 300

    kernel[1, 1](records)
    assert records.tolist() == [(1, (301, 1.0))]


def test_equal_dtypes_may_differ_in_the_marks_of_inner_records():
    @simt.jit
    def kernel(outer, inner):
        (outer[0].it if inner[0].x else inner[0]).x = 5

    for align in (True, False):
        inner = np.zeros(1, np.dtype([("x", "f4")], align=align))
        kernel[1, 1](np.zeros(1, [("it", inner.dtype)]), inner)
        assert inner["x"] == 5


def test_a_variable_may_hold_an_aligned_array_or_a_misaligned_field():
    @simt.jit
    def kernel(plain, packed):
        chosen = plain if simt.threadIdx.x else packed.x
        chosen[1] += 0.1

    plain, packed = np.ones(2), np.ones(2, [("tag", "i1"), ("x", "f8")])
    kernel[1, 2](plain, packed)
    assert plain.tolist() == packed["x"].tolist() == [1, 1.1]
