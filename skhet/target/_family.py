"""All that differs between one class a row and tags lives in a `Family`.

The name is that of generalised linear models. Beside the link, a family has the losses,
the decision, the measures of doubt, the folds and the form of predictions.
"""

from skhet.target._base_family import Family
from skhet.target._bernoulli import Bernoulli
from skhet.target._multinomial import Multinomial

__all__ = ["ONE_CLASS", "TAGS", "Family"]

ONE_CLASS = Multinomial()
TAGS = Bernoulli()
