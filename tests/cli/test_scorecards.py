from pathlib import Path

import joblib
import numpy as np
import pytest

from tests.points.fitted import applicants, toads_card


@pytest.mark.sampled(every=2)
@pytest.mark.parametrize("file", ["card.joblib", "card.csv"])
def test_toads_card_saved_or_exported(reachset, verdicts, file):
    X, y = applicants()
    card, X = toads_card(X, y), X[:200]
    joblib.dump(card, "card.joblib")
    card.export(to_csv="card.csv", decimal=8)
    X.to_csv("people.csv", index=False)
    Path("actions.yaml").write_text(
        "features:\n  grade: {type: integer, bounds: [1, 4], actionable: true}\n"
    )
    reachset(
        f"audit people.csv --actions actions.yaml --model {file} --approve 'score >= 450'"
        " --no-why --out out"
    )
    best = np.max([card.predict(X.assign(grade=grade)) for grade in range(1, 5)], axis=0)
    expected = np.select(
        [card.predict(X) >= 450, best >= 450], ["approved", "recourse"], "no_recourse"
    )
    assert verdicts()["verdict"].tolist() == expected.tolist()
