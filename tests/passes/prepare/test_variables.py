import pytest

from support.ir_text import assert_leaves, assert_rewrites, parse
from tilekit.errors import TileTypeError, TileValueError
from tilekit.passes.prepare.variables import check_constant_accesses, check_constant_size


def accessing(space, access, size=64):
    return f"""
        tile kernel(%at: int64, %x: int32) variables=(table):
          %table = variable_address variable=table space={space} size={size}
          {access}
    """


def test_a_read_of_constant_memory_loses_its_order():
    assert_rewrites(
        check_constant_accesses,
        before=accessing("constant", "gather %table, %at, _, %x order=acquire"),
        after=accessing("constant", "gather %table, %at, _, %x"),
    )


def test_a_read_of_global_memory_keeps_its_order():
    text = accessing("global", "gather %table, %at, _, %x order=acquire")
    assert_leaves(check_constant_accesses, text)


def test_a_write_to_constant_memory_is_refused():
    with pytest.raises(TileTypeError, match="read-only"):
        check_constant_accesses(parse(accessing("constant", "scatter %table, %at, _, %x")))


def test_constant_memory_ends_at_64_kilobytes():
    assert_leaves(check_constant_size, accessing("constant", "", size=65536))
    with pytest.raises(TileValueError, match="65,552 bytes"):
        check_constant_size(parse(accessing("constant", "", size=65537)))
