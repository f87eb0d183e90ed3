import pandas as pd
import pytest

from reachset.study.findings import _require_every_denied_row


def test_shards_that_lose_a_denied_row_fail_the_run(tmp_path):
    predictions = [tmp_path / "lr.parquet"]
    pd.DataFrame({"approved": [True, False, False]}).to_parquet(predictions[0])
    recourse = pd.DataFrame({"dataset": "loans", "model": "lr", "denied": [2, None, 2]})
    _require_every_denied_row(recourse, predictions)
    with pytest.raises(AssertionError, match="do not hold its 2 denied rows"):
        _require_every_denied_row(recourse.assign(denied=[2, None, 1]), predictions)
