"""A model's files: in a folder, in Hugging Face's cache, or downloaded into it."""

import json
import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from tqdm import tqdm

from skhet._exceptions import ModelUnavailableError

# It takes the bytes of one file that have arrived, and that file's size.
DownloadWatcher: TypeAlias = Callable[[int, int], object]

_WATCHER: ContextVar[DownloadWatcher | None] = ContextVar("watcher", default=None)
_MIN_SHOWN_BYTES = 1_000_000


class ModelFiles(NamedTuple):
    """The folder of a model's files, and their commit if they came from the hub."""

    folder: Path
    revision: str | None

    def has(self, file: str) -> bool:
        """Tell whether the model has this file."""
        return (self.folder / file).is_file()

    def read_json(self, file: str) -> Any:
        """Return the content of a JSON file, or an empty dict if there is none."""
        if not self.has(file):
            return {}
        try:
            return json.loads((self.folder / file).read_text(encoding="utf-8"))
        except ValueError as error:
            raise damaged_error(self.folder / file, error) from error


def damaged_error(path: Path, cause: Exception) -> ValueError:
    """Return the error for a model's file that cannot be read."""
    return ValueError(
        f"{path} is damaged ({cause}). Delete its folder, and fetch the model again."
    )


def locate(name: str | os.PathLike[str]) -> tuple[str, Hashable]:
    """Return a model's name or folder, and what changes if the folder is rewritten."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        return os.fspath(name), ()
    files = [file.stat() for file in sorted(folder.rglob("*")) if file.is_file()]
    return str(folder.resolve()), tuple((f.st_size, f.st_mtime_ns) for f in files)


@contextmanager
def watch_downloads(watcher: DownloadWatcher) -> Iterator[None]:
    """Report the progress of each large download that this thread starts."""
    token = _WATCHER.set(watcher)
    try:
        yield
    finally:
        _WATCHER.reset(token)


def fetch_model(
    name: str, revision: str | None, files: Sequence[str], optional: Sequence[str] = ()
) -> ModelFiles:
    """Return the folder that holds these files of a model, as far as it has them.

    The hub is asked only about files of which the cache knows nothing. If it does not
    answer, the `optional` ones are left out. With no `revision`, a model stays at the
    one that was downloaded last.
    """
    folder = Path(name).expanduser()
    if folder.is_dir():
        return ModelFiles(folder, None)
    wanted = [*optional, *files]
    try:
        snapshot, unknown = _look_in_cache(name, revision, wanted)
        if unknown:
            snapshot = _complete(name, revision, snapshot, unknown, set(files))
    except Exception as error:  # each of the hub's HTTP libraries raises its own
        raise _unavailable(name, revision, error) from error
    if snapshot is None:
        raise _unavailable(
            name, revision, FileNotFoundError(f"It has no {wanted[-1]}.")
        )
    return ModelFiles(snapshot, snapshot.name)


def _cache_folder() -> str | None:
    """Return where sentence-transformers keeps models, or None for the hub's cache."""
    return os.environ.get("SENTENCE_TRANSFORMERS_HOME")


def _snapshot_of(path: str, file: str) -> Path:
    """Return the folder of a commit, from the path of one of its files."""
    return Path(path).parents[file.count("/")]


def _look_in_cache(
    name: str, revision: str | None, files: Sequence[str]
) -> tuple[Path | None, list[str]]:
    """Return the cached folder, and the files neither in it nor known to be absent."""
    from huggingface_hub import try_to_load_from_cache

    snapshot = None
    unknown = []
    for file in files:
        path = try_to_load_from_cache(name, file, _cache_folder(), revision)
        if path is None:
            unknown.append(file)
        elif isinstance(path, str):
            snapshot = _snapshot_of(path, file)
    return snapshot, unknown


def _complete(
    name: str,
    revision: str | None,
    snapshot: Path | None,
    files: Sequence[str],
    required: set[str],
) -> Path | None:
    """Download these files, all of one commit, and return their folder."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    try:
        _reach_hub(name, snapshot.name if snapshot else revision, files[0])
    except Exception:
        if snapshot is None or required.intersection(files):
            raise
        return snapshot
    for file in files:
        with suppress(RemoteEntryNotFoundError):
            path = hf_hub_download(
                name,
                file,
                revision=snapshot.name if snapshot else revision,
                cache_dir=_cache_folder(),
                tqdm_class=_progress_bar(f"Downloading {name} ({file})"),
            )
            snapshot = _snapshot_of(path, file)
    return snapshot


def _reach_hub(name: str, revision: str | None, file: str) -> None:
    """Fail at once if there is no connection, where a download would keep trying."""
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url
    from huggingface_hub.errors import RemoteEntryNotFoundError
    from huggingface_hub.utils import validate_repo_id

    validate_repo_id(name)
    url = hf_hub_url(name, file, revision=revision)
    with suppress(RemoteEntryNotFoundError):
        get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)


def _progress_bar(title: str) -> type[tqdm]:
    """Return the class of a bar that shows a large file's size, in a log too."""
    from huggingface_hub.utils import are_progress_bars_disabled

    watcher = _WATCHER.get()

    class DownloadBar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            self.n_bytes = options.get("initial") or 0
            self.is_large = (options.get("total") or 0) >= _MIN_SHOWN_BYTES
            options.pop("name", None)
            options["desc"] = title
            options["mininterval"] = 0.5
            options["disable"] = are_progress_bars_disabled() or not self.is_large
            super().__init__(*args, **options)

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            self.n_bytes += n or 0
            if watcher and self.is_large:
                watcher(int(self.n_bytes), int(self.total))

    return DownloadBar


def _unavailable(
    name: str, revision: str | None, error: Exception
) -> ModelUnavailableError:
    """Return the error that says why a model could not be fetched, and the cure."""
    status = getattr(getattr(error, "response", None), "status_code", None)
    cause = str(error).strip().partition("\n")[0] or type(error).__name__
    if status in (401, 403, 404) or isinstance(error, ValueError):
        message = (
            f"{name!r} is neither a folder nor a model that Hugging Face gives out "
            f"({cause}). Check the name. For a private model, set HF_TOKEN."
        )
    else:
        message = (
            f"The model {name!r} is not on this computer, and could not be downloaded "
            f"({cause}). Connect to the internet once, or copy ~/.cache/huggingface "
            "from a computer that has the model."
        )
    if revision is not None:  # "auto" or a saved model, with no name to replace
        return ModelUnavailableError(message)
    return ModelUnavailableError(
        message, in_python="A model's folder can be given in place of its name."
    )
