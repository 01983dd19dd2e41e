"""fine_tune=True against the frozen encoder and SetFit, with the same labels.

Results are kept on disk, so a run can be stopped and resumed.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import f1_score
from sklearn.utils import Bunch

import skhet
from benchmarks.accuracy.panel import code_digest, stored
from benchmarks.common.datasets import load_texts
from benchmarks.common.encoder import MINILM, HashingEncoder
from benchmarks.common.folds import gate_without
from benchmarks.common.protocol import draw_naturally
from benchmarks.common.report import print_table, progress

SETS = ["uci-yelp", "sst2", "amazon-cf", "financial-phrasebank", "sst5", "emotion"]
COUNTS = [8, 64]
MODEL = f"sentence-transformers/{MINILM}"
# By default SetFit trains on all pairs of labels, which at 64 a class takes hours. It
# then gets the 20 pairs of each kind for each row that its paper uses.
SETFIT_ITERATIONS = {8: None, 64: 20}
# The other sets would still take it a quarter of an hour each.
SETFIT_CASES = [*((name, 8) for name in SETS), ("uci-yelp", 64), ("sst2", 64)]


def load(name, count, quick):
    """Return 500 training rows, some with labels, and at most 400 test rows."""
    data, random = load_texts(f"texts/{name}", quick), np.random.RandomState(0)
    train = random.permutation(len(data.y))[:500]
    test = random.permutation(len(data.y_test))[:400]
    return Bunch(
        X=data.X[train],
        y=draw_naturally(data.y[train], count, seed=0),
        X_test=data.X_test[test],
        y_test=data.y_test[test],
    )


def scores(data, predicted, start):
    """Return the accuracy, the macro-F1, and the processor's seconds since `start`."""
    spent = time.process_time() - start
    f1 = f1_score(data.y_test, predicted, average="macro")
    return 100 * np.mean(predicted == data.y_test), 100 * f1, spent


def skhet_scores(name, count, fine_tune, quick):
    data, encoder = load(name, count, quick), HashingEncoder()
    if not quick:
        from sentence_transformers import SentenceTransformer

        encoder = SentenceTransformer(MODEL)  # a new object has no cached vectors
    classifier = skhet.HeteroEmbeddingClassifier(
        encoder=encoder, fine_tune=fine_tune, random_state=0
    )
    start = time.process_time()
    with gate_without(name):
        return scores(data, classifier.fit(data.X, data.y).predict(data.X_test), start)


def setfit_scores(name, count, quick):
    """Every other setting that bears on training is SetFit's default."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    data, model = load(name, count, quick), SetFitModel.from_pretrained(MODEL)
    labelled = np.not_equal(data.y, None)
    classes, codes = np.unique(data.y[labelled], return_inverse=True)
    rows = Dataset.from_dict({"text": list(data.X[labelled]), "label": codes})
    with tempfile.TemporaryDirectory() as folder:
        options = TrainingArguments(
            folder,
            num_iterations=SETFIT_ITERATIONS[count],
            save_strategy="no",
            report_to="none",
        )
        trainer = Trainer(model=model, args=options, train_dataset=rows)
        start = time.process_time()
        trainer.train()
    predicted = model.predict(list(data.X_test), as_numpy=True, use_labels=False)
    return scores(data, classes[predicted], start)


def measure(name, count, quick):
    """Return the scores of the frozen encoder, of the tuned one and of SetFit."""
    found = np.full((3, 3), np.nan)
    version = code_digest(Path(skhet.__file__).parent)
    for i, fine_tune in enumerate([False] if quick else [False, True]):
        case = name, count, fine_tune
        found[i] = stored(skhet_scores, *case, version=version, quick=quick)
    if not quick and (name, count) in SETFIT_CASES:
        found[2] = stored(setfit_scores, name, count, version=MODEL, quick=quick)
    return found


def run(quick):
    cases = [(name, count) for count in COUNTS for name in SETS][: 1 if quick else None]
    found = {case: measure(*case, quick) for case in progress(cases, "cases")}
    groups = {f"{name}, {count}": [(name, count)] for name, count in cases}
    if not quick:
        groups |= {f"Mean at {n}": [(name, n) for name in SETS] for n in COUNTS}
        groups |= {"Mean of all": cases}
    rows = []
    for title, group in groups.items():
        cells = [
            "not run" if np.isnan(own[0]) else "{:.1f} ({:.0f}), {:.0f} s".format(*own)
            for own in np.mean([found[case] for case in group], axis=0)
        ]
        rows.append([title, *cells])
    print_table(
        "Accuracy in % (macro-F1), and the time to fit and predict on one core",
        ["Set, labels a class", "Frozen", "`fine_tune=True`", "SetFit"],
        rows,
        name="fine_tuning",
    )
