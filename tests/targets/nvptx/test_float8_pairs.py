from tilekit.targets.nvptx.workarounds.float8_pairs import protect_shared_pairs

PACKED_ONCE = """\
\tcvt.rn.satfinite.e4m3x2.f32 %rs1, %r1, %r2;
\tmov.b32 \t%r3, {%rs1, %rs2};
\tmov.b32 \t%r4, {%rs2, %rs3};
"""


def test_a_pair_that_one_word_takes_is_left():
    assert protect_shared_pairs(PACKED_ONCE) == PACKED_ONCE


def test_a_pair_that_two_words_take_is_permuted_into_both():
    _, first, other, second = protect_shared_pairs(
        PACKED_ONCE + "\tmov.b32 \t%r5, {%rs3, %rs1};"
    ).splitlines()
    assert "low, %rs1; cvt.u32.u16 high, %rs2; prmt.b32 %r3, low, high, 0x5410;" in first
    assert "low, %rs3; cvt.u32.u16 high, %rs1; prmt.b32 %r5, low, high, 0x5410;" in second
    assert other == "\tmov.b32 \t%r4, {%rs2, %rs3};"
