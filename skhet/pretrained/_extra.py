"""The optional packages that run pretrained models without torch."""

import sys
from importlib.util import find_spec

from skhet._exceptions import install_hint

_TEXT_MODULES = ("huggingface_hub", "onnx", "onnxruntime", "safetensors", "tokenizers")


def is_installed(module: str) -> bool:
    """Tell whether a module can be imported, without importing it."""
    if module in sys.modules:
        return sys.modules[module] is not None
    return find_spec(module) is not None


def has_text_extra() -> bool:
    """Tell whether the extra `text` is installed."""
    return all(map(is_installed, _TEXT_MODULES))


def require_text_extra(what: str) -> None:
    """Raise an ImportError which says that `what` needs the extra, if it is missing."""
    if not has_text_extra():
        raise ImportError(f"{what} needs ONNX Runtime. {install_hint('text')}")
