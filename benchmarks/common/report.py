"""Progress, timing, and Markdown tables for the terminal and the manual."""

import time
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

DOCS = Path(__file__).parents[2] / "docs"
_command = ContextVar("command", default=None)


@contextmanager
def writing_to_docs(benchmark):
    """Inside this block, named tables and figures replace those in the manual."""
    token = _command.set(f"python -m benchmarks {benchmark}")
    try:
        yield
    finally:
        _command.reset(token)


def is_writing():
    return _command.get() is not None


def print_table(title, header, rows, *, name=None):
    """Under `--write`, a table with a `name` becomes docs/benchmarks/tables/NAME.md."""
    lines = [header, ["---"] * len(header), *rows]
    table = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    print(f"\n{title}\n\n{table}", end="", flush=True)
    if name and is_writing():
        path = DOCS / "benchmarks" / "tables" / f"{name}.md"
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"{title} (`{_command.get()}`):\n\n{table}", encoding="utf-8")


def save_figure(figure, file_name):
    """Under `--write`, put the picture in docs/images."""
    if is_writing():
        figure.savefig(DOCS / "images" / file_name)


def progress(items, description):
    return tqdm(items, desc=description, leave=False, disable=None)


def on_one_core(function):
    """Have a function run with one thread, whatever the environment allows."""

    @wraps(function)
    def limited(*args):
        with threadpool_limits(1):
            return function(*args)

    return limited


def seconds(function, *args, **kwargs):
    start = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - start


def spread(values, digits=1):
    """Mean and standard deviation, as text."""
    deviation = np.std(values, ddof=1) if len(values) > 1 else 0.0
    return f"{np.mean(values):.{digits}f} ± {deviation:.{digits}f}"
