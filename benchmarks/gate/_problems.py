"""The problems that the gate is fitted on. Only their training rows are read."""

import codecs
import zlib
from functools import partial
from itertools import cycle

import numpy as np
import pandas as pd
from sklearn.datasets import make_circles, make_moons
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer, scale
from sklearn.utils import Bunch, _safe_indexing

from benchmarks.accuracy._tasks import TASKS
from benchmarks.common import catalog, datasets
from benchmarks.common.encoder import AUTO, MINILM, MULTILINGUAL, encoder
from benchmarks.common.features import table_steps, words_and_characters
from benchmarks.transfer import _tasks, sources, teachers, weak_labels
from skhet import Domain, HeteroEmbeddingClassifier, Teacher

_MAX_ROWS = 3000
_SOURCE_SIZES = [100, 300, 1000]
_SITES = ["Cleveland", "Hungary", "Switzerland", "VA Long Beach"]


def _fewer(X, y, n_rows=_MAX_ROWS):
    rows = np.sort(np.random.RandomState(0).permutation(len(y))[:n_rows])
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows], y[rows]


def shortened(problem, quick):
    classifier, data = problem(quick)
    (X, y), guesses = _fewer(data.X, data.y), data.get("guesses")
    source = classifier.source
    if isinstance(source, Domain) and len(source.y) > _MAX_ROWS:
        classifier.set_params(source=Domain(*_fewer(source.X, np.asarray(source.y))))
    return classifier.set_params(memory=None), Bunch(X=X, y=y, guesses=guesses)


def panel_task(name, quick):
    data = TASKS[name].load(0, quick)
    return TASKS[name].classifier(data, quick), data


def curves(make, quick):
    X, y = make(600, noise=0.07, random_state=0)
    return HeteroEmbeddingClassifier(), Bunch(X=X, y=y)


def with_useless_text(name, quick):
    classifier, data = catalog.table(name, quick)
    notes = np.resize(datasets.load_texts("texts/product-titles").X, len(data.y))
    return classifier, Bunch(X=data.X.assign(note=notes), y=data.y)


def with_useless_columns(name, quick):
    classifier, data = catalog.texts(f"texts/{name}", None, quick)
    random, n_rows = np.random.RandomState(0), len(data.y)
    table = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=[*"abc"])
    table = table.assign(text=data.X, shop=random.choice([*"uvwxyz"], n_rows))
    return classifier, Bunch(X=table, y=data.y)


def with_catch_all(problem, n_named, quick):
    """Some classes keep their names, and the others become one."""
    classifier, data = problem(quick)
    classes, sizes = np.unique(data.y, return_counts=True)
    random = np.random.RandomState(0)
    named = random.choice(classes, n_named, replace=False, p=sizes / sizes.sum())
    y = np.where(np.isin(data.y, named), data.y, "other").astype(object)
    terms = classifier.label_terms or {}
    classifier.set_params(
        classes=np.unique(y),
        label_terms={name: terms[name] for name in named if name in terms},
        source=None,
    )
    return classifier, Bunch(X=data.X, y=y)


def some_classes(problem, n_classes, quick):
    classifier, data = problem(quick)
    kept = np.random.RandomState(n_classes).permutation(np.unique(data.y))[:n_classes]
    terms = classifier.label_terms or {}
    classifier.set_params(
        classes=np.sort(kept),
        label_terms={name: terms[name] for name in kept if name in terms},
    )
    is_kept = np.isin(data.y, kept)
    return classifier, Bunch(X=data.X[is_kept], y=data.y[is_kept])


def halves(name, quick):
    """Return the classifier, one part of the rows, and a part that differs from it."""
    problems = catalog.TABLE_PROBLEMS | catalog.WORD_PROBLEMS
    problems |= catalog.ENCODED_PROBLEMS | catalog.AUTO_PROBLEMS
    classifier, data = problems[name](quick)
    X, y = _fewer(data.X, data.y)
    random = np.random.RandomState(zlib.crc32(name.encode()))
    steps = table_steps() if X.ndim == 2 else HashingVectorizer(n_features=256)
    features = steps.fit_transform(X)
    sides = scale(features @ random.normal(size=features.shape[1]))
    sides += 0.5 * random.normal(size=len(y))
    ours = sides > np.median(sides)
    theirs = random.permutation(np.flatnonzero(~ours))[: random.choice(_SOURCE_SIZES)]
    return (
        classifier.set_params(classes=np.unique(y)),
        Bunch(X=_safe_indexing(X, ours), y=y[ours]),
        Bunch(X=_safe_indexing(X, theirs), y=y[theirs]),
    )


def with_other_half(name, quick):
    classifier, data, other = halves(name, quick)
    return classifier.set_params(source=Domain(other.X, other.y)), data


def with_other_class_sizes(name, quick):
    """The source's classes have their natural sizes, and the target's do not."""
    classifier, data = catalog.table(name, quick)
    (X, y), random = _fewer(data.X, data.y), np.random.RandomState(len(name))
    classes, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
    rates = random.permutation(np.geomspace(1, 6, len(classes))) / sizes.clip(min=30)
    theirs = random.uniform(size=len(y)) < 0.4
    ours = ~theirs & (random.uniform(size=len(y)) < (rates / rates.max())[codes])
    classifier.set_params(source=Domain(X[theirs], y[theirs]), classes=classes)
    return classifier, Bunch(X=X[ours], y=y[ours])


def stock_model(data):
    steps = table_steps() if data.X.ndim == 2 else words_and_characters()
    model = LogisticRegression(C=1 if data.X.ndim == 2 else 10, max_iter=1000)
    if data.y.ndim == 2:
        model = OneVsRestClassifier(model)
    return make_pipeline(steps, model).fit(data.X, data.y)


def taught_by_other_half(name, quick):
    classifier, data, other = halves(name, quick)
    return classifier.set_params(source=Teacher(stock_model(other))), data


def taught_in_other_terms(name, quick):
    """The teacher's answers are codes, so only labels can show what they mean."""
    classifier, data, other = halves(name, quick)
    codes = np.unique(other.y, return_inverse=True)[1]
    other.y = np.char.add("kind ", codes.astype(str))
    return classifier.set_params(source=Teacher(stock_model(other))), data


def guessed_by_other_half(mended_share, name, quick):
    """Some of the model's errors are mended, as a stronger model would make fewer."""
    classifier, data, other = halves(name, quick)
    is_mended = np.random.RandomState(0).uniform(size=len(data.y)) < mended_share
    guesses = np.where(is_mended, data.y, stock_model(other).predict(data.X))
    return classifier, Bunch(**data, guesses=guesses)


def guessed_with_noise(problem, accuracy, quick):
    """Each error is independent of the row, as a careless person's would be."""
    classifier, data = problem(quick)
    (X, y), random = _fewer(data.X, data.y, 600), np.random.RandomState(0)
    is_right = random.uniform(size=y.shape) < accuracy
    if y.ndim == 2:
        guesses = np.where(is_right, y, y[random.permutation(len(y))])
    else:
        classes, codes = np.unique(y, return_inverse=True)
        guesses = np.where(is_right, y, np.roll(classes, 1)[codes])
        classifier.set_params(classes=classes)
    return classifier, Bunch(X=X, y=y, guesses=guesses)


def tags_taught_by_a_model(problem, quick):
    """The teacher has learnt the same tags from a third of the rows."""
    classifier, data = problem(quick)
    X, y = _fewer(data.X, data.y, 1200)
    is_theirs = np.arange(len(y)) % 3 == 0
    teacher = stock_model(Bunch(X=X[is_theirs], y=y[is_theirs]))
    return classifier.set_params(source=Teacher(teacher)), Bunch(
        X=X[~is_theirs], y=y[~is_theirs]
    )


def guessed_beside_chance(n_echoes, problem, quick):
    """One guesser is right three times in four. Others mostly echo one random guess."""
    classifier, data = guessed_with_noise(problem, 0.75, quick)
    random = np.random.RandomState(1)
    chance = random.choice(np.unique(data.y), (1 + n_echoes, len(data.y)))
    echoes = np.where(random.uniform(size=chance.shape) < 0.1, chance, chance[0])
    data.guesses = np.column_stack([data.guesses, *echoes[1:]])
    return classifier, data


def with_swapped_names(problem, quick):
    """Each class is described by the name of another."""
    classifier, data = problem(quick)
    X, y = _fewer(data.X, data.y, 600)
    classes = np.unique(y)
    swapped = np.roll(classes, 1)[classes.searchsorted(y)]
    # With no label nothing could show the swap, so those draws are not played.
    return classifier.set_params(classes=None), Bunch(X=X, y=swapped)


def taught(is_random, name, quick):
    classifier, data = teachers.load(name, quick)
    teacher = teachers.random_teacher(len(classifier.classes))
    if not is_random:
        teachers.nli_logits(data.X, classifier.classes, quick)
        teacher = teachers.nli_teacher()
    return classifier.set_params(source=teacher), data


def guessed(guess, name, quick):
    classifier, data = teachers.load(name, quick)
    random = np.random.default_rng(100)
    data.guesses = guess(name, data, np.asarray(classifier.classes), random, quick)
    return classifier, data


def enciphered(name, quick):
    """Texts in a language that the encoder lacks, with classes named in English."""
    classifier, data = catalog.texts(f"texts/{name}", MINILM, quick)
    texts = [codecs.encode(text[:200], "rot13") for text in data.X[:500]]
    return classifier, Bunch(X=np.array(texts, dtype=object), y=data.y[:500])


def hospitals(source, target, quick):
    X, y, data = _tasks.hospitals(source, target, 0)
    return HeteroEmbeddingClassifier(source=Domain(X, y), classes=np.unique(y)), data


def _tagged(texts, tags, model, quick):
    binarizer = MultiLabelBinarizer()
    y, terms = binarizer.fit_transform(tags), datasets.label_terms()
    classifier = HeteroEmbeddingClassifier(
        classes=binarizer.classes_,
        label_terms={tag: terms[tag] for tag in binarizer.classes_ if tag in terms},
        encoder=model and encoder(model, quick),
    )
    return classifier, Bunch(X=np.array(texts, dtype=object), y=y)


def tags(name, model, quick):
    frame = datasets.read_frame(name)[:: 7 if quick else 1]
    return _tagged(frame["text"], frame["labels"], model, quick)


def commonest_tags(name, model, n_tags, quick):
    frame = datasets.read_frame(name)[:: 7 if quick else 1]
    kept = set(frame["labels"].explode().value_counts().index[:n_tags])
    return _tagged(
        frame["text"], [kept & set(own) for own in frame["labels"]], model, quick
    )


def joined_texts(name, quick):
    """Rows of one to three texts, tagged with the class of each."""
    data, random = datasets.load_texts(name, quick), np.random.RandomState(0)
    groups = [random.randint(len(data.y), size=1 + i % 3) for i in range(1200)]
    texts = [" ".join(data.X[rows]) for rows in groups]
    return _tagged(texts, [set(data.y[rows]) for rows in groups], None, quick)


def high_values_as_tags(name, quick):
    """Three columns give tags that half of the rows have. One column is then hidden."""
    classifier, data = catalog.table(name, quick)
    columns = data.X.select_dtypes("number").columns[:3]
    y = (data.X[columns] > data.X[columns].median()).to_numpy(dtype=int)
    classifier.set_params(classes=list(columns))
    return classifier, Bunch(X=data.X.drop(columns=columns[0]), y=y)


def classes_as_tags(problem, quick):
    classifier, data = problem(quick)
    classes = np.unique(data.y)
    y = (data.y[:, None] == classes).astype(int)
    return classifier.set_params(classes=classes), Bunch(X=data.X, y=y)


_PANEL = [
    "masakhanews-fra",
    "masakhanews-hau",
    "gnad",
    "r8",
    "20news",
    "banking77",
    "banking77+encoder",
    "clinc150",
    "clinc150+encoder",
    "tweet-emotion+encoder",
    "sib200-spa",
    "sib200-spa+encoder",
    "airline-tweets",
    "heart-disease",
    "iris",
    "wine",
    "breast-cancer",
    "amazon",
    "digits",
    "rare-digit",
    "across-clusters",
]
# Sets whose other half is a source, or trains a teacher or a guesser.
_HALVED = [
    "adult",
    "dry-bean",
    "glass",
    "atis",
    "ade+encoder",
    "german-credit",
    "blood",
    "ecoli",
    "subj",
    "emotion+encoder",
    "card-default",
    "pima",
    "steel-plates",
    "complaints",
    "uci-imdb+encoder",
    "lending-club",
    "yeast",
    "penguins",
    "unfair-tos",
    "financial-phrasebank+encoder",
]
_RESAMPLED = ["adult", "dry-bean", "car", "credit-scoring", "german-credit", "ecoli"]
_RESAMPLED += ["card-default", "attrition", "pima", "mushroom", "penguins", "yeast"]
# Sets of which this many classes keep their names, and the rest become "other".
_WITH_CATCH_ALL = [
    ("ag-news", 1),
    ("ag-news+encoder", 2),
    ("20news", 4),
    ("product-titles", 2),
    ("product-titles+auto", 5),
    ("emotion+encoder", 3),
    ("masakhanews-fra", 1),
    ("complaints+encoder", 3),
    ("complaints+auto", 1),
    ("banking77+encoder", 8),
    ("sib200-eng+auto", 4),
    ("clinc150+encoder", 1),
]
_WELL_NAMED = ["ag-news", "product-titles", "complaints", "emotion"]
_BESIDE_CHANCE = [
    "glass",
    "phoneme",
    "yeast",
    "pima",
    "ecoli",
    "wine",
    "iris",
    "penguins",
]
_INTENTS = [
    f"{name}+{model}"
    for name in ["banking77", "clinc150", "hwu64"]
    for model in ["encoder", "auto"]
]
_PROBLEMS = {
    **catalog.TABLE_PROBLEMS,
    **catalog.ENCODED_PROBLEMS,
    **catalog.WORD_PROBLEMS,
    **catalog.SOURCE_PROBLEMS,
    **{name: partial(panel_task, name) for name in _PANEL},
    "hwu64+encoder": partial(catalog.texts, "hwu64", MINILM),
    "rings": partial(curves, partial(make_circles, factor=0.5)),
    "moons": partial(curves, make_moons),
    # Encoders that do not know the language.
    "masakhanews-som+encoder": partial(catalog.texts, "masakhanews-som", MULTILINGUAL),
    "sib200-arb+English": partial(catalog.texts, "sib200-arb", MINILM),
    **{
        f"{n}+encoder enciphered": partial(enciphered, n)
        for n in ["ag-news", "complaints", "product-titles", "uci-yelp"]
    },
    "sib200-spa+English": partial(catalog.texts, "sib200-spa", MINILM),
    **{
        f"{n} with a useless text": partial(with_useless_text, n)
        for n in ["glass", "ecoli", "pima", "penguins"]
    },
    **{
        f"{n} with useless columns": partial(with_useless_columns, n)
        for n in ["ag-news", "product-titles", "uci-yelp"]
    },
    **{
        f"{n}-a from {n}-b": partial(catalog.table_pair, f"{n}-b", f"{n}-a")
        for n in catalog.PAIRS
    },
    "uci-imdb from uci-yelp": partial(catalog.text_pair, "uci-yelp", "uci-imdb", None),
    "uci-amazon+encoder from uci-imdb": partial(
        catalog.text_pair, "uci-imdb", "uci-amazon", MINILM
    ),
    "sst5 from sst2": partial(catalog.text_pair, "sst2", "sst5", None),
    "sst2+encoder from sst5": partial(catalog.text_pair, "sst5", "sst2", MINILM),
    **{
        f"heart-disease in {target} from {source}": partial(hospitals, source, target)
        for source, target in zip(_SITES, np.roll(_SITES, 1), strict=True)
    },
    **{f"{n} from its other half": partial(with_other_half, n) for n in _HALVED},
    **{
        f"{n} taught by a model": partial(taught_by_other_half, n) for n in _HALVED[::2]
    },
    **{
        f"{n} taught in other terms": partial(taught_in_other_terms, n)
        for n in _HALVED[1::4]
    },
    **{f"{n} taught by NLI": partial(taught, False, n) for n in teachers.SETS},
    **{f"{n} taught by chance": partial(taught, True, n) for n in teachers.SETS[1:]},
    **{
        f"{n} guessed by {kind}": partial(guessed_by_other_half, share, n)
        for kind, share, first in [("a model", 0, 1), ("a strong model", 0.5, 0)]
        for n in _HALVED[first::2]
    },
    **{
        f"{n} guessed by {kind}": partial(guessed, guess, n)
        for kind, (guess, names) in weak_labels.CASES.items()
        for n in names
    },
    **{
        f"{n} from other class sizes": partial(with_other_class_sizes, n)
        for n in _RESAMPLED
    },
    "two-sites from other units": partial(sources.other_units, 0),
    "webcam from a shop": partial(sources.webcam, 0),
    "sib200-zho from English": partial(sources.sentences, "sib200-zho", 0),
    "reuters from pairs": partial(sources.reuters, "fr", 0),
    **{
        f"{name}{'+encoder' * bool(model)}": partial(tags, name, model)
        for name in ("nlupp-banking", "nlupp-hotels")
        for model in (None, MINILM)
    },
    **{
        f"{name}{'+encoder' * bool(model)} with {n} tags": partial(
            commonest_tags, name, model, n
        )
        for name, n in [("nlupp-banking", 6), ("nlupp-hotels", 3)]
        for model in (None, MINILM)
    },
    **{
        f"{n} joined": partial(joined_texts, n)
        for n in ["hwu64", "clinc150", "texts/product-titles", "texts/ag-news"]
    },
    **{
        f"{n} with high values as tags": partial(high_values_as_tags, n)
        for n in ["dry-bean", "gas-sensor", "sonar"]
    },
    "yeast as tags": partial(classes_as_tags, catalog.TABLE_PROBLEMS["yeast"]),
    "emotion+encoder as tags": partial(
        classes_as_tags, catalog.ENCODED_PROBLEMS["emotion+encoder"]
    ),
}
_NOISY = {
    0.7: "glass phoneme steel-plates yeast ade",
    0.8: "adult blood sonar mushroom tweet-irony",
    0.9: "iris ecoli splice lending-club uci-amazon",
}
_PROBLEMS |= {
    f"{name} guessed with noise": partial(guessed_with_noise, _PROBLEMS[name], accuracy)
    for accuracy, names in _NOISY.items()
    for name in names.split()
}
_PROBLEMS |= {
    f"{name} guessed with noise": partial(guessed_with_noise, _PROBLEMS[name], 0.7)
    for name in _PROBLEMS
    if name.endswith(("tags", "ag-news joined", "titles joined"))
}

_PROBLEMS |= {
    f"{name} taught by a model": partial(tags_taught_by_a_model, _PROBLEMS[name])
    for name in _PROBLEMS
    if name.endswith(("tags", "ag-news joined", "titles joined"))
}
_PROBLEMS |= {
    f"{name} guessed beside chance": partial(guessed_beside_chance, n, _PROBLEMS[name])
    for name, n in zip(_BESIDE_CHANCE, cycle([3, 2, 1]))
}
_PROBLEMS |= {
    f"{name} with swapped names": partial(with_swapped_names, _PROBLEMS[name])
    for name in [*_WELL_NAMED, *(f"{name}+encoder" for name in _WELL_NAMED)]
}

# English texts under encoder="auto", which alone have its inner layers.
_PROBLEMS |= {
    **catalog.AUTO_PROBLEMS,
    **{
        f"{n}+auto": partial(catalog.texts, n, AUTO)
        for n in ["banking77", "clinc150", "hwu64", "tweet-emotion", "sib200-eng"]
    },
    **{f"{n}+auto": partial(tags, n, AUTO) for n in ["nlupp-banking", "nlupp-hotels"]},
    "emotion+auto as tags": partial(
        classes_as_tags, catalog.AUTO_PROBLEMS["emotion+auto"]
    ),
    "uci-amazon+auto from uci-imdb": partial(
        catalog.text_pair, "uci-imdb", "uci-amazon", AUTO
    ),
    "sst2+auto from sst5": partial(catalog.text_pair, "sst5", "sst2", AUTO),
    **{
        f"{n}+auto from its other half": partial(with_other_half, f"{n}+auto")
        for n in ["emotion", "financial-phrasebank"]
    },
    **{
        f"{n}+auto taught by a model": partial(taught_by_other_half, f"{n}+auto")
        for n in ["ade", "uci-imdb"]
    },
    **{
        f"{n}+auto guessed by a strong model": partial(
            guessed_by_other_half, 0.5, f"{n}+auto"
        )
        for n in ["subj", "tweet-irony"]
    },
}
del _PROBLEMS["tweet-sentiment-de+auto"]
_PROBLEMS |= {
    f"{name} with {n} named{labels}": partial(with_catch_all, _PROBLEMS[name], n)
    for name, n in _WITH_CATCH_ALL
    for labels in ["", ", which are alone labelled"]
}
PROBLEMS = {name: partial(shortened, problem) for name, problem in _PROBLEMS.items()}
# These keep all of their rows. A large pool makes for a far better neighbour graph.
LARGE_PROBLEMS = {
    **{f"{name} in full": problem for name, problem in catalog.LARGE_PROBLEMS.items()},
    **{f"{name} from a source in full": _PROBLEMS[name] for name in ["r8", "20news"]},
    **{f"{name} in full": _PROBLEMS[name] for name in _INTENTS},
    **{
        f"{name} with {n} classes": partial(some_classes, _PROBLEMS[name], n)
        for name in _INTENTS
        for n in [12, 30]
    },
}
PROBLEMS |= LARGE_PROBLEMS
