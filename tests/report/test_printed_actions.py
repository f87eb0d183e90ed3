"""An action's words, typed into the table, give a point that is allowed and approved."""

import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from reachset import Auditor
from reachset.report import describe_actions
from tests.shorthand import action_set, at_most, audit, free, linear

MODELS = {
    "linear": lambda: make_pipeline(StandardScaler(), LogisticRegression()),
    "forest": lambda: RandomForestClassifier(3, max_depth=4, random_state=0),
    "lightgbm": lambda: LGBMClassifier(n_estimators=5, num_leaves=6, verbose=-1, n_jobs=1),
}


def typed_in(X, words):
    """The table after each row's words are followed with pencil and paper."""
    cells = {name: [Decimal(str(cell)) for cell in X[name].to_numpy()] for name in X}
    for row, action in enumerate(words):
        for phrase in re.split("[,;] ", action):
            name, *middle, number = phrase.split()
            if "→" in middle:
                assert Decimal(middle[0]) == cells[name][row]
                cells[name][row] = Decimal(number)
            else:
                cells[name][row] += Decimal(number) * (1 if "rises" in middle else -1)
    return pd.DataFrame(cells, X.index).astype(X.dtypes)


def people_and_actions(rng, size, dtype, joined):
    X = pd.DataFrame(rng.uniform(size, 3 * size, (300, 4)), columns=["pay", "debt", "saved", "tax"])
    X[:150] = X[:150].round(2)
    link = {"kind": "linkage", "source": "pay", "targets": {"saved": 0.3, "tax": -0.07}}
    return X.astype(dtype), action_set(
        *([link, at_most(5.5 * size, "pay", "debt")] if joined else []),
        pay=free("real", 4 * size, max_increase="30%", direction="up"),
        debt=free("real", 4 * size, max_decrease=size / 3, max_increase=size / 3),
        saved=free("real", 4 * size, max_increase=size / 7, direction="up", cost=0.5),
        tax={"type": "real"},
    )


@pytest.mark.parametrize("cheapest", [False, True])
@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(
    ("size", "dtype", "joined"),
    [
        (0.1, "float64", True),
        (1e3, "float64", False),
        (1e7, "float64", True),
        (1e13, "float64", False),
        (1, "float32", True),
        (1e3, "float32", False),
    ],
)
@pytest.mark.sampled(every=15)
def test_words_counterfactuals_and_costs_are_one_good_point(size, dtype, joined, kind, cheapest):
    rng = np.random.default_rng(0)
    X, actions = people_and_actions(rng, size, dtype, joined)
    merit = X @ [1, -1, 0.8, 0] / size + rng.normal(0, 0.2, len(X))
    model = MODELS[kind]().fit(X, 1 * (merit > merit.median()))
    X = X[model.predict(X) == 0].sample(12, random_state=0)
    result = audit(model, X, actions, cheapest=cheapest)
    helped = result.verdicts["verdict"] == "recourse"
    assert helped.sum() >= 3

    ends = typed_in(X[helped], describe_actions(result)[helped])
    assert model.predict(ends).all()
    assert actions.allows(X[helped], ends).all()
    assert ends.equals(result.counterfactuals.astype(dtype))
    costs = actions.own_actions(X[helped], ends).abs() @ [1, 1, 0.5, 0]
    assert np.allclose(result.verdicts["cost"][helped], costs, rtol=1e-12, atol=1e-6)


@pytest.mark.parametrize(("cheapest", "share"), [(False, 0.102), (True, 1e-4)])
@pytest.mark.parametrize("way", [1, -1])
def test_rounding_is_short_and_spends_little(way, cheapest, share):
    """Without `cheapest`, trimming may leave a little more than the tenth that rounding spends."""
    needs = np.random.default_rng(0).uniform(100, 400, 20)
    X = pd.DataFrame({"pay": 500.0, "need": 500 * way + needs})
    actions = action_set(pay=free("real", 1000))
    result = audit(linear(0.0, pay=way, need=-1), X, actions, cheapest=cheapest)
    assert result.verdicts["cost"].between(needs, needs * (1 + share)).all()
    end = r"\d{3}(\.\d{1,3})?" if cheapest else r"\d\d0"
    assert describe_actions(result).str.fullmatch(f"pay 500 → {end}").all()


@pytest.mark.parametrize(
    ("start", "split", "words"),
    [
        (2400.0, 2400.0, "2400 → 2399"),
        (24.35, 24.35, "24.35 → 24.34"),
        (0.909976303, 0.886947, "0.909976303 → 0.886"),
        (1.0, 0.886947, "1 → 0.88"),
        (1, 0.5, "1 → 0"),
        (4.0, 3.5, "4 → 3"),
    ],
)
@pytest.mark.sampled(every=3)
def test_actions_options_and_closest_points_are_round(start, split, words):
    seen = pd.DataFrame({"debt": split + np.array([-2e-4, 1e-4] * 2), "late": [0, 0, 1, 1]})
    model = DecisionTreeClassifier().fit(seen.loc[[0, 0, 1, 2, 2, 3]], [1, 1, 0, 0, 1, 0])
    X, actions = seen[1::2].assign(debt=start), action_set(debt=free("real", 9000))
    result = audit(model, X, actions, threshold=0.75)
    assert result.verdicts["verdict"].tolist() == ["recourse", "no_recourse"]
    assert describe_actions(result).iloc[0] == f"debt {words}"
    for ends in (result.counterfactuals, result.options(), result.closest_points()):
        assert ends["debt"].tolist() == [float(words.split()[-1])]

    exact = audit(model, X, actions, threshold=0.75, cheapest=True)
    for ends in (exact.counterfactuals, exact.options()):
        assert ends["debt"].item() == pytest.approx(split, abs=3e-3)


def test_a_move_at_its_limit_is_rounded_back_and_rows_do_not_affect_each_other():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(2000, 2400, (40, 2)).round(2), columns=["pay", "saved"])
    limited = free("real", 9000, max_increase="13%", direction="up")
    model, actions = linear(-4849.995, pay=1, saved=1), action_set(pay=limited, saved=limited)
    ends = audit(model, X, actions).counterfactuals
    assert (ends != X.loc[ends.index]).all(axis=1).sum() > 10
    assert ends.equals(ends.round(2))
    auditor = Auditor(model, X, actions, favorable=1)
    assert ends.equals(pd.concat(auditor.audit(X.loc[[row]]).counterfactuals for row in ends.index))


def test_a_formula_is_exact_in_the_point_and_short_in_words():
    X = pd.DataFrame({"debt": [700], "pay": 900, "dti": 700 / 900})
    dti = {"type": "real", "formula": "debt / pay"}
    actions = action_set(debt=free("integer", 900), pay={"type": "integer"}, dti=dti)
    result = audit(linear(0.675, dti=-1), X, actions)
    assert result.counterfactuals["dti"].item() == pytest.approx(607 / 900, rel=1e-13)
    assert describe_actions(result).item() == "debt 700 → 607; dti becomes about 0.6744"


def test_a_band_that_holds_no_short_number_gets_every_digit():
    top = 1234.5678901234567
    actions, X = action_set(pay=free("real", top)), pd.DataFrame({"pay": [0.0]})
    result = audit(lambda table: 1 * (table["pay"] == top), X, actions)
    assert describe_actions(result).tolist() == [f"pay 0 → {top}"]
