"""`python -m tilekit.triton script.py` runs a program whose `import triton` gives tilekit's."""

from tilekit.redirects import run_program
from tilekit.triton import install

if __name__ == "__main__":
    run_program("python -m tilekit.triton", install)
