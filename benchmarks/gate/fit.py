"""Fit the gate, and one more without each fold of the data sets.

With `--write` they replace skhet/evidence/gate.json and benchmarks/gate/held_out.json.
The experts' scores are kept on disk until the code that gave them changes.
"""

import json
from pathlib import Path

import pandas as pd

import skhet.evidence
from benchmarks.common.folds import FOLDS, GATES, fold_of
from benchmarks.common.report import is_writing, print_table, progress
from benchmarks.gate._episodes import all_episodes, episode_score
from benchmarks.gate._objective import fit_gate

SHIPPED = Path(skhet.evidence.__file__).with_name("gate.json")


def as_json(gate):
    """One term a line, so that the file and its changes can be read."""
    lines = (f"  {json.dumps(name)}: {json.dumps(row)}" for name, row in gate.items())
    return "{\n" + ",\n".join(lines) + "\n}"


def write_gates(shipped, held_out):
    SHIPPED.write_text(as_json(shipped) + "\n")
    GATES.write_text("[\n" + ",\n".join(map(as_json, held_out)) + "\n]\n")


def held_out_gates(episodes, n_steps):
    return [
        fit_gate([e for e in episodes if fold_of(e.problem) != fold], n_steps=n_steps)
        for fold in progress(range(len(FOLDS)), "folds")
    ]


def run(quick):
    episodes, n_steps = all_episodes(quick), 3 if quick else 80
    gate, gates = fit_gate(episodes, n_steps=n_steps), held_out_gates(episodes, n_steps)
    scores = pd.DataFrame(
        (
            e.n_per_class,
            *(episode_score(e, g) for g in (gate, gates[fold_of(e.problem)])),
        )
        for e in episodes
    )
    print_table(
        f"Score in % on the hidden labels, with {sum(map(len, gate.values()))} numbers",
        ["Labels a class", "Fitted on every data set", "Fitted without this one"],
        scores.groupby(0).mean().round(1).itertuples(),
    )
    if is_writing():
        write_gates(gate, gates)
