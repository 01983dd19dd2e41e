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
    "teacher",
    "taught",
    "guesses",
    "own guesses",
]
FEW = 5


def without_expert(kind, episode, gate):
    kept = np.array([kind not in kinds for kinds in episode.kinds])
    if kept.all() or not kept.any():
        return np.nan
    fields = ["scores", "held_out", "means", "units"]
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
        whole = episode_score(episode, gate)
        records += [
            (
                name,
                group_of(episode),
                episode.n_per_class > FEW,
                whole - off(episode, gate),
            )
            for name, off in SWITCHES.items()
        ]
    gains = pd.DataFrame(records).groupby([0, 1, 2])[3].mean().dropna()

    def cell(name, group):
        halves = (gains.get((name, group, many)) for many in (False, True))
        return " / ".join(f"{gain:+z.1f}" for gain in halves if gain is not None)

    print_table(
        f"Points that each mechanism earns, with up to {FEW} labels a class / more",
        ["Mechanism", *GROUPS],
        [[name, *(cell(name, group) for group in GROUPS)] for name in SWITCHES],
        name="ablation",
    )
