"""Moon and Carbonell's Table 4: accuracy against the shared layer's width, M_C."""

from benchmarks.common.report import print_table, progress, spread
from benchmarks.papers import _published, _setup
from benchmarks.papers._published import WIDTHS

# The paper's widths all exceed the number of classes. These show where it binds.
NARROW_WIDTHS = [2, 5]


def accuracies(source, width, quick):
    data = _setup.load_lsa("FR", quick)
    scores = []
    for seed in range(2 if quick else 10):
        rows = _setup.draw_rows("FR", quick, seed)
        model = _setup.published_model(
            source, "FR", quick, n_components=width, random_state=seed
        ).fit(data.X[rows], data.y[rows])
        scores.append(_setup.accuracy(model.predict(data.X_test), data.y_test))
    return scores


def run(quick):
    widths = [*NARROW_WIDTHS, *WIDTHS]
    columns = {}
    with _setup.expected_warnings():
        for source, figures in _published.WIDTH_ACCURACY.items():
            published = dict(zip(WIDTHS, figures, strict=True))
            scores = {
                width: accuracies(source, width, quick)
                for width in progress(widths, source)
            }
            columns[f"{source} → FR"] = [
                spread(scores[width])
                + (f" [{published[width]}]" if width in published else "")
                for width in widths
            ]
            columns[f"Against 320 ({source})"] = [
                "" if width == 320 else _setup.paired_gain(scores[width], scores[320])
                for width in widths
            ]
    print_table(
        "WWf:NN's target accuracy in %, mean ± SD over draws [published]",
        ["M_C", *columns],
        zip(widths, *columns.values(), strict=True),
    )
