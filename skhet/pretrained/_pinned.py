"""A model that skhet chose, and exactly how it is run."""

from dataclasses import dataclass

from skhet._records import saved_as


@saved_as("pinned encoder", "name", "revision", "layers")
@dataclass(frozen=True)
class PinnedEncoder:
    """One revision of a BERT-type model, which is run in 8 bits.

    With no `layers` it gives the model's own sentence vector. Otherwise it gives each
    layer's mean over the tokens at length 1, side by side. The first layer is 1.
    """

    name: str
    revision: str
    layers: tuple[int, ...] = ()
