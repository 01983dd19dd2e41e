"""A program written against any release keeps working."""

import importlib
import inspect
import pkgutil
from pathlib import Path

import skhet


def public_objects():
    packages = [found for found in pkgutil.iter_modules(skhet.__path__) if found.ispkg]
    for name in ["skhet", *(f"skhet.{package.name}" for package in packages)]:
        module = importlib.import_module(name)
        for member in getattr(module, "__all__", []):
            value = getattr(module, member)
            yield f"{name}.{member}", value
            is_defined_here = name == "skhet" or member not in skhet.__all__
            if inspect.isclass(value) and is_defined_here:
                for method, function in inspect.getmembers(value, inspect.isroutine):
                    module_name = getattr(function, "__module__", None) or ""
                    is_public = ":meta private:" not in (function.__doc__ or "")
                    if is_public and method[0] != "_" and module_name[:5] == "skhet":
                        yield f"{name}.{member}.{method}", function


def public_lines():
    """One line for each name and each parameter, so that additions change no line."""
    for name, value in public_objects():
        yield name
        if inspect.isclass(value) and issubclass(value, Warning):
            continue
        for position, parameter in enumerate(
            inspect.signature(value).parameters.values()
        ):
            place = "" if parameter.kind >= parameter.KEYWORD_ONLY else f"{position}: "
            yield f"{name}({place}{parameter.replace(annotation=parameter.empty)})"


def test_names_and_signatures_are_pinned():
    pinned = Path(__file__).with_name("public_api.txt").read_text().splitlines()
    assert set(public_lines()) == set(pinned)
