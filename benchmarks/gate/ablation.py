"""What each mechanism under the gate earns, by switching it off."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.common.folds import fold_of, gate_for
from benchmarks.common.report import print_table, progress
from benchmarks.gate._episodes import GROUPS, all_episodes, episode_score, group_of

EXPERTS = [
    "linear",
    "kernel",
    "diffused",
    "relevance",
    "thresholds",
    "discriminant",
    "propagation",
    "vote",
    "smoothed vote",
    "self-trained",
    "self-trained diffused",
    "relearnt",
    "teacher",
    "taught",
    "guesses",
    "own guesses",
]
FEW, MANY = 5, 100
OTHER_TERMS = "A teacher with other classes"
COLUMNS = [*GROUPS, OTHER_TERMS]


def without_expert(kind, episode, gate):
    kept = np.array([kind not in kinds for kinds in episode.kinds])
    if kept.all() or not kept.any():
        return np.nan
    fields = ["scores", "held_out", "means", "leanings", "units"]
    fewer = {name: getattr(episode.opinions, name)[kept] for name in fields}
    terms = {name: values[kept] for name, values in episode.terms.items()}
    opinions = replace(episode.opinions, **fewer)
    return episode_score(replace(episode, terms=terms, opinions=opinions), gate)


def without_adjustment(episode, gate):
    opinions = replace(episode.opinions, weights=0 * episode.opinions.weights)
    return episode_score(replace(episode, opinions=opinions), gate)


def without_gate(episode, gate):
    """Equal weights, which the task's own labels still adjust."""
    return episode_score(episode, {})


SWITCHES = {
    **{f'The "{kind}" expert': partial(without_expert, kind) for kind in EXPERTS},
    "The adjustment to the task": without_adjustment,
    "The gate, against equal weights": without_gate,
}


def run(quick):
    records = []
    for episode in progress(all_episodes(quick), "episodes"):
        if ("stranger",) in episode.kinds:
            continue
        gate = gate_for(fold_of(episode.problem))
        group = OTHER_TERMS if "other terms" in episode.problem else group_of(episode)
        whole = episode_score(episode, gate)
        records += [
            (
                name,
                group,
                (episode.n_per_class > FEW) + (episode.n_per_class >= MANY),
                whole - off(episode, gate),
            )
            for name, off in SWITCHES.items()
        ]
    gains = pd.DataFrame(records).groupby([0, 1, 2])[3].mean().dropna()

    def cell(name, group):
        parts = (gains.get((name, group, amount)) for amount in range(3))
        return " / ".join(f"{gain:+z.1f}" for gain in parts if gain is not None)

    print_table(
        f"Points that each mechanism earns, with up to {FEW} labels a class / more / "
        f"{MANY} or more",
        ["Mechanism", *COLUMNS],
        [[name, *(cell(name, group) for group in COLUMNS)] for name in SWITCHES],
        name="ablation",
    )
