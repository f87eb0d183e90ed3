import pandas as pd
import pytest

from reachset.study.findings import _require_every_denied_row


@pytest.mark.parametrize("lost", [{"denied": [2, 1, 1]}, {"sampled_from": [None, None, 3]}])
def test_shards_that_lose_a_denied_row_fail_the_run(lost):
    approved = {("loans", "lr"): pd.Series([True, False, False])}
    counts = {"denied": [2, 2, 1], "sampled_from": [None, None, 2]}
    recourse = pd.DataFrame({"dataset": "loans", "model": "lr", **counts})
    _require_every_denied_row(recourse, approved)
    with pytest.raises(AssertionError, match="do not hold its 2 denied rows"):
        _require_every_denied_row(recourse.assign(**lost), approved)
