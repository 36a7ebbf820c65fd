from support.ir_text import assert_leaves, assert_rewrites
from tilekit.passes.prepare.while_loops import count_while_loops


def while_loop(step):
    return f"""
        tile kernel(%a: float32[16,16], %start: int32, %stop: int32):
          %step: int32 = constant value={step}
          %result: float32[16,16] = block label=1
            body:
              loop [%start, %a]
                body(%k: int32, %total: float32[16,16]):
                  %goes_on = compare %k, %stop predicate=lt
                  if %goes_on
                    then:
                    otherwise:
                      exit [%total] label=1
                  %product = mma %a, %a, %total
                  %next = binary %k, %step function=add
                  yield [%next, %product]
              unreachable
    """


def test_a_loop_that_counts_by_one_becomes_a_for():
    assert_rewrites(
        count_while_loops,
        before=while_loop(step=1),
        after="""
            tile kernel(%a: float32[16,16], %start: int32, %stop: int32):
              %step: int32 = constant value=1
              %one: int32 = constant value=1
              for %start, %stop, %one, [%start, %a]
                body(%k: int32, %unused: int32, %total: float32[16,16]):
                  %goes_on = compare %k, %stop predicate=lt
                  %product = mma %a, %a, %total
                  %next = binary %k, %step function=add
                  yield [%next, %product]
        """,
    )


def test_a_counter_that_could_wrap_past_its_limit_keeps_its_loop():
    assert_leaves(count_while_loops, while_loop(step=2))
