"""Run benchmarks by name: ``python -m benchmarks NAME [NAME ...] [--quick]``."""

import argparse
import importlib
import pkgutil
import time

import benchmarks


def main():
    modules = {
        found.name: importlib.import_module(f"benchmarks.{found.name}")
        for found in pkgutil.iter_modules(benchmarks.__path__)
        if not found.name.startswith("_")
    }
    listing = [
        f"  {name:<18}{module.__doc__.splitlines()[0]}"
        for name, module in modules.items()
    ]
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        epilog="\n".join(["benchmarks:", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", metavar="NAME", nargs="+", choices=[*modules, "all"])
    parser.add_argument(
        "--quick", action="store_true", help="check that it runs, on a little data"
    )
    arguments = parser.parse_args()
    for name in modules if "all" in arguments.names else arguments.names:
        print(f"\n## {name}" + " (quick: not figures to quote)" * arguments.quick)
        start = time.perf_counter()
        modules[name].run(arguments.quick)
        print(f"\n{name} took {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()
