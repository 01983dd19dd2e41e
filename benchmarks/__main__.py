"""Run benchmarks by name: ``python -m benchmarks NAME [NAME ...] [--quick]``."""

import argparse
import importlib
import time
from contextlib import nullcontext
from pathlib import Path

from benchmarks.common.report import writing_to_docs


def find_benchmarks():
    """Every public module of a subject's folder has a `run(quick)`."""
    paths = sorted(Path(__file__).parent.glob("*/[a-z]*.py"))
    names = [f"{p.parent.name}.{p.stem}" for p in paths if p.parent.name != "common"]
    return {name: importlib.import_module(f"benchmarks.{name}") for name in names}


def main():
    modules = find_benchmarks()
    subjects = dict.fromkeys(name.partition(".")[0] for name in modules)
    listing = [
        f"  {name:<24}{module.__doc__.splitlines()[0]}"
        for name, module in modules.items()
    ]
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        epilog="\n".join(["benchmarks:", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "names",
        metavar="NAME",
        nargs="+",
        choices=[*modules, *subjects, "all"],
        help='a benchmark, a subject such as "rbm", or "all"',
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--quick", action="store_true", help="check that it runs, on a little data"
    )
    mode.add_argument(
        "--write", action="store_true", help="replace its tables in the manual"
    )
    arguments = parser.parse_args()
    for name, module in modules.items():
        if {name, name.partition(".")[0], "all"}.isdisjoint(arguments.names):
            continue
        print(f"\n## {name}" + " (quick: not figures to quote)" * arguments.quick)
        start = time.perf_counter()
        with writing_to_docs(name) if arguments.write else nullcontext():
            module.run(arguments.quick)
        print(f"\n{name} took {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()
