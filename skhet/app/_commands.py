"""What ``skhet label`` and ``skhet export`` do."""

import shutil
from argparse import Namespace
from itertools import count
from pathlib import Path

import joblib
from tqdm import tqdm

from skhet._exceptions import warn
from skhet._persistence import replacing
from skhet.app._handover import Handover
from skhet.app._jobs import Job, open_job
from skhet.app._messages import Warnings, report
from skhet.app._options import remember
from skhet.app._server import Server
from skhet.app._sheet import output_format

_SECONDS_BEFORE_BAR = 1


def label(options: Namespace, warnings: Warnings) -> None:
    """Remember the options, and serve the page until Ctrl-C."""
    job = open_job(options)
    task = job.start(job.vectors.words)
    remember(options)
    server = Server(task, options.host, options.port)
    warnings.pass_to(server.desk.warn)
    handover = None
    if job.vectors.subject:
        report(f"The {job.vectors.subject} are encoded while you label.")
        handover = Handover(server, job.vectors, job.memory, job.fit_learner)
    server.announce(open_browser=not options.no_browser)
    if handover:
        handover.start()
    server.wait()
    if handover:
        handover.cancel()


def export(options: Namespace, _: Warnings) -> None:
    """Write the sheet with every row labelled."""
    suffix = output_format(options.out)
    _check_target(options.out, options.file, options.model)
    if options.model:
        _check_target(options.model, options.file)
    job = open_job(options)
    for target in filter(None, [options.out, options.model]):
        _check_target(target, *map(Path, filter(None, options.source or [])))
    no_labels = ValueError(
        f"No row has a label in column {job.column!r} yet: check the name, or give "
        "some with skhet label."
    )
    if not (job.given or job.journal or job.classes or job.sources):
        raise no_labels
    if job.vectors.subject:
        _encode_with_bar(job)
    task = job.start(job.vectors.best)
    learner = task.learner
    if not (job.given or len(learner.answers()) or len(learner.classes_)):
        raise no_labels
    report("Labelling every row ...")
    data, summary = task.result(suffix, options.accuracy)
    if options.out.exists() and options.out.read_bytes() != data:
        _back_up(options.out)
    # The result is no more readable than the sheet that it comes from.
    with replacing(options.out, options.file.stat().st_mode & 0o666) as draft:
        draft.write_bytes(data)
    report(f"Wrote {options.out}. {summary}")
    if options.model:
        if options.model.exists():
            _back_up(options.model)
        with replacing(options.model) as draft, draft.open("wb") as file:
            joblib.dump(learner.estimator_.set_params(memory=None), file)
        report(f"Wrote the model to {options.model}.")


def _encode_with_bar(job: Job) -> None:
    report(f"Encoding the {job.vectors.subject} ...")
    layout = "{percentage:3.0f}%|{bar}| {elapsed}, {remaining} to go"
    # The delay keeps it clear of a download's own bar, as it appears with a step.
    with tqdm(total=100, bar_format=layout, delay=_SECONDS_BEFORE_BAR) as bar:
        for share in job.vectors.compute(job.memory):
            bar.update(int(100 * share) - bar.n)
    for problem in job.vectors.problems:
        warn(problem)


def _back_up(path: Path) -> None:
    """Keep a copy of an earlier result, which someone may have edited."""
    names = (path.with_stem(f"{path.stem}.backup{n}") for n in count(1))
    backup = next(name for name in names if not name.exists())
    shutil.copy2(path, backup)
    report(f"Kept the earlier {path} as {backup}.")


def _check_target(path: Path, *others: Path | None) -> None:
    for other in filter(None, others):
        both_exist = path.exists() and other.exists()
        if path.samefile(other) if both_exist else path.resolve() == other.resolve():
            raise ValueError(
                f"Writing {path} would replace {other}: choose a new name."
            )
    if path.resolve().name.endswith((".skhet.db", ".skhet.json")):
        raise ValueError(f"{path} is a name for skhet's own files: choose another.")
    if not path.parent.is_dir():
        raise ValueError(f"There is no folder {path.parent}.")
