from tilekit.targets.nvptx.long_code import hide_repeated_sums


def sums(bases):
    return "\n".join(
        f"  %v{n} = getelementptr i8, ptr addrspace(1) {base}, i64 %offset{n}"
        for n, base in enumerate(bases)
    )


def test_only_late_sums_of_one_register_are_hidden():
    lines = hide_repeated_sums(sums(["%p0.x"] * 300 + ["%p1.y"])).splitlines()
    assert ["add.s64" in line for line in lines] == [False] * 256 + [True] * 44 + [False]
    assert "(ptr addrspace(1) %p0.x, i64 %offset299)" in lines[299]
