import psutil
import pytest

from skhet import _validation

CGROUP = "sys/fs/cgroup"


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/", {"memory.max": "1000"}),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "1000"}),
        ("5:cpu:/x\n4:memory:/docker/x", {"memory/memory.limit_in_bytes": "1000"}),
    ],
)
def test_a_containers_memory_limit(tmp_path, groups, files):
    assert _validation.memory_limit(tmp_path) == psutil.virtual_memory().total
    files = {f"{CGROUP}/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert _validation.memory_limit(tmp_path) == 1000


def test_the_guard_uses_that_limit(monkeypatch):
    monkeypatch.setattr(_validation, "memory_limit", lambda: 5e8)
    _validation.check_fits_in_memory(4e8, "It", "")
    with pytest.raises(ValueError, match=r"0\.6 GB of memory.* has 0\.5 GB"):
        _validation.check_fits_in_memory(6e8, "It", "")
