"""Errors and warnings that other parts of skhet need to tell from the rest."""


class NoEvidenceError(ValueError):
    """No row has a label, and nothing else tells the classes apart."""


class UnlabelledClassWarning(UserWarning):
    """Some classes have no labelled row, and nothing else can find their rows."""
