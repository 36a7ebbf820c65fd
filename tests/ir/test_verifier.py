import pytest

from support.ir_text import parse
from tilekit.errors import TileInternalError
from tilekit.ir.core import OPS


@pytest.mark.parametrize(
    "line, problem",
    [
        ("gather %p, %i, _, %i order=aquire", "order='aquire', which is not one of weak, relaxed"),
        ("binary %i, %i function=neg", "function='neg'"),
        ("cast %i dtype=float32 rounding=up", "rounding='up'"),
        ("fence scope=None", "scope=None"),
    ],
)
def test_a_misspelt_mode_is_refused(line, problem):
    with pytest.raises(TileInternalError, match=problem):
        parse(f"thread kernel(%p: global_pointer, %i: int64):\n  {line}")


def test_only_a_users_text_is_a_plain_string():
    texts = {
        f"{name}.{field.name}"
        for name, op in OPS.items()
        for field in op.__dataclass_fields__.values()
        if op.__module__.startswith("tilekit.") and field.type in ("str", "str | None")
    }
    assert texts == {
        "call.function",
        "pure_call.function",
        "inline_ptx.template",
        "pure_inline_ptx.template",
        "check_index.array",
        "fail.error",
        "library_call.function",
        "variable_address.variable",
    }
