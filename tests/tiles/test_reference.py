import inspect
import re
from pathlib import Path

import tilekit as tk

PAGES = (Path(__file__).parents[2] / "docs").glob("*.md")
MANUAL = "".join(page.read_text() for page in PAGES)


def functions():
    public = {name: getattr(tk, name) for name in tk.__all__}
    return {name: value for name, value in public.items() if inspect.isfunction(value)}


def test_the_reference_names_every_function():
    in_code = " ".join(re.findall(r"`([^`\n]+)`", MANUAL))
    assert functions().keys() - set(re.findall(r"\w+", in_code)) == set()


def test_every_function_has_its_own_name_and_a_docstring():
    assert [name for name, f in functions().items() if f.__name__ != name or not f.__doc__] == []
