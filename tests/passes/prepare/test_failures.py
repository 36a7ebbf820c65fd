from support.ir_text import assert_leaves, assert_rewrites
from tilekit.passes.prepare.failures import stop_after_failures

MESSAGE = "Message(parts=(oops), location=Location(file=f, function=k, line=1))"
FAIL = f"fail [], [] message={MESSAGE} kind=assertion"


def asserting(debug):
    return f"""
        tile kernel(%holds: bool_) options=Options(debug={debug}):
          if %holds
            then:
            otherwise:
              {FAIL}
    """


def test_a_debug_kernel_returns_after_a_failure():
    assert_rewrites(
        stop_after_failures,
        before=asserting(debug=True),
        after=f"""
            tile kernel(%holds: bool_) options=Options(debug=True):
              block label=1
                body:
                  if %holds
                    then:
                    otherwise:
                      {FAIL}
                      exit label=1
        """,
    )


def test_any_other_kernel_is_left_to_trap():
    assert_leaves(stop_after_failures, asserting(debug=False))
