"""Another place from which programs import the names of the language."""

from tilekit.triton.language.core import __getattr__ as __getattr__
