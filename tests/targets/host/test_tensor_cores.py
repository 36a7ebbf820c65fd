import ml_dtypes
import numpy as np
import pytest

from support.host import Program, aligned, swizzled
from tilekit.codegen.llvm import TRUE, i32, i64
from tilekit.codegen.target import MmaShape
from tilekit.errors import TileError
from tilekit.ir import types
from tilekit.ir.types import BoundMap

FORMATS = [
    ("float16", "float16"),
    ("bfloat16", "bfloat16"),
    ("tfloat32", "tfloat32"),
    ("int8", "uint8"),
    ("float8_e4m3fn", "float8_e5m2"),
]
SWIZZLE_MODES = {16: 0, 128: 1, 64: 2, 32: 3}


def random_matrix(seed, shape, name):
    """Small integers, whose products add up exactly."""
    element = np.float32 if name == "tfloat32" else getattr(ml_dtypes, name, name)
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(element)


def problem(rows, columns, depth_bytes, names):
    a_dtype, b_dtype = (types.DTYPES[name] for name in names)
    depth = depth_bytes // a_dtype.itemsize
    accumulator = types.int32 if a_dtype.is_integer else types.float32
    shape = MmaShape(rows, columns, 32 // a_dtype.itemsize, a_dtype, b_dtype, accumulator)
    a, b = random_matrix(0, (rows, depth), names[0]), random_matrix(1, (depth, columns), names[1])
    c = random_matrix(2, (rows, columns), accumulator.name)
    return shape, a, b, c, (a.astype(float) @ b.astype(float) + c).astype(c.dtype)


def a_fragments(a):
    """The ISA's layout of 16 rows for each warp."""
    per_word = 4 // a.itemsize
    out = np.zeros((2 * len(a), 4, per_word), a.dtype)
    for thread, word, element in np.ndindex(out.shape):
        row = thread // 32 * 16 + thread % 32 // 4 + 8 * (word % 2)
        out[thread, word, element] = a[row, (thread % 4 + 4 * (word // 2)) * per_word + element]
    return out


def b_fragments(b):
    per_word = 4 // b.itemsize
    out = np.zeros((32, 2, per_word), b.dtype)
    for lane, word, element in np.ndindex(out.shape):
        out[lane, word, element] = b[(lane % 4 + 4 * word) * per_word + element, lane // 4]
    return out


def c_fragments(c):
    out = np.zeros((2 * len(c), c.shape[1] // 2), c.dtype)
    for thread, n in np.ndindex(out.shape):
        row = thread // 32 * 16 + thread % 32 // 4 + 8 * (n // 2 % 2)
        out[thread, n] = c[row, 8 * (n // 4) + 2 * (thread % 4) + n % 2]
    return out


def read_accumulator(p, fragments):
    return p.read(fragments, "i32" if fragments.dtype == np.int32 else "float")


@pytest.mark.parametrize("names", FORMATS)
def test_mma(names):
    shape, a, b, c, expected = problem(16, 8, 32, names)
    if names[0] == "tfloat32":
        a.view(np.uint32)[...] |= 0x1FFF  # The hardware ignores these bits.
    p = Program(a := a_fragments(a), b := b_fragments(b), c := c_fragments(c))
    p.write(c, p.tensor_cores.mma(shape, p.read(a), p.read(b), read_accumulator(p, c)))
    p.run()
    np.testing.assert_array_equal(c, c_fragments(expected))


def test_mma_of_doubles():
    shapes = (8, 4), (4, 8), (8, 8)
    a, b, c = (random_matrix(seed, shape, "float64") for seed, shape in enumerate(shapes))
    fragments = a.flatten(), b.T.flatten(), c.reshape(32, 2).copy()
    p = Program(*fragments)
    shape = MmaShape(8, 8, 4, *[types.float64] * 3)
    p.write(fragments[2], p.tensor_cores.mma(shape, *(p.read(x, "double") for x in fragments)))
    p.run()
    np.testing.assert_array_equal(fragments[2].reshape(8, 8), a @ b + c)


def boxes(matrix, span):
    """The bytes that TMA leaves when it loads `matrix` as boxes whose rows have `span` bytes."""
    parts = np.hsplit(matrix, matrix.shape[1] * matrix.itemsize // span)
    return swizzled(np.array(parts), span).view(np.uint8).ravel()


def descriptor(p, offset, leading, stride, span):
    fields = leading >> 4 << 16 | stride >> 4 << 32 | SWIZZLE_MODES[span] << 62
    return p.code.add(p.code.resize(p.code.binary("lshr", p.shared(offset), 4), "i64"), i64(fields))


def describe_step(p, start, step, span, transposed):
    """Step number `step` along k of a 64 by 64 operand of 16-bit elements, or 128 bytes of k."""
    box, atom = 64 * span, 8 * span
    if not transposed:
        return descriptor(p, start + 32 * step // span * box + 32 * step % span, box, atom, span)
    leading, stride = (atom, box) if span == 16 else (box, atom)
    return descriptor(p, start + 2 * step * atom, leading, stride, span)


WGMMA_CASES = [(names, 128, (False, False)) for names in FORMATS] + [
    (FORMATS[0], span, transposed)
    for span in SWIZZLE_MODES
    for transposed in ((False, True), (True, False))
]


@pytest.mark.parametrize("names, span, transposed", WGMMA_CASES)
def test_wgmma_from_shared_memory(names, span, transposed):
    shape, a, b, c, expected = problem(64, 64, 128, names)
    operands = a.T if transposed[0] else a, b if transposed[1] else b.T
    image = np.concatenate([boxes(operand, span) for operand in operands])
    p = Program(image, c := c_fragments(c))
    p.copy_words(image, to_shared=True)
    registers = p.tensor_cores.wgmma_fence(read_accumulator(p, c))
    for step in range(4):
        descriptors = [describe_step(p, 8192 * n, step, span, transposed[n]) for n in range(2)]
        registers = p.tensor_cores.wgmma(shape, *descriptors, registers, transposed)
    p.tensor_cores.wgmma_commit()
    p.write(c, p.tensor_cores.wgmma_wait(0, registers))
    p.run(128, shared_bytes=image.nbytes)
    np.testing.assert_array_equal(c, c_fragments(expected))


@pytest.mark.parametrize("names", FORMATS)
def test_wgmma_results_arrive_group_by_group(names):
    shape, a, b, c, expected = problem(64, 24, 32, names)
    outs = [c_fragments(c) for _ in range(3)]
    p = Program(a := a_fragments(a), image := boxes(b.T, 32), *outs)
    p.copy_words(image, to_shared=True)
    registers = []
    for accumulator in (None, read_accumulator(p, outs[0])):
        operands = p.read(a), descriptor(p, 0, 16, 256, 32), accumulator
        registers += p.tensor_cores.wgmma(shape, *operands, (False, False))
        p.tensor_cores.wgmma_commit()
    registers = p.tensor_cores.wgmma_wait(1, registers)
    p.write(outs[0], registers[:12])
    p.write(outs[1], registers[12:])
    p.write(outs[2], p.tensor_cores.wgmma_wait(0, registers[12:]))
    p.run(128, shared_bytes=image.nbytes)
    np.testing.assert_array_equal(outs[0], c_fragments(expected - c))
    assert np.isnan(outs[1].view(np.float32)).all()
    np.testing.assert_array_equal(outs[2], c_fragments(expected))


def run_pipeline(a, b, out, *, release_early):
    """A producer thread and a consumer warpgroup share a ring of two slots."""
    p = Program(a, b, out)
    code, cores, copies = p.code, p.tensor_cores, p.copies
    shape = MmaShape(64, 64, 16, types.float16, types.float16, types.float32)
    steps, slot_bytes = a.shape[1] // 64, 16384

    def slot(step):
        index, parity = code.and_(step, 1), code.and_(code.binary("lshr", step, 1), 1)
        full = p.shared(code.add(code.mul(index, 16), 2 * slot_bytes))
        return code.mul(index, slot_bytes), full, code.add(full, 8), parity

    with p.when("eq", p.tid, 0):
        for number in range(4):
            copies.init_mbarrier(p.shared(2 * slot_bytes + 8 * number), 1)
    p.threads.barrier(i32(0))
    with p.when("eq", p.tid, 128), code.count(i32(0), steps) as step:
        start, full, empty, parity = slot(step)
        copies.await_phase(empty, code.binary("xor", parity, 1))
        copies.arrive_expecting(full, slot_bytes)
        copies.load_box(p.shared(start), 0, [code.mul(step, 64), i32(0)], full)
        copies.load_box(p.shared(code.add(start, 8192)), 1, [i32(0), code.mul(step, 64)], full)
    with p.when("ult", p.tid, 128):
        variables = [code.variable(zero) for zero in read_accumulator(p, out)]
        with code.count(i32(0), steps) as step:
            start, full, empty, parity = slot(step)
            copies.await_phase(full, parity)
            registers = cores.wgmma_fence([variable.get() for variable in variables])
            for part in range(4):
                left = descriptor(p, code.add(start, 32 * part), 16, 1024, 128)
                right = descriptor(p, code.add(start, 8192 + 2048 * part), 8192, 1024, 128)
                registers = cores.wgmma(shape, left, right, registers, (False, True))
            cores.wgmma_commit()
            for variable, register in zip(variables, cores.wgmma_wait(1, registers)):
                variable.set(register)
            with p.when("eq", p.tid, 0):
                if release_early:
                    copies.arrive(empty, TRUE)
                else:
                    copies.arrive(slot(code.add(step, 1))[2], code.icmp("ne", step, 0))
        p.write(out, cores.wgmma_wait(0, [variable.get() for variable in variables]))
    maps = [
        BoundMap(x.ctypes.data, types.float16, x.shape[::-1], x.shape[1:], (64, 64), 128)
        for x in (a, b)
    ]
    p.run(160, shared_bytes=2 * slot_bytes + 32, tensor_maps=maps)


def test_a_pipeline_works_unless_it_releases_a_slot_early():
    _, a, b, c, expected = problem(64, 64, 7 * 128, FORMATS[0])
    a, b, out = aligned(a), aligned(b), c_fragments(c)
    run_pipeline(a, b, out, release_early=False)
    np.testing.assert_array_equal(out, c_fragments(expected))
    with pytest.raises(TileError, match="an operand of wgmma changed"):
        run_pipeline(a, b, out, release_early=True)
