"""Tests a pass on IR that is written as text. `tilekit.ir.parser` describes the syntax."""

import tilekit.units  # noqa: F401  Defines the units that a `product` can name.
from tilekit.ir.parser import parse_kernel
from tilekit.ir.printer import format_kernel
from tilekit.ir.verifier import verify


def parse(text):
    kernel = parse_kernel(text)
    verify(kernel, "the test's text")
    return kernel


def assert_rewrites(run_pass, *arguments, before, after, **keywords):
    """`run_pass(kernel, *arguments, **keywords)` turns `before` into `after`. Gives the kernel.

    The names of values other than parameters do not matter.
    """
    expected = format_kernel(parse(after))
    assert format_kernel(parse(before)) != expected, "nothing changes: use assert_leaves"
    return _assert_gives(expected, run_pass, before, arguments, keywords)


def assert_leaves(run_pass, text, *arguments, **keywords):
    """`run_pass(kernel, *arguments, **keywords)` does not change `text`. Gives the kernel."""
    return _assert_gives(format_kernel(parse(text)), run_pass, text, arguments, keywords)


def _assert_gives(expected, run_pass, text, arguments, keywords):
    kernel = parse(text)
    run_pass(kernel, *arguments, **keywords)
    verify(kernel, getattr(run_pass, "__name__", "the pass"))
    actual = format_kernel(kernel)
    assert actual == expected, f"the pass gave\n\n{actual}\ninstead of\n\n{expected}"
    return kernel
