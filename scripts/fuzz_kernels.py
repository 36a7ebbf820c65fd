"""Compare random kernels with NumPy, and print a reduced form of each that fails.

    python scripts/fuzz_kernels.py --count 5000
    python scripts/fuzz_kernels.py --products --assemble
    python scripts/fuzz_kernels.py --triton
    python scripts/fuzz_kernels.py --threads
    TILEKIT_TARGET=cpu:sm_80 python scripts/fuzz_kernels.py --first 1234 --count 1

Programs run in a worker process, so that a crash or a hang is one more failure.
"""

import argparse
import multiprocessing
import os
import re
import sys
import traceback
from collections import Counter
from pathlib import Path

from tqdm import tqdm

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support import (  # noqa: E402
    numpy_pointers,
    random_kernels,
    random_pointers,
    random_products,
    random_threads,
)


def serve(connection, assemble):
    """The worker: answer each program as `Worker.failure` does."""
    while True:
        try:
            connection.recv().check(assemble)
        except EOFError:
            return
        except Exception as error:
            origin = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{Path(origin.filename).name}:{origin.lineno}"
            connection.send((f"{type(error).__name__} at {place}", str(error)))
        else:
            connection.send(None)


class Worker:
    """Checks programs in a process that is replaced when it dies or hangs."""

    def __init__(self, timeout, assemble):
        self.timeout, self.assemble = timeout, assemble
        self.start()

    def start(self):
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, self.assemble), daemon=True)
        self.process.start()

    def restart(self):
        self.process.kill()
        self.process.join()
        self.start()

    def failure(self, program):
        """The kind of the program's failure and its details, or None if it passes."""
        self.connection.send(program)
        try:
            if self.connection.poll(self.timeout):
                failure = self.connection.recv()
            else:
                failure = "Timeout", f"no result in {self.timeout} s"
        except (EOFError, ConnectionError):
            failure = "Crash", "the worker died"
        # After a fault on the GPU, no later launch in that process works.
        if failure and failure[0].startswith(("Timeout", "Crash", "DriverError")):
            self.restart()
        return failure


def without_statement(program, position):
    """The program less one statement, with its body, and less the arrays that only it used."""
    lines, end = program.lines, position + 1
    indent = len(lines[position]) - len(lines[position].lstrip())
    while end < len(lines) and lines[end].startswith(" " * (indent + 1)):
        end += 1
    kept = lines[:position] + lines[end:]
    names = set(re.findall(r"\w+", " ".join(kept)))
    arrays = {name: array for name, array in program.arrays.items() if name in names}
    return program._replace(lines=kept, arrays=arrays)


def is_valid(program):
    """Whether a reduced program still defines each variable, and ends each `while` loop."""
    text = "\n".join(program.lines)
    counters = re.findall(r"while (k\d+)", text)
    undefined = set(re.findall(r"\bv\d+", text)) - set(re.findall(r"(v\d+) = (?!.*\1\b)", text))
    if undefined or any(f"{counter} += 1" not in text for counter in counters):
        return False
    try:
        program.expected()
    except (SyntaxError, NameError, numpy_pointers.Undefined):
        return False
    return True


def reduce(program, kind, worker):
    """Drop statements, last first, for as long as the program fails in the same way."""
    for position in reversed(range(len(program.lines))):
        smaller = without_statement(program, position)
        if is_valid(smaller) and (failure := worker.failure(smaller)) and failure[0] == kind:
            program = smaller
    return program


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000, help="how many programs to run")
    parser.add_argument("--shown", type=int, default=3, help="failures of each kind to reduce")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for one program")
    parser.add_argument("--assemble", action="store_true", help="also pass the PTX to ptxas")
    parser.add_argument("--products", action="store_true", help="only loops of matrix products")
    parser.add_argument("--triton", action="store_true", help="only Triton kernels")
    parser.add_argument("--threads", action="store_true", help="only thread kernels")
    arguments = parser.parse_args()
    tile_kernels = random_products if arguments.products else random_kernels
    kernels = random_pointers if arguments.triton else tile_kernels
    generate = (random_threads if arguments.threads else kernels).generate

    os.environ["TILEKIT_CACHE_DIR"] = "off"
    worker, kinds = Worker(arguments.timeout, arguments.assemble), Counter()
    for seed in tqdm(range(arguments.first, arguments.first + arguments.count), disable=None):
        program = generate(seed)
        if failure := worker.failure(program):
            kind, details = failure
            kinds[kind] += 1
            report = f"seed {seed}: {kind}"
            if kinds[kind] <= arguments.shown:
                report += f"\n{details}\n{reduce(program, kind, worker)}"
            tqdm.write(report)
    print(f"{arguments.count - kinds.total()} of {arguments.count} programs agree with NumPy")
    for kind, count in kinds.most_common():
        print(f"{count:6} {kind}")
    return bool(kinds)


if __name__ == "__main__":
    sys.exit(main())
