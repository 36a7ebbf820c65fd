"""The words that choose what an op does. mypy checks them in the source, and `verify` in the IR."""

from typing import Literal

# PTX's names: to nearest even, toward zero, down, up, and to nearest with ties away from zero.
# "approx" is the hardware's fast approximation, and "full" is close over the whole range.
Rounding = Literal["rn", "rz", "rm", "rp", "ra", "approx", "full"]

# The float functions mean what they do in C's math library. "popc", "clz", "ffs" and "brev" count
# set bits, count leading zeros, find the lowest set bit, and reverse the bits.
UnaryFunction = Literal[
    "neg", "not", "abs", "floor", "ceil", "trunc", "rint", "popc", "clz", "ffs", "brev",
    "sqrt", "rsqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p",
    "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
    "erf", "erfc", "gamma", "lgamma",
]  # fmt: skip

ExactFunction = Literal["add", "sub", "mul"]
BinaryFunction = Literal[
    ExactFunction, "mulhi", "div", "floordiv", "ceildiv", "mod", "truncdiv", "truncmod", "pow",
    "min", "max", "min_nan", "max_nan", "and", "or", "xor", "shl", "shr",
    "atan2", "copysign", "fmod", "hypot", "nextafter", "remainder",
]  # fmt: skip

KEEPING_NAN: dict[str, Literal["min_nan", "max_nan"]] = {"min": "min_nan", "max": "max_nan"}
SKIPPING_NAN: dict[str, Literal["min", "max"]] = {"min_nan": "min", "max_nan": "max"}

# What each truncating division equals where neither operand is negative.
FLOORING: dict[str, Literal["floordiv", "mod"]] = {"truncdiv": "floordiv", "truncmod": "mod"}

Predicate = Literal["eq", "ne", "lt", "le", "gt", "ge"]

# PTX's memory model. The scope says which threads can rely on an order that is not "weak".
Order = Literal["weak", "relaxed", "acquire", "release", "acq_rel"]
Scope = Literal["block", "cluster", "device", "system"]

AtomicFunction = Literal["add", "min", "max", "and", "or", "xor", "xchg", "cas"]
UpdateFunction = Literal[AtomicFunction, "min_nan", "max_nan", "inc", "dec"]

# PTX's cache operators.
ReadHint = Literal["ca", "cg", "cs", "lu", "cv"]
WriteHint = Literal["wb", "cg", "cs", "wt"]

ShuffleMode = Literal["idx", "up", "down", "bfly"]
ThreadRegister = Literal["tid", "ntid", "laneid"]
VariableSpace = Literal["constant", "global", "borrowed"]
FailureKind = Literal["assertion", "index", "view"]
