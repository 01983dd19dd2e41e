"""Moon and Carbonell's Table 3: cosines between source and target label terms."""

from sklearn.metrics.pairwise import cosine_similarity

from benchmarks.common.report import print_table
from benchmarks.papers import _published, _setup


def run(quick):
    # The label vectors depend on the classes alone, so a little data is enough.
    target = _setup.load_lsa("FR", quick=True)
    rows = []
    for source, published in _published.LABEL_SIMILARITY.items():
        model = _setup.published_model(source, "FR", quick=True, random_state=0)
        model.fit(target.X, target.y)
        cosines = cosine_similarity(
            model.source_label_vectors_[0], model.label_vectors_
        )
        measured = cosines.max(), cosines.min(), cosines.mean()
        pairs = zip(measured, published, strict=True)
        cells = [f"{ours:.3f} [{theirs:.3f}]" for ours, theirs in pairs]
        rows.append([f"{source} ↔ Reuters", *cells])
    print_table(
        "Table 3: cosines between the label terms [published]",
        ["Data sets", "Largest", "Smallest", "Mean"],
        rows,
        name="paper_table3",
    )
