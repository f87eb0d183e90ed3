"""Empty the cells that the user says stand for a missing value, such as `?` or -9."""

import re
from collections.abc import Collection

import pandas as pd


def without_markers(cells: pd.Series, markers: Collection[str]) -> pd.Series:
    """A marker that is a number also matches that number, however it is stored."""
    if not markers:
        return cells
    if isinstance(cells.dtype, pd.CategoricalDtype):
        labels = cells.cat.categories
        return cells.cat.set_categories(
            labels[without_markers(labels.to_series(), markers).notna()]
        )
    texts = [marker.strip() for marker in markers]
    numbers = [float(text) for text in texts if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", text)]
    if cells.dtype.kind in "iuf":
        for number in numbers:  # One at a time, so that a float32 is compared as a float32.
            cells = cells.mask(cells.eq(number).fillna(False))
    elif pd.api.types.infer_dtype(cells) == "string":
        # -9.000 may be nine thousand, so it waits until the column is read as numbers.
        texts += [f"{number:.15g}{end}" for number in numbers for end in ("", ".0", ",0", ".00")]
        cells = cells.mask(cells.str.strip().isin(texts))
    return cells
