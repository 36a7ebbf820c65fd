"""The long attributes of `product` and `fill` ops, for IR that is written as text."""


def _swizzled(rows):
    return f"Swizzled(shape=({rows},16), itemsize=2, inner=1)"


def _product(unit, rows, threads):
    return (
        f"unit={unit!r} a_type=float16[{rows},16] b_type=float16[16,16]"
        f" a_in_shared={_swizzled(rows)} b_in_shared={_swizzled(16)}"
        f" layout=Layout(size={rows * 16}, threads={threads})"
    )


# float16[64,16] @ float16[16,16] in one warpgroup, and float16[16,16] @ float16[16,16] in one warp.
BY_WGMMA = _product("wgmma", 64, (2, 4, 16, 32, 64, 256, 512))
BY_MMA_SYNC = _product("mma.sync", 16, (2, 4, 16, 32, 64))
WGMMA_RESULT = "float32[64,16] <lanes 2,4,16,32,64 warps 256,512>"

# A float16[64,64] that TMA loads as one box of 8,192 bytes.
ONE_BOX = (
    "shape=(64,64) boxes=Boxes(tensor_map=0, axes=(1,0), bits=(),"
    " format=BoxFormat(dtype=float16, box=(64,64), swizzle_bytes=128))"
)
