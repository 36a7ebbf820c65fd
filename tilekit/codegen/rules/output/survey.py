"""What lowering one print or failure must know about all the others."""

from __future__ import annotations

from tilekit.codegen.emitter import Emitter
from tilekit.ir.ops.output import Fail, Report, posts_reports, raises_failures


class Survey:
    """A kernel's messages and their sizes. Use `emit.once(Survey)`, to walk the kernel once."""

    def __init__(self, emit: Emitter):
        reports = emit.kernel.body.find(Report)
        failures = [op.message for op in reports if isinstance(op, Fail)]
        self.messages = list(dict.fromkeys(op.message for op in reports))
        self.largest_record = max(message.record_bytes for message in self.messages)
        self.largest_failure = max((message.record_bytes for message in failures), default=0)
        self.raises_failures = raises_failures(emit.kernel)
        self.posts_reports = emit.target.output.calls_slow_wgmma and posts_reports(emit.kernel)
