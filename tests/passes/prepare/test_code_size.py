import pytest

from support.ir_text import assert_leaves, parse
from tilekit.errors import TileValueError
from tilekit.passes.prepare.code_size import check_code_size

LARGE_TILES = """tile kernel(%x: float32[4096,2048]):
  %doubled = binary %x, %x function=add
  %power = unary %doubled function=exp
"""


def test_many_threads_share_the_work():
    assert_leaves(check_code_size, LARGE_TILES, 256)


def test_too_much_code_for_a_thread_is_blamed_on_the_costliest_line():
    with pytest.raises(TileValueError, match="262,144 of them here") as caught:
        check_code_size(parse(LARGE_TILES), 128)
    assert caught.value.location.line == 3
