"""Loadable code for one target, with all that a launch must know about it."""

from __future__ import annotations

import binascii
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tilekit.arch import Arch
from tilekit.ir.types import DTYPES, BoxFormat, TensorMap
from tilekit.programs.target import CPU, CUDA, Target


class Linked(NamedTuple):
    """Relocatable code for the driver to link with a kernel."""

    name: str
    kind: str  # "ptx" or "cubin"
    code: bytes


@dataclass(frozen=True)
class Program:
    """The result of a compilation. The fields that `ir.core.Kernel` also has mean the same."""

    target: Target
    symbol: str
    parameters: tuple[str, ...]
    tensor_maps: tuple[TensorMap, ...]
    threads: int
    shared_bytes: int
    persistent: bool
    cluster: int
    written: frozenset[str]  # The paths of the arrays and lists that the kernel may write.
    remarks: tuple[str, ...]
    output: dict[str, Any] | None  # What `runtime.output` needs, if the kernel prints or asserts.
    llvm_ir: str
    code: bytes  # PTX, or an object file for the host.
    variables: dict[str, str]  # The symbol of each device variable that the code uses, by name.
    linked: tuple[Linked, ...]
    limits: dict[str, int]  # The `magnitude_limit` of each parameter that has one, by name.
    follows_addresses: bool = False  # Whether it makes pointers of integers, which lead anywhere.
    cooperative: bool = False  # Whether all blocks of the grid must run at once.

    def runs_on(self, capability: int) -> bool:
        """Whether the driver can compile this PTX for a GPU of the given compute capability."""
        if re.search(rb"^\.target\s+sm_\d+[af]", self.code, re.MULTILINE):
            return capability == self.target.arch.capability
        return capability >= self.target.arch.capability

    def to_sections(self) -> list[bytes]:
        """Three sections: the metadata as JSON, the code, and the LLVM IR."""
        metadata = {
            "backend": self.target.backend,
            "arch": str(self.target.arch),
            "symbol": self.symbol,
            "parameters": self.parameters,
            "tensor_maps": list(map(_encode_tensor_map, self.tensor_maps)),
            "threads": self.threads,
            "shared_bytes": self.shared_bytes,
            "persistent": self.persistent,
            "cluster": self.cluster,
            "written": sorted(self.written),
            "remarks": self.remarks,
            "output": self.output,
            "variables": self.variables,
            "linked": list(map(_encode_linked, self.linked)),
            "limits": self.limits,
            "follows_addresses": self.follows_addresses,
            "cooperative": self.cooperative,
        }
        return [json.dumps(metadata).encode(), self.code, self.llvm_ir.encode()]

    @staticmethod
    def from_sections(sections: Sequence[bytes]) -> Program:
        encoded, code, llvm_ir = sections
        metadata = json.loads(encoded)
        if metadata["backend"] not in (CUDA, CPU):
            raise ValueError(f"unknown back end {metadata['backend']!r}")
        return Program(
            target=Target(metadata["backend"], Arch.parse(metadata["arch"])),
            symbol=str(metadata["symbol"]),
            parameters=tuple(map(str, metadata["parameters"])),
            tensor_maps=tuple(map(_decode_tensor_map, metadata["tensor_maps"])),
            threads=int(metadata["threads"]),
            shared_bytes=int(metadata["shared_bytes"]),
            persistent=bool(metadata["persistent"]),
            cluster=int(metadata["cluster"]),
            written=frozenset(metadata["written"]),
            remarks=tuple(metadata["remarks"]),
            output=metadata["output"],
            llvm_ir=llvm_ir.decode(),
            code=code,
            variables={str(n): str(s) for n, s in dict(metadata.get("variables", {})).items()},
            linked=tuple(map(_decode_linked, metadata.get("linked", []))),
            limits={str(n): int(limit) for n, limit in dict(metadata.get("limits", {})).items()},
            follows_addresses=bool(metadata.get("follows_addresses")),
            cooperative=bool(metadata.get("cooperative")),
        )


def _encode_linked(linked: Linked) -> dict[str, str]:
    return linked._asdict() | {"code": binascii.b2a_base64(linked.code, newline=False).decode()}


def _decode_linked(fields: dict[str, str]) -> Linked:
    if fields["kind"] not in ("ptx", "cubin"):
        raise ValueError(f"unknown kind of linked code {fields['kind']!r}")
    return Linked(str(fields["name"]), fields["kind"], binascii.a2b_base64(fields["code"]))


def _encode_tensor_map(map: TensorMap) -> dict[str, Any]:
    array = {"base": map.base, "extents": map.extents, "strides": map.strides}
    return array | map.format._asdict() | {"dtype": map.format.dtype.name}


def _decode_tensor_map(fields: dict[str, Any]) -> TensorMap:
    format = BoxFormat(DTYPES[fields["dtype"]], tuple(fields["box"]), fields["swizzle_bytes"])
    return TensorMap(fields["base"], tuple(fields["extents"]), tuple(fields["strides"]), format)
