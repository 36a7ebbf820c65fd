"""`python -m tilekit.simt program.py` runs a Numba CUDA program without an edit."""

from tilekit.redirects import run_program
from tilekit.simt.installing import install

if __name__ == "__main__":
    run_program("python -m tilekit.simt", install)
