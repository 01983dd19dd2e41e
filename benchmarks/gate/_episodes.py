"""Episodes: a draw of labels, and the experts' scores of the hidden rows."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import joblib
import numpy as np
from sklearn.metrics import f1_score

import skhet
from benchmarks.common.datasets import cache_path
from benchmarks.common.protocol import draw_naturally
from benchmarks.common.report import progress
from benchmarks.gate._problems import LARGE_PROBLEMS, PROBLEMS
from skhet._exceptions import NoEvidenceError
from skhet.embedding._label_space import read_label_space
from skhet.embedding._protocol import ClassifierSettings, Pool
from skhet.embedding._teacher_scores import with_teachers
from skhet.evidence._experts import Expert, FixedScores
from skhet.evidence._gathering import gather_experts
from skhet.evidence._kinds import EVIDENCE_KINDS, WhereAvailable
from skhet.evidence._opinions import Opinions, ask_experts
from skhet.evidence._statistics import expert_terms
from skhet.evidence._task import Task
from skhet.evidence._weighing import weigh_opinions
from skhet.model_selection import mask_labels

# Labels a class, how they are drawn, and the evidence that is left out.
DRAWS = [
    (0, "natural", None),
    (0, "natural", "names"),
    (1, "natural", None),
    (1, "random", None),
    (2, "natural", None),
    (2, "equal", None),
    (2, "natural", "neighbors"),
    (3, "natural", None),
    (3, "natural", None),
    (4, "natural", "names"),
    (5, "equal", None),
    (8, "natural", None),
    (8, "equal", None),
    (12, "natural", None),
    (15, "equal", "names"),
    (20, "natural", "neighbors"),
    (35, "natural", None),
    (100, "natural", None),
    (1000, "natural", "neighbors"),
]
LARGE_DRAWS = [
    (0, "natural", None),
    (1, "natural", None),
    (2, "equal", None),
    (5, "equal", None),
    (10, "equal", None),
    (60, "natural", None),
    (10_000, "natural", "neighbors"),
]
# Of the rows. The others are needed to score on.
_MAX_LABELLED_SHARE = 0.7
_MAX_SCORED_ROWS = 300
_QUICK_PROBLEMS = ["iris", "wine", "uci-yelp"]
_GROUP_WORDS = {"from": "A source", "taught": "A teacher", "guessed": "Guesses"}
GROUPS = ["Tables", "Curves", "Texts", "Encoded texts", "Tags", *_GROUP_WORDS.values()]


@dataclass(frozen=True)
class Episode:
    problem: str
    n_per_class: int
    kinds: list
    terms: dict
    opinions: Opinions  # whose scores are those of the hidden rows
    truth: np.ndarray


def group_of(episode):
    if not episode.opinions.family.is_exclusive:
        return "Tags"
    if episode.problem in ("rings", "moons"):
        return "Curves"
    for word, group in _GROUP_WORDS.items():
        if word in episode.problem.split():
            return group
    if episode.terms["embedding"].any():
        return "Encoded texts"
    return "Texts" if episode.terms["words"].all() else "Tables"


def draw(y, n_per_class, way, seed):
    """Return `y` with all but the drawn labels hidden."""
    n_classes = y.shape[1] if y.ndim == 2 else len(set(y))
    n_per_class = min(n_per_class, int(_MAX_LABELLED_SHARE * len(y) / n_classes))
    if y.ndim == 1 and way == "natural":
        return draw_naturally(y, n_per_class, seed)
    if y.ndim == 1 and way == "equal":
        return mask_labels(y, n_per_class, random_state=seed)
    shown = np.random.RandomState(seed).permutation(len(y)) < n_per_class * n_classes
    return np.where(shown[:, None], y, -1) if y.ndim == 2 else np.where(shown, y, None)


def task_of(classifier, pool, y, guesses=None, *, wants_graph):
    """Return what the classifier's experts would read, on a fit with these labels."""
    settings = ClassifierSettings.of(classifier).for_prepared(pool.data.settings)
    labels = read_label_space(settings, y, len(y), weak_labels=guesses)
    labels = with_teachers(settings, labels, pool.data, pool.tables)
    return Task(pool.data, labels, wants_graph=wants_graph)


def play(name, quick):
    """Return the problem's episodes."""
    episodes = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", skhet.SkhetWarning)
        classifier, given = PROBLEMS[name](quick)
        y = given.y
        pool = Pool.prepare(classifier, given.X)
        is_named = classifier.classes is not None
        draws = LARGE_DRAWS if name in LARGE_PROBLEMS else DRAWS[:: 4 if quick else 1]
        for seed, (k, way, without) in enumerate(draws, start=100):
            if not is_named and (k == 0 or way == "random"):
                continue
            kinds = WhereAvailable(kind for kind in EVIDENCE_KINDS if kind != without)
            shown = draw(y, k, way, seed)
            if "alone labelled" in name:
                shown = np.where(y == "other", None, shown)
            task = task_of(
                classifier,
                pool,
                shown,
                given.get("guesses"),
                wants_graph="neighbors" in kinds,
            )
            try:
                experts = gather_experts(task, kinds).experts
            except NoEvidenceError:
                continue
            if task.counts.all() or any(expert.is_zero_shot for expert in experts):
                if seed % 4 == 0 and k:
                    experts.append(stranger(task, y, [name, seed]))
                episodes.append(_episode(name, k, task, experts, y))
    return episodes


def stranger(task, y, key):
    """An expert of no known kind, which is useless in half of the episodes.

    From these the gate learns to judge a new kind by its statistics alone.
    """
    random = np.random.RandomState(int(joblib.hash(key), 16) % 2**32)
    view, truth = task.views[0], _indicators(task, y[task.positions])
    # Its errors are independent from row to row, or follow the features.
    smooth = view.rows.dense @ random.normal(size=(len(view.centre), task.n_classes))
    scores = smooth if random.randint(2) else random.normal(size=truth.shape)
    scores = scores + random.choice([0, 0, 0.7, 1.5]) * truth
    finds = np.ones(task.n_classes, dtype=bool)
    return Expert(("stranger",), view, FixedScores(scores), {"stranger": 1.0}, finds)


def _indicators(task, y):
    return y if y.ndim == 2 else y[:, None] == task.labels.target.classes


def _episode(name, n_per_class, task, experts, y):
    opinions = ask_experts(task, experts, task.rows)
    terms = expert_terms(task, experts, opinions)
    rows = np.random.RandomState(n_per_class).permutation(task.pool)[:_MAX_SCORED_ROWS]
    truth = _indicators(task, y[task.positions[rows]])
    return Episode(
        name,
        n_per_class,
        [expert.kinds for expert in experts],
        {k: v for k, v in terms.items() if "stranger" not in k},
        replace(opinions, scores=opinions.scores[:, rows]),
        truth.astype(np.float32),
    )


def episodes_of(name, quick):
    """Return the problem's episodes, from the disk if this code has played them."""
    if quick:
        return play(name, quick)
    package = Path(skhet.__file__).parent
    code = [
        *package.glob("columns/*.py"),
        *package.glob("reading/*.py"),
        *package.glob("preparation/*.py"),
        *package.glob("target/*.py"),
        *package.glob("evidence/*.py"),
        package / "_constants.py",
        Path(__file__),
    ]
    version = joblib.hash([name, [path.read_bytes() for path in sorted(code)]])
    path = cache_path("episodes") / version
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        joblib.dump(play(name, quick), path)
    return joblib.load(path)


def all_episodes(quick):
    names = _QUICK_PROBLEMS if quick else progress(PROBLEMS, "problems")
    return [episode for name in names for episode in episodes_of(name, quick)]


def episode_score(episode, gate):
    """Return the accuracy in % on the hidden rows, or for tags the micro-F1."""
    opinions, truth = episode.opinions, episode.truth
    logits = weigh_opinions(episode.terms, opinions, gate).logits(opinions.scores)
    if not opinions.family.is_exclusive:
        is_predicted = logits > opinions.family.threshold(logits)
        return 100 * f1_score(truth.ravel(), is_predicted.ravel())
    return 100 * np.mean(logits.argmax(axis=1) == truth.argmax(axis=1))
