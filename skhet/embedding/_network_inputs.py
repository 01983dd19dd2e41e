"""What the network reads of a domain's Features."""

from dataclasses import dataclass

from skhet._records import saved_as
from skhet.data._rows import Matrix
from skhet.network._training_set import append_columns
from skhet.reading._features import Features, LinearMap
from skhet.reading._fitted import FittedFeaturizer


@saved_as("network inputs", "featurizer", "word_scores")
@dataclass(frozen=True)
class NetworkInputs:
    """The map from a domain's Features to the x that W_T or W_S multiplies."""

    featurizer: FittedFeaturizer
    # More inputs: class scores from the sparse columns, which are too many for W_T.
    word_scores: LinearMap | None = None

    def __call__(self, features: Features) -> Matrix:
        inputs = self.featurizer.inputs(features)
        if self.word_scores is None:
            return inputs
        return append_columns(inputs, self.word_scores(features))
