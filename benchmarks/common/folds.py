"""Folds of data sets, so that each figure comes from a gate that never saw its data."""

import json
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from unittest.mock import patch

GATES = Path(__file__).parents[1] / "gate" / "held_out.json"

# Related sets stand together. A name that ends in "*" covers all that begin so.
FOLDS = [
    """adult car letter glass dry-bean gas-* clothing-reviews tissue-genes iris digits
    rare-digit sst2 sst5 ag-news ade atis tweet-stance-abortion 20news r8 hwu64
    nlupp-hotels two-sites breast-cancer reuters* synthetic-clusters""",
    """german-credit credit-* blood vowel ecoli phoneme weight-lifting wine amazon
    caltech webcam subj emotion tweet-emotion amazon-cf product-titles tweet-irony
    masakhanews-fra masakhanews-hau masakhanews-ibo masakhanews-som rings
    synthetic-unequal""",
    """card-default attrition pima sonar splice steel-plates wine-reviews wine-quality*
    heart-disease uci-* abstract-roles complaints gnad banking77 nlupp-banking moons
    synthetic-friedman""",
    """lending-club mushroom yeast penguins student* airline-tweets across-clusters
    financial-phrasebank tweet-sentiment-de unfair-tos clinc150 sib200-*
    synthetic-hastie""",
]


def fold_of(name):
    """Return the fold of a data set, whose name may be followed by a space and more."""
    name = name.split()[0].split("+")[0].rpartition("/")[2]
    for fold, members in enumerate(FOLDS):
        for member in members.split():
            if name == member or (member[-1] == "*" and name.startswith(member[:-1])):
                return fold
    raise KeyError(f"{name} is in no fold. Add it to {__name__}.")


@cache
def gate_for(fold):
    """Return the gate that was fitted without this fold."""
    return json.loads(GATES.read_bytes())[fold]


def gate_without(name):
    """Inside this block, skhet uses the gate that was fitted without this data set."""
    if name is None:
        return nullcontext()
    return patch("skhet.evidence._gate.load_gate", lambda: gate_for(fold_of(name)))
