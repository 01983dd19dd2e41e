"""Names that have moved."""

from skhet.columns._base import COLUMNS, EMBEDDING, WORDS  # noqa: F401
from skhet.data._rows import sample_rows  # noqa: F401
from skhet.preparation._views import View, diffuse, nearest_nodes  # noqa: F401
from skhet.reading._features import (  # noqa: F401
    Features,
    LinearMap,
    as_dense,
    take_columns,
    unit_rows,
)
