"""Running the command with words alone. test_vectors.py has the encoders."""

import pandas as pd

from skhet.app import __main__ as command
from skhet.app._jobs import open_job


def main(arguments):
    return command.main([*arguments, "--encoder", "none"])


def export(*options, file="in.csv", out="out.csv"):
    assert main(["export", file, "--column", "topic", "--out", out, *options]) == 0
    return pd.read_csv(out, dtype=str, keep_default_na=False)


def task_of(file, column, *options):
    """Return what `skhet label` would serve."""
    line = ["label", file, "--column", column, "--encoder", "none", *options]
    job = open_job(command._parser().parse_args(line))
    return job.start(job.vectors.words)


def learner_of(file, column, *options):
    return task_of(file, column, *options).learner
