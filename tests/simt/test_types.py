import numpy as np
import pytest

import tilekit as tk
from tilekit import simt
from tilekit.simt import float32, int32, types, void
from tilekit.simt.signatures import parse_signature


@pytest.mark.parametrize(
    "spelling",
    [
        void(float32[:, ::1], types.UniTuple(types.uintp, 2)),
        (simt.f4[:, :], types.Tuple([simt.uint64, types.ulong])),
        types.signature(types.none, types.Array(float32, 2, "F"), simt.typeof((np.uint64(1),) * 2)),
        "(nb.single[::1, :], UniTuple(size_t, count=2))",
        " none(Array(dtype=f4, layout='C', ndim=2, readonly=True), types.Tuple((u8, ulonglong)))",
    ],
)
def test_spellings_of_one_signature(spelling):
    assert parse_signature(spelling) == parse_signature("float32[:, :], UniTuple(uint64, 2)")


def test_a_dtype_makes_signatures_from_types_and_scalars_from_numbers():
    assert float32(int32, float32[:]).args == (int32, types.Array(float32, 1, "A"))
    assert float32(0.5) == np.float32(0.5) and not np.iterable(float32)
    assert simt.typeof(np.ones((2, 3), np.int32).T) == int32[::1, :]
    with pytest.raises(tk.TileTypeError, match=r"as in float32\[:, :\]"):
        float32[3]
