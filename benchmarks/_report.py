"""Progress, timing and Markdown tables."""

import time

import numpy as np
from tqdm.auto import tqdm


def progress(items, description):
    return tqdm(items, desc=description, leave=False, disable=None)


def seconds(function, *args, **kwargs):
    start = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - start


def spread(values, digits=1):
    """Mean and standard deviation, as text."""
    deviation = np.std(values, ddof=1) if len(values) > 1 else 0.0
    return f"{np.mean(values):.{digits}f} ± {deviation:.{digits}f}"


def print_table(title, header, rows):
    print(f"\n{title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
