"""Superseded by ClassifierSettings."""

from skhet.embedding._settings import ClassifierSettings

check_parameters = ClassifierSettings.of
