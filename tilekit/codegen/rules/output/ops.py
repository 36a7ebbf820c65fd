"""Lowers printing and failing.

The code reads the module's `State` to learn what the runtime wants: text or records, and how many
bytes. So one compiled kernel can write either, and needs no extra parameter.
"""

from __future__ import annotations

from tilekit.codegen.emitter import Emitter, Fragment, lowers
from tilekit.codegen.llvm import TRUE, i32, i64
from tilekit.codegen.rules.output.globals import GLOBAL_POINTER, Counter, state_word, zeroed_global
from tilekit.codegen.rules.output.printf import Printer
from tilekit.codegen.rules.output.survey import Survey
from tilekit.codegen.rules.output.values import Values, in_writing_thread
from tilekit.ir.ops.output import FAILURE_SYMBOL, MAILBOX_SYMBOL, Fail, FailureCount, Print

_NANOSECONDS_BETWEEN_LOOKS = 10_000


@lowers(Print)
def lower_print(op: Print, emit: Emitter) -> None:
    with in_writing_thread(op, emit) as values:
        if emit.kernel.options.plain_launch:
            emit.once(Printer).write(op.message, values)
        else:
            _print_within_limit(op, emit, values)


def _print_within_limit(op: Print, emit: Emitter, values: Values) -> None:
    """Reserve room for the whole message first, so that it is written or dropped in one piece."""
    code, posts = emit.code, emit.once(Survey).posts_reports
    limit, records = state_word(emit, "limit").get(), state_word(emit, "records").get()
    captures = code.icmp("ne", records, 0)
    cost = i64(op.message.record_bytes)
    if not posts:
        cost = code.select(captures, cost, i64(emit.once(Printer).cost(op.message)))
    offset = state_word(emit, "spent").add(cost)
    is_over = code.and_(code.icmp("ne", limit, 0), code.icmp("ugt", code.add(offset, cost), limit))
    with code.when(is_over):
        state_word(emit, "dropped_bytes").add(cost)
        state_word(emit, "dropped_lines").add(i64(op.message.lines))
    with code.when(code.not_(is_over)):
        with code.when(captures):
            values.write_record(code.bitcast(code.add(records, offset), GLOBAL_POINTER))
        if not posts:
            with code.when(code.not_(captures)):
                emit.once(Printer).write(op.message, values)


@lowers(Fail)
def lower_fail(op: Fail, emit: Emitter) -> None:
    """Report the launch's first failure. Nothing traps until its line is written."""
    code, survey = emit.code, emit.once(Survey)
    if survey.posts_reports:  # Or else ptxas serializes them, lest one be in flight at the trap.
        emit.target.tensor_cores.wgmma_wait(0, [])
    with in_writing_thread(op, emit) as values:
        reported = state_word(emit, "failure_reported")
        with code.when(code.icmp("eq", state_word(emit, "failures").add(i64(1)), 0)):
            values.write_record(zeroed_global(emit, FAILURE_SYMBOL, survey.largest_failure))
            if survey.posts_reports:
                _post(values, emit)
            else:
                emit.once(Printer).write(op.message, values)
            code.do("fence acq_rel")
            reported.add(i64(1))
        with code.forever() as stay_while:
            stay_while(code.icmp("eq", reported.get(), 0))
            emit.target.output.pause(i32(_NANOSECONDS_BETWEEN_LOOKS))
    if emit.kernel.model == "tile":
        emit.barrier()
    traps = TRUE
    if survey.raises_failures:
        # A limit of 0 means that no runtime watches this launch to raise the error, so trap.
        traps = code.icmp("eq", state_word(emit, "limit").get(), 0)
    with code.when(traps):
        emit.target.output.trap()


def _post(values: Values, emit: Emitter) -> None:
    code = emit.code
    mailbox = Counter(code, zeroed_global(emit, MAILBOX_SYMBOL, 8)).get()
    with code.when(code.icmp("ne", mailbox, 0)):
        values.write_record(code.bitcast(mailbox, GLOBAL_POINTER))


@lowers(FailureCount)
def lower_failure_count(op: FailureCount, emit: Emitter) -> Fragment:
    return {0: state_word(emit, "failures").pointer}
