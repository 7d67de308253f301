"""A curve as lines of Braille characters, each of which is a grid of 2 × 4 dots."""

import numpy as np
from numpy.typing import NDArray

_BRAILLE = 0x2800
_DOT_BITS = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])


def chart(
    steps: NDArray[np.int64], values: NDArray[np.float64], width: int, height: int = 10
) -> list[str]:
    """Points that share a column of dots are averaged. Those that are not finite are left out."""
    finite = np.isfinite(values) & np.isfinite(steps)
    if not finite.any():
        return ["(no finite values)"]
    steps, values, columns = steps[finite], values[finite], np.arange(2 * width)
    place = ((steps - steps.min()) / (np.ptp(steps) or 1) * columns[-1]).round().astype(int)
    counts = np.bincount(place)
    used = np.flatnonzero(counts)
    curve = np.interp(columns, used, np.bincount(place, values)[used] / counts[used])
    low, high = curve.min(), curve.max()
    rows = ((high - curve) / ((high - low) or 1) * (4 * height - 1)).round().astype(int)
    before = np.append(rows[0], rows[:-1])
    levels = np.arange(4 * height)[:, None]
    dots = (levels >= np.minimum(rows, before + 1)) & (levels <= np.maximum(rows, before - 1))
    cells = np.einsum("aibj,ij->ab", dots.reshape(height, 4, width, 2), _DOT_BITS)
    labels = [f"{high:.4g}", *[""] * (height - 2), f"{low:.4g}"]
    margin = max(map(len, labels))
    drawn = ("".join(chr(_BRAILLE + cell) if cell else " " for cell in row) for row in cells)
    lines = [f"{x:>{margin}} │{row}".rstrip() for x, row in zip(labels, drawn, strict=True)]
    first, last = f"{steps.min():,.0f}", f"{steps.max():,.0f}"
    axis = [
        f"{'':{margin}} └{'─' * width}",
        f"{'':{margin + 2}}{first}{last:>{width - len(first)}}",
    ]
    return (lines if high > low else lines[:1]) + axis
