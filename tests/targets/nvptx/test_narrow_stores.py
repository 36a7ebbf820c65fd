"""A narrow store of a float's bits keeps the bits."""

import numpy as np

from tilekit import simt
from tilekit.targets.nvptx.workarounds.narrow_stores import protect_narrow_stores


def test_only_a_wider_register_that_holds_a_float_is_copied():
    kept = "add.f32 %r1, %r2, %r2; add.s32 %r10, %r3, 1; st.b32 [%rd1], %r1; st.b8 [%r1], %r10;\n"
    assert protect_narrow_stores(kept) == kept
    assert protect_narrow_stores(kept + "@%p1 st.shared.v2.b16 [%r1+2], {%r1, %r10};") == kept + (
        "{ .reg .b32 %r1_bits; mov.b32 %r1_bits, %r1; "
        "@%p1 st.shared.v2.b16 [%r1+2], {%r1_bits, %r10}; }"
    )


def test_the_low_bytes_of_floats():
    @simt.jit
    def kernel(out, double, single, half):
        out[0] = (double[0] + double[0]).view(np.uint64)
        out[2] = (single[0] + single[0]).view(np.uint32)
        out[4] = (half[0] + half[0]).view(np.uint16)

    inputs = [np.array([16.1], dtype) for dtype in ("f8", "f4", "f2")]
    kernel[1, 1](out := np.zeros(5, np.uint8), *inputs)
    assert out[::2].tolist() == [(x + x).tobytes()[0] for x in inputs]
