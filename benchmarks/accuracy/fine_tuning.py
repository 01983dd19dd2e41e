"""encoder="auto", frozen and tuned, against SetFit and logistic regression.

All get the same labels. Each tuning and each run of SetFit is kept on disk, so a run
can be stopped and resumed, and a change to the gate needs no new tuning.
"""

import inspect
import tempfile
import time
from dataclasses import dataclass
from typing import NamedTuple
from unittest.mock import patch

import joblib
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.utils import Bunch

from benchmarks.common.datasets import cache_path, load_texts
from benchmarks.common.encoder import MINILM, encoder
from benchmarks.common.features import encoder_vectors
from benchmarks.common.folds import gate_without
from benchmarks.common.protocol import draw_naturally
from benchmarks.common.report import print_table, progress
from skhet import HeteroEmbeddingClassifier
from skhet.data import _tuned_encoder
from skhet.embedding import _tuning

SETS = ["uci-yelp", "sst2", "amazon-cf", "emotion"]
# Each set with its labels a class. Emotion's six classes at 64 would leave few rows
# unlabelled.
GROUPS = {
    "Mean at 8": [(name, 8) for name in SETS],
    "Mean at 32 or 64": [(name, 32 if name == "emotion" else 64) for name in SETS],
}
# The nearest that there is to a set of question types.
EXTRA_CASES = [("atis", 8)]
SETFIT_MODEL = f"sentence-transformers/{MINILM}"
# By default SetFit trains on all pairs of labels, which at 64 a class takes hours. It
# then gets the 20 pairs of each kind for each row that its paper uses.
SETFIT_ITERATIONS = {8: None, 64: 20}
# The other cases would still take it up to a quarter of an hour each.
SETFIT_CASES = [*((name, 8) for name in SETS), ("uci-yelp", 64), ("sst2", 64)]
LOGISTIC_CS = [1, 10, 100, 1000]
METHODS = ["Logistic regression", "SetFit", '"auto"', '"auto", `fine_tune=True`']


class Result(NamedTuple):
    """One method on one case. NaN stands for what was not measured."""

    accuracy: float = np.nan
    macro_f1: float = np.nan
    seconds: float = np.nan  # of the processor, to tune an encoder and apply it


@dataclass(frozen=True)
class KeptScores:
    """Stands in for a tuned encoder, on the texts that it has scored."""

    by_text: dict[str, np.ndarray]

    def scores(self, texts, verbose=0):
        return np.array([self.by_text[text] for text in texts])


def stored(function, *arguments, version, quick):
    """Return `function(*arguments, quick)`, from the disk if this version has run."""
    if quick:
        return function(*arguments, quick)
    key = joblib.hash([function.__name__, arguments, version])
    path = cache_path("fine_tuning") / key
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        joblib.dump(function(*arguments, quick), path)
    return joblib.load(path)


def load(name, count, quick):
    """Return 500 training rows, some with labels, and at most 400 test rows."""
    data = load_texts(f"texts/{name}", quick)
    random_state = np.random.RandomState(0)
    train = random_state.permutation(len(data.y))[:500]
    test = random_state.permutation(len(data.y_test))[:400]
    return Bunch(
        X=data.X[train],
        y=draw_naturally(data.y[train], count, seed=0),
        X_test=data.X_test[test],
        y_test=data.y_test[test],
    )


def judge(data, predicted):
    """Return the accuracy and the macro-F1 on the test rows, in %."""
    macro_f1 = f1_score(data.y_test, predicted, average="macro")
    return Result(100 * np.mean(predicted == data.y_test), 100 * macro_f1)


def logistic_result(name, count, quick):
    """It gets the penalty that is best on the test rows."""
    data = load(name, count, quick)
    train, test = encoder_vectors(encoder("auto", quick), data.X, data.X, data.X_test)
    labelled = np.not_equal(data.y, None)
    results = []
    for C in LOGISTIC_CS:
        model = LogisticRegression(C=C, max_iter=1000)
        model.fit(train[labelled], data.y[labelled])
        results.append(judge(data, model.predict(test)))
    return max(results, key=lambda result: result.accuracy)


def skhet_result(name, count, quick, fine_tune=False):
    """It uses the gate that was fitted without this data set."""
    data = load(name, count, quick)
    classifier = HeteroEmbeddingClassifier(
        encoder=encoder("auto", quick), fine_tune=fine_tune, random_state=0
    )
    with gate_without(name):
        return judge(data, classifier.fit(data.X, data.y).predict(data.X_test))


def tuned_result(name, count):
    """Fit with `fine_tune=True`, and take the tuning from the disk if it is there."""
    data = load(name, count, quick=False)
    version = joblib.hash([inspect.getsource(m) for m in (_tuning, _tuned_encoder)])
    cross_fit = _tuning._cross_fit
    seconds = []

    def kept_cross_fit(*arguments):
        def tune(name, count, quick):
            start = time.process_time()
            tuned, held_out = cross_fit(*arguments)
            texts = ["", *data.X[np.equal(data.y, None)], *data.X_test]
            by_text = dict(zip(texts, tuned.scores(texts), strict=True))
            return by_text, held_out, time.process_time() - start

        by_text, held_out, spent = stored(
            tune, name, count, version=version, quick=False
        )
        seconds.append(spent)
        return KeptScores(by_text), held_out

    with patch.object(_tuning, "_cross_fit", kept_cross_fit):
        result = skhet_result(name, count, quick=False, fine_tune=True)
    return result._replace(seconds=sum(seconds))


def setfit_result(name, count, quick):
    """Every other setting that bears on training is SetFit's default."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    data = load(name, count, quick)
    model = SetFitModel.from_pretrained(SETFIT_MODEL)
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
    seconds = time.process_time() - start
    return tuple(judge(data, classes[predicted])._replace(seconds=seconds))


def measure(name, count, quick):
    """Return a Result for each of METHODS. The quick run trains no encoder."""
    setfit = Result()
    if not quick and (name, count) in SETFIT_CASES:
        kept = stored(setfit_result, name, count, version=SETFIT_MODEL, quick=quick)
        setfit = Result(*kept)
    frozen = skhet_result(name, count, quick)
    tuned = Result() if quick else tuned_result(name, count)
    return [logistic_result(name, count, quick), setfit, frozen, tuned]


def format_result(result):
    if np.isnan(result.accuracy):
        return "not run"
    cell = f"{result.accuracy:.1f} ({result.macro_f1:.0f})"
    if np.isnan(result.seconds):
        return cell
    return f"{cell}, {result.seconds:.0f} s"


def table_rows(quick):
    """Return each row's title, and the cases whose mean it shows."""
    groups = {}
    for title, cases in GROUPS.items():
        groups |= {f"{name}, {count}": [(name, count)] for name, count in cases}
        groups[f"**{title}**"] = cases
    groups |= {f"{name}, {count}": [(name, count)] for name, count in EXTRA_CASES}
    return dict(list(groups.items())[:1]) if quick else groups


def run(quick):
    groups = table_rows(quick)
    cases = dict.fromkeys(case for group in groups.values() for case in group)
    results = {case: measure(*case, quick) for case in progress(cases, "cases")}
    rows = []
    for title, group in groups.items():
        means = np.mean([results[case] for case in group], axis=0)
        rows.append([title, *(format_result(Result(*mean)) for mean in means)])
    print_table(
        "Accuracy in % (macro-F1), and one core's time to tune and apply an encoder",
        ["Set, labels a class", *METHODS],
        rows,
        name="fine_tuning",
    )
