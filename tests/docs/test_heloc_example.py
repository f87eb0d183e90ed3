import itertools
import runpy

import numpy as np
import pytest

from tests.study.project import ROOT, raw_file

AGEING = ["MSinceOldestTradeOpen", "AverageMInFile", "MSinceMostRecentDelq"]
AGEING += ["MSinceMostRecentInqexcl7days"]
BURDEN, CARDS = "NetFractionRevolvingBurden", "NumRevolvingTradesWBalance"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.long
def test_its_verdicts_and_costs_are_those_of_brute_force():
    example = runpy.run_path(ROOT / "examples/heloc.py")
    card, X, result = example["audited"](raw_file("heloc"))
    rows = X.sample(1500, random_state=0)
    full_cards = rows["NumBank2NatlTradesWHighUtilization"].clip(lower=0)
    moves = np.array(
        [*itertools.product(range(0, 13, 3), range(0, 31, 5), range(full_cards.max() + 1))]
    )
    owners, (wait, repaid, closed) = rows.index.repeat(len(moves)), np.tile(moves, (len(rows), 1)).T
    ends = rows.loc[owners]
    possible = (repaid <= ends[BURDEN].clip(lower=0)) & (closed <= ends[CARDS].clip(lower=0))
    possible &= closed <= full_cards[owners]
    ends = ends.assign(**{name: ends[name] + wait * (ends[name] >= 0) for name in AGEING})
    ends = ends.assign(**{BURDEN: ends[BURDEN] - repaid, CARDS: ends[CARDS] - closed})
    ends = ends.assign(cost=0.5 * wait + 0.2 * repaid + 2 * closed)[possible]
    wins = ends[card.score(ends[X.columns]) >= example["CUTOFF"]]
    least = wins.groupby(level=0)["cost"].min().reindex(rows.index)
    expected = np.select([least == 0, least > 0], ["approved", "recourse"], "no_recourse")
    found = result.verdicts.loc[rows.index]
    assert found["verdict"].tolist() == expected.tolist()
    assert len(set(expected)) == 3
    np.testing.assert_allclose(found["cost"], least.mask(least == 0))
