"""Feature engineering as source code, and a table to run it on."""

import numpy as np
import pandas as pd


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "n": rng.integers(0, 6, rows),
            "x": rng.integers(-4, 13, rows) / 4,
            "small": (rng.integers(0, 20, rows) / 10).astype("float32"),
            "flag": rng.random(rows) < 0.5,
            "gap": np.where(rng.random(rows) < 0.25, np.nan, rng.integers(0, 9, rows) / 2),
        }
    )


def compiled(lines, folder, names=()):
    """The function of X with these lines, from features.py in the folder."""
    source, path = "\n    ".join(["def features(X):", *lines]) + "\n", folder / "features.py"
    path.write_text(source)
    names = {"__name__": "features", "np": np, "pd": pd, **dict(names)}
    exec(compile(source, str(path), "exec"), names)
    return names["features"]
