"""All that the runtime keeps of a kernel's messages, in a form that JSON can hold."""

from __future__ import annotations

from typing import Any

from tilekit.ir.core import Kernel
from tilekit.ir.ops.output import Fail, Print, posts_reports, raises_failures
from tilekit.programs.records import message_to_json

Description = dict[str, Any]


def describe_output(kernel: Kernel) -> Description | None:
    """The kernel's messages, or None if it can neither print nor fail."""
    prints, failures = kernel.body.find(Print), kernel.body.find(Fail)
    if not prints and not failures:
        return None
    return {
        "name": kernel.name,
        "raises": raises_failures(kernel),
        "posts": posts_reports(kernel),
        "has_state": not kernel.options.plain_launch,
        "first_print": list(prints[0].message.location[:3]) if prints else None,
        "prints": {str(op.message.key): message_to_json(op.message) for op in prints},
        "failures": {
            str(op.message.key): [op.error or op.kind, message_to_json(op.message)]
            for op in failures
        },
    }


def posts_prints(description: Description | None) -> bool:
    """Whether, on a GPU, the kernel's prints appear only if the runtime watches its launch."""
    return bool(description and description.get("posts") and description["first_print"])


def portable_output(description: Description) -> Description:
    """The part of `description` that a serialized kernel keeps, which prints by `vprintf` alone."""
    return description | {"prints": {}}
