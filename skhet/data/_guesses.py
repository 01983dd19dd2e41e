"""Transitional names for skhet.target."""
# ruff: noqa
# mypy: ignore-errors

from skhet.target import _guesses
from skhet.target._family import ONE_CLASS, TAGS
from skhet.target._guess_table import WEAK_LABELS, Guesses, holds_tags, read_guesses
from skhet.target._guesses import (
    check_guesses,
    guessed_classes,
    guesses_for,
    respell_guesses,
)


def guess_codes(guesses, names, are_tags):
    return _guesses.guess_codes(guesses, names, TAGS if are_tags else ONE_CLASS)
