import builtins
import importlib
import sys
from multiprocessing import spawn

import pytest

from tilekit import redirects

FILES = {
    "ours/__init__.py": "",
    "ours/part.py": "",
    "theirs/__init__.py": "",
    "theirs/part.py": "import theirs as root",
    "friend.py": "import theirs.part\nfrom theirs import part",
    "lonely.py": "import absent",
    "script.py": "import sys, absent\nprint(__name__, absent.__name__, sys.argv[1:])",
}


@pytest.fixture(autouse=True)
def packages(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setattr(builtins, "__import__", builtins.__import__)
    monkeypatch.setattr(importlib, "import_module", importlib.import_module)
    monkeypatch.setattr(spawn, "get_preparation_data", spawn.get_preparation_data)
    yield
    for name in list(sys.modules):
        if name.partition(".")[0] in ("ours", "theirs", "absent", "friend"):
            del sys.modules[name]


def test_a_missing_package_is_replaced_whole():
    redirects.redirect_imports({"absent": "ours"})
    import absent.part
    import ours.part

    assert absent is ours
    assert sys.modules["absent.part"] is ours.part
    assert ours.part.__spec__.name == "ours.part"
    with pytest.raises(ModuleNotFoundError, match=r"absent\.other"):
        import absent.other


def test_one_module_of_a_loaded_package_is_replaced():
    import theirs.part

    redirects.redirect_imports({"theirs.part": "ours.part"})
    assert (theirs.__name__, theirs.part.__name__) == ("theirs", "ours.part")


def test_a_shared_name_depends_on_who_imports_it():
    redirects.share_name("theirs", "ours", original_for=["friend"])
    import friend
    import theirs.part
    from theirs import part

    assert (theirs.__name__, part.__name__) == ("ours", "ours.part")
    assert importlib.import_module("theirs.part") is part
    assert friend.part.__name__ == "theirs.part"
    assert friend.part.root is friend.theirs is sys.modules["theirs"]


def test_a_missing_original_stays_missing_to_those_who_need_it():
    redirects.share_name("absent", "ours", original_for=["lonely"])
    assert importlib.import_module("absent").__name__ == "ours"
    assert pytest.importorskip("absent").__name__ == "ours"
    with pytest.raises(ModuleNotFoundError, match="absent"):
        importlib.import_module("lonely")


def test_a_script_runs_with_its_arguments(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["tool", str(tmp_path / "script.py"), "-m", "--", "1"])
    redirects.run_program("tool", lambda: redirects.redirect_imports({"absent": "ours"}))
    assert capsys.readouterr().out == "__main__ ours ['-m', '--', '1']\n"
