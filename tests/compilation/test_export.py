import dataclasses
import enum
import io
import re

import numpy as np
import pytest

import tilekit as tk
from support.launching import matmul, scale, vector
from tilekit.compilation import (
    ArrayConstraint,
    CallingConvention,
    ConstantConstraint,
    DataclassConstraint,
    KernelSignature,
    ListConstraint,
    ScalarConstraint,
    demangle_kernel_name,
    export_kernel,
    mangle_kernel_name,
)
from tilekit.compilation.conversion import signature_of
from tilekit.programs.binaries import assemble, find_tool

V2 = CallingConvention.cutile_python_v2()
scale, matmul = tk.kernel(scale), tk.kernel(matmul)
needs_ptxas = pytest.mark.skipif(not find_tool("ptxas"), reason="needs ptxas")


class Color(enum.Enum):
    RED = 1


@dataclasses.dataclass(frozen=True)
class Pair:
    first: object
    second: object


def array(ndim=1, **facts):
    plain = {"stride_lower_bound_incl": 0, "alias_groups": (), "may_alias_internally": False}
    return ArrayConstraint(tk.float32, ndim, **{"index_dtype": tk.int32} | plain | facts)


def scale_signature(symbol=None, size=1024, **facts):
    parameters = [array(**facts), array(**facts), ScalarConstraint(np.float32), size]
    return KernelSignature(parameters, V2, symbol)


def export(kernel, signatures, output_format="ptx", **options):
    file = io.BytesIO()
    options = {"gpu_code": "sm_90"} | options
    entries = export_kernel(kernel, signatures, file, output_format=output_format, **options)
    return entries, file.getvalue()


def parameter_types(ptx):
    return re.findall(r"\.param \.(\w+)", ptx.decode())


def test_the_calling_convention():
    (entry,), ptx = export(scale, [scale_signature("scale_any", index_dtype=tk.int64)])
    assert parameter_types(ptx) == ["u64"] * 6 + ["f32"]
    assert f"// scale_any: threads={entry.threads} shared_bytes=0\n".encode() in ptx
    assert b".entry scale_any(" in ptx and b"\t.loc" in ptx


def test_constraints_widen_accesses():
    facts = {"stride_constant": 1, "shape_divisible_by": 12, "base_addr_divisible_by": 48}
    _, wide = export(scale, [scale_signature(**facts)], debug_info="none")
    _, narrow = export(scale, [scale_signature()])
    assert b"global.v4" in wide and b"global.v4" not in narrow and b"\t.loc" not in wide
    assert parameter_types(wide) == parameter_types(narrow)


def matmul_signature(a, out):
    return KernelSignature.from_kernel_args(matmul, (a, a, out), V2, symbol="matmul")


def test_a_matmul_takes_no_hidden_parameters():
    a, out = np.zeros((256, 256), np.float16), np.zeros((256, 256), np.float32)
    (entry,), ptx = export(matmul, [matmul_signature(a, out)])
    assert parameter_types(ptx) == (["u64"] + ["u32"] * 4) * 3
    assert b"mma" in ptx and entry.shared_bytes > 0


@needs_ptxas
def test_several_signatures_share_a_module(tmp_path):
    @tk.kernel
    def show(x, size: tk.Constant[int]):
        print(size, tk.sin(tk.load(x, (0,), (size,))))

    signatures = [KernelSignature([array(), size], V2) for size in (4, 256)]
    entries, ptx = export(show, signatures)
    symbols = [mangle_kernel_name("show", signature) for signature in signatures]
    assert [entry.symbol for entry in entries] == symbols
    assert all(symbol in assemble(ptx.decode()).log for symbol in symbols)
    export_kernel(show, signatures, tmp_path / "show", gpu_code="sm_80", output_format="cubin")
    assert all(symbol.encode() in (tmp_path / "show").read_bytes() for symbol in symbols)
    assert export(show, signatures, "llvm_ir")[1].count(b"define ptx_kernel") == 2


def test_a_signature_from_arguments():
    x = np.zeros((48, 1, 40), np.float16)
    kernel = tk.kernel(lambda a, pair, arrays: None)
    signature = KernelSignature.from_kernel_args(kernel, (x, Pair(x[1:], 2), [x.copy()]), V2)
    first, pair, arrays = signature.parameters
    assert (first.shape_constant, first.shape_divisible_by) == ((None, 1, None), (16, 1, 8))
    assert (first.stride_constant, first.stride_divisible_by) == ((None, None, 1), (8, 8, 1))
    assert first.base_addr_divisible_by == 16 and not first.may_alias_internally
    assert first.alias_groups == pair.fields[0].alias_groups != arrays.element.alias_groups == ()
    assert pair.fields[1] == ScalarConstraint(tk.int32)
    demangled = demangle_kernel_name(signature.symbol, allowed_dataclasses=[Pair])
    assert demangled == ("_lambda_", signature)


def test_alias_groups_that_share_a_member_merge():
    names = [("a",), (), ("b",), ("a", "b"), ()]
    types = signature_of([array(alias_groups=groups) for groups in names])
    assert [type.alias_group for type in types] == [0, 1, 0, 0, 2]


def test_mangling_round_trips():
    parameters = [
        (-3, 1.0, True, float("nan"), None, "é_K", np.float16, Color.RED),
        ListConstraint(array(2), alias_groups=["x_y"], elements_may_alias=False),
        DataclassConstraint.create(Pair, second=ScalarConstraint(tk.bool_), first=()),
    ]
    signature = KernelSignature(parameters, V2).with_mangled_symbol("my_Kernel")
    assert signature.symbol.isidentifier() and signature.symbol.isascii()
    allowed = {"allowed_dataclasses": [Pair], "allowed_enums": lambda module, name: Color}
    assert demangle_kernel_name(signature.symbol, **allowed) == ("my_Kernel", signature)
    with pytest.raises(ValueError, match="Pair is not in allowed_dataclasses"):
        demangle_kernel_name(signature.symbol, allowed_enums=[Color])
    assert ConstantConstraint(1) != ConstantConstraint(1.0)
    with pytest.raises(ValueError, match="cannot demangle"):
        demangle_kernel_name(signature.symbol[:-2], **allowed)


@pytest.mark.parametrize(
    "attempt, error, message",
    [
        (lambda: array(stride_constant=(1, 2)), ValueError, "2 entries"),
        (lambda: array(stride_constant=6, stride_divisible_by=4), ValueError, "not divisible by 4"),
        (lambda: array(stride_constant=-1), ValueError, "below its bound"),
        (lambda: array(alias_groups="ab"), TypeError, "sequence of strings"),
        (lambda: array(index_dtype=tk.int8), ValueError, "int32 or int64"),
        (lambda: DataclassConstraint.create(Pair, first=1), TypeError, "second"),
        (lambda: export(scale, []), ValueError, "one or more"),
        (lambda: export(scale, [scale_signature("a")] * 2), ValueError, "distinct"),
        (lambda: export(scale, [scale_signature("a b")]), ValueError, "cannot be a symbol"),
        (lambda: export(scale, [scale_signature()], "elf"), ValueError, "not an output format"),
        (lambda: export(scale, [scale_signature()], gpu_code=None), ValueError, "gpu_code"),
        (lambda: export(scale, [KernelSignature([], V2)]), TypeError, "0 constraints"),
        (lambda: export(scale, [scale_signature(size=array())]), TypeError, "'TILE' is annotated"),
        (lambda: export(scale, [], "tileir_bytecode"), tk.TileError, "Tile IR bytecode"),
    ],
)
def test_a_bad_request(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt()


@pytest.mark.gpu
@pytest.mark.parametrize("output_format", ["ptx", pytest.param("cubin", marks=needs_ptxas)])
def test_cupy_alone_launches_an_export(tmp_path, output_format):
    cupy = pytest.importorskip("cupy")
    a = (vector(256 * 256).reshape(256, 256) % 7).astype(np.float16)
    out = np.zeros((256, 256), np.float32)
    path, arch = tmp_path / f"matmul.{output_format}", f"sm_{cupy.cuda.Device().compute_capability}"
    signatures = [matmul_signature(a, out)]
    (entry,) = export_kernel(matmul, signatures, path, gpu_code=arch, output_format=output_format)

    function = cupy.RawModule(path=str(path)).get_function(entry.symbol)
    function.max_dynamic_shared_size_bytes = entry.shared_bytes
    on_device, result, layout = cupy.asarray(a), cupy.asarray(out), np.int32([256, 256, 256, 1])
    args = (on_device, *layout, on_device, *layout, result, *layout)
    function((2, 2), (entry.threads,), args, shared_mem=entry.shared_bytes)
    assert np.array_equal(result.get(), a.astype(np.float32) @ a.astype(np.float32))


def test_signatures_may_come_alone_or_from_an_iterator():
    signature = scale_signature("only")
    assert (
        export(scale, signature) == export(scale, iter([signature])) == export(scale, [signature])
    )
    with pytest.raises(tk.TileError, match="must be a KernelSignature"):
        export(scale, signature.parameters)
