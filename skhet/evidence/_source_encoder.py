"""A source whose texts the encoder puts in the same space as the target's."""

import numpy as np
from sklearn.preprocessing import normalize

from skhet.data._targets import Targets
from skhet.evidence._source_base import LinkEvidence, SourceModel
from skhet.evidence._source_ridge import fit_source_ridge
from skhet.preparation._blocks import Block
from skhet.preparation._columns import ColumnMap
from skhet.preparation._data import PreparedData, PreparedDomain

_PENALTY = 1.5


class EncoderEvidence(LinkEvidence):
    """The source's classifier reads the target's embeddings as they are."""

    @staticmethod
    def fit_model(
        data: PreparedData, index: int, targets: Targets
    ) -> SourceModel | None:
        source = data.sources[index]
        ours, theirs = _embeddings(data.target), _embeddings(source)
        if not (ours and theirs):
            return None
        labelled, codes = targets.examples()
        # A row with several texts, such as a title and a body, is their mean.
        columns = source.columns(labelled)
        rows = np.mean(
            [normalize(columns.select(block.positions).dense) for block in theirs], 0
        )
        coef, intercept, skill = fit_source_ridge(
            rows, codes, len(targets.classes), _PENALTY
        )
        positions = np.concatenate([block.positions for block in ours])
        coef = np.vstack([coef / (block.weight * len(ours)) for block in ours])
        return SourceModel(ColumnMap(positions, coef, intercept), skill, len(codes))


def _embeddings(domain: PreparedDomain) -> list[Block]:
    blocks = domain.feature_map.blocks
    return blocks[len(blocks) - len(domain.feature_map.encoded_columns) :]
