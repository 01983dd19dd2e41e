"""Superseded by the protocol's `fitted_source`."""

from typing import Any

from skhet.embedding import _protocol


def fitted_source(classifier: Any, source: Any) -> Any:
    """Return the source's Domain, and what was fitted on it."""
    fitted = _protocol.fitted_source(classifier, source)
    return fitted.domain, fitted
