"""Writing names beside points so that they do not cover one another."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from skhet.plotting._axes import AS_TYPED

_FONT_SIZE = 8
# Lengths are in points.
_PADDING = 6
_MARKER_SIZE = 9
# The places to try for a tag, nearest first, in half widths and heights.
_PLACES = sorted(
    (
        (across, up)
        for across in (0, 1, -1, 2, -2)
        for up in range(-6, 7)
        if across or up
    ),
    key=lambda place: (1.5 * place[0]) ** 2 + (place[1] - 0.1) ** 2,
)


def tag_points(
    ax: Any,
    points: np.ndarray,
    names: Sequence[str],
    styles: Sequence[Mapping[str, Any]],
) -> list[Any]:
    """Annotate each point, at the nearest free place inside the axes."""
    ax.figure.draw_without_rendering()  # settles the layout and the limits
    points_per_pixel = 72 / ax.figure.dpi
    anchors = ax.transData.transform(points) * points_per_pixel
    low, high = ax.bbox.get_points() * points_per_pixel
    # The points themselves stay visible too.
    centres, sizes = list(anchors), [np.full(2, _MARKER_SIZE)] * len(anchors)
    tags = []
    for point, anchor, name, style in zip(points, anchors, names, styles, strict=True):
        tag = ax.text(0, 0, name, fontsize=_FONT_SIZE, **style, **AS_TYPED)
        size = tag.get_window_extent().size * points_per_pixel + _PADDING
        tag.remove()
        places = anchor + np.multiply(_PLACES, (size[0] / 2 + _PADDING, size[1] + 1))
        places = np.clip(places, low + size / 2, high - size / 2)
        gaps = np.abs(places[:, None] - centres) - (size + np.array(sizes)) / 2
        place = places[np.argmin((gaps < 0).all(axis=2).sum(axis=1))]
        centres.append(place)
        sizes.append(size)
        tag = ax.annotate(
            name,
            point,
            xytext=place - anchor,
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize=_FONT_SIZE,
            arrowprops={"arrowstyle": "-", "linewidth": 0.6, "shrinkA": 0},
            **style,
            **AS_TYPED,
        )
        tag.set_in_layout(False)
        tags.append(tag)
    return tags
