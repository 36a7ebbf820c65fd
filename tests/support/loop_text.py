"""Pieces of IR text for the tests of the pipelining passes. Every matrix is 64 by 64."""

_SWIZZLED = "Swizzled(shape=(64,64),itemsize=2,inner=1)"
_OPERANDS = (
    f"a_type=float16[64,64] b_type=float16[64,64] b_in_shared={_SWIZZLED} "
    "layout=Layout(size=4096,threads=(2,4,64,128,256,1024,2048))"
)
_PLACEMENT = "placement=(2,4,8,16,32,64,144,288,576,1024,2048,4096)"

# The attributes of a `product` and of a `copy_tile`.
WGMMA = f"unit=wgmma a_in_shared={_SWIZZLED} {_OPERANDS}"
WGMMA_FROM_REGISTERS = f"unit=wgmma a_in_shared=None {_OPERANDS}"
MMA_SYNC = f"unit='mma.sync' a_in_shared={_SWIZZLED} {_OPERANDS}"
IN_VECTORS = (
    f"checked=True type=float16[64,64] vector=(1,2,4) {_PLACEMENT} "
    "layout=Layout(size=4096,threads=(8,16,32,64,128,1024,2048))"
)

# Defines `%array`, which is ten matrices tall, from a parameter `%x`.
ARRAY = """%0: int32 = constant value=0
          %1: int32 = constant value=1
          %64: int32 = constant value=64
          %640: int32 = constant value=640
          %array = view %x, [%640, %64], [%64, %1] dtype=float16
          %zeros: float32[64,64] = constant value=0.0"""


def squaring_loop(padding=None):
    """Adds up the squares of the matrices in `%array`, staging each through a buffer."""
    return f"""
        tile kernel(%x: global_pointer divisor=16):
          {ARRAY}
          %total = for %0, %640, %64, [%zeros]
            body(%k: int32, %sum: float32[64,64]):
              %tile = load %array, [%k, %0] shape=(64,64) vector=(1,2,4) padding={padding}
              %buffer = allocate size=8192 alignment=1024
              write_shared %buffer, %tile {_PLACEMENT}
              %next: float32[64,64] = product %buffer, %buffer, %sum {WGMMA}
              yield [%next]
          %done = await_products [%total], []
    """


def copying_loop(group=1):
    """Copies tiles from `%x` to `%out`. With `group` 0, the two may overlap."""
    return f"""
        tile kernel(%x: global_pointer alias_group=0, %out: global_pointer alias_group={group}):
          %0: int32 = constant value=0
          %1: int32 = constant value=1
          %10: int32 = constant value=10
          %source = view %x, [%10], [%1] dtype=float32
          %target = view %out, [%10], [%1] dtype=float32
          for %0, %10, %1, []
            body(%i: int32):
              %tile = load %source, [%i] shape=(128,)
              store %target, [%i], %tile
    """
