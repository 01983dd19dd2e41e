"""Transitional names for skhet.target."""
# ruff: noqa
# mypy: ignore-errors

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from skhet.data._rows import is_frame
from skhet.target import _tags
from skhet.target._family import TAGS
from skhet.target._reading import as_labels_or_tag_sets as as_tag_sets
from skhet.target._reading import read_source_target as read_source_targets
from skhet.target._reading import read_target, score_predictions
from skhet.target._tags import (
    _are_indicator_rows,
    _rows_with_a_list,
    as_tag_cells,
    is_tags,
)


def read_tags(*args, **options):
    matrix, tags, labelled = _tags.read_tags(*args, **options)
    return matrix.toarray(), tags, labelled


def read_tag_targets(y, n_rows, **options):
    return read_target(y, n_rows, **options)


def tag_accuracy(y, predicted, tags, missing_label, sample_weight=None):
    return score_predictions(
        y,
        predicted,
        tags,
        TAGS,
        missing_label=missing_label,
        sample_weight=sample_weight,
    )
