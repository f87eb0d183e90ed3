"""Raw heloc with its codes as missing values: how many of the denied are left undecided."""

import itertools

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier

from benchmarks.heloc import ROOT
from benchmarks.measure import SEED, Line, require, seconds, timed
from reachset import ActionSet, audit
from reachset.study.download import locate

CODES = [-7, -8, -9]
AGEING = ["MSinceOldestTradeOpen", "AverageMInFile", "MSinceMostRecentDelq"]
AGEING += ["MSinceMostRecentInqexcl7days"]
BURDEN, CARDS = "NetFractionRevolvingBurden", "NumRevolvingTradesWBalance"


def heloc_with_blanks():
    path = locate(str(ROOT / "data/raw/fico_raw.csv"))
    if not path.exists():
        raise SystemExit(f"{path} is missing. Run `make` first.")
    X = pd.read_csv(path, na_values=CODES)
    good = X.pop("RiskPerformance") == "Good"
    model = LGBMClassifier(n_jobs=1, verbose=-1, random_state=SEED).fit(X, good)
    denied = X[~model.predict(X)]

    def audited(rows):
        actions = ActionSet.from_yaml(ROOT / "examples/heloc.yaml")
        return audit(model, rows, actions, favorable=True, threads=1).verdicts["verdict"]

    audited(denied[:50])  # Compiles.
    verdicts, took = timed(audited, denied)
    can_win, listing_took = timed(has_recourse, model, denied)
    is_decided = verdicts != "unknown"
    expected = np.where(can_win, "recourse", "no_recourse")
    require((verdicts == expected)[is_decided].all(), "a verdict is not that of the listing")
    yield Line(
        f"heloc with its codes as missing values, {len(denied):,} denied rows",
        "predicting every point",
        seconds(took),
        seconds(listing_took),
        f"{(~is_decided).sum():,} unknown, {(verdicts == 'no_recourse').sum():,} locked out",
        f"LightGBM with 100 trees, under examples/heloc.yaml. {denied.isna().any(axis=1).sum():,} "
        f"of these rows have a missing value, and {denied[AGEING].isna().any(axis=1).sum():,} have "
        "one among the features that waiting moves. Every verdict is that of the listing.",
    )


def has_recourse(model, rows):
    """The example's actions, written out again. A missing value stays, and allows no move."""
    burden = rows[BURDEN].fillna(0)
    cards = np.minimum(rows[CARDS], rows["NumBank2NatlTradesWHighUtilization"]).fillna(0)
    found = pd.Series(False, rows.index)
    moves = itertools.product(range(0, 13, 3), range(0, 31, 5), range(int(cards.max()) + 1))
    for wait, repaid, closed in moves:
        if len(ends := rows[(repaid <= burden) & (closed <= cards)].copy()):
            ends[AGEING] += wait
            ends[[BURDEN, CARDS]] -= [repaid, closed]
            found[ends.index[model.predict(ends)]] = True
    return found
