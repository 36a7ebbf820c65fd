"""Runs a test on the code path of each architecture that the current target can execute."""

import pytest

from support.devices import runs_on_gpu


@pytest.fixture(params=["sm_80", "sm_90"])
def arch(request, monkeypatch):
    monkeypatch.setenv("TILEKIT_TARGET", f"{'cuda' if runs_on_gpu() else 'cpu'}:{request.param}")
    return request.param


def remarks(compiled):
    """The remarks of the passes. `compiled.remarks` would also run ptxas, which takes time."""
    return "\n".join(compiled.code.program(compiled.target.backend).remarks)
