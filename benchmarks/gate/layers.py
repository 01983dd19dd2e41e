"""Fit the gate's terms for the inner layers that encoder="auto" reads.

All other terms stay as they are, so no task without those layers changes. With
`--write` they replace their earlier values in the shipped gate and the held-out ones.
"""

import json

import pandas as pd

from benchmarks.common.folds import FOLDS, GATES, fold_of
from benchmarks.common.report import is_writing, print_table, progress
from benchmarks.gate._episodes import episode_score, episodes_of
from benchmarks.gate._objective import fit_gate, is_trait_term
from benchmarks.gate._problems import AUTO_PROBLEMS
from benchmarks.gate.fit import SHIPPED, write_gates


def without_traits(gate):
    return {name: row for name, row in gate.items() if not is_trait_term(name)}


def run(quick):
    names = ["uci-yelp+auto", "atis+auto"] if quick else progress(AUTO_PROBLEMS, "sets")
    episodes = [episode for name in names for episode in episodes_of(name, quick)]
    n_steps = 3 if quick else 30
    shipped = without_traits(json.loads(SHIPPED.read_bytes()))
    before = [without_traits(gate) for gate in json.loads(GATES.read_bytes())]
    after = [
        fit_gate([e for e in episodes if fold_of(e.problem) != fold], gate, n_steps)
        for fold, gate in zip(progress(range(len(FOLDS)), "folds"), before, strict=True)
    ]
    scores = pd.DataFrame(
        (
            e.n_per_class,
            *(episode_score(e, gates[fold_of(e.problem)]) for gates in (before, after)),
        )
        for e in episodes
    )
    print_table(
        "Score in % on the hidden labels, with gates fitted without the data set",
        ["Labels a class", "Without these terms", "With them"],
        scores.groupby(0).mean().round(1).itertuples(),
    )
    if is_writing():
        write_gates(fit_gate(episodes, shipped, n_steps), after)
