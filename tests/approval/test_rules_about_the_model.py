import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.tree import DecisionTreeClassifier

from reachset import ModelError, ReachsetError, ReachsetWarning
from tests.shorthand import action_set, at_most, audit, free, linear, scoring

X = pd.DataFrame({"a": range(10)})
ACTIONS = action_set(a=free("integer", 9, max_increase=2, max_decrease=1))
WORDS = linear(-5.0, a=1)
POINTS = scoring(-5.0, a=1)
WORDS.classes_ = POINTS.classes_ = np.array(["bad", "good"])
GRADES = np.array(["deny"] * 5 + ["refer"] * 2 + ["approve"] * 3)


def verdicts(model, approve, **options):
    """A letter for each row: approved, recourse or no recourse."""
    return "".join(audit(model, X, ACTIONS, approve=approve, **options).verdicts["verdict"].str[0])


@pytest.mark.parametrize("engine", ["linear", "mip", "exhaustive"])
@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("P(good) >= 0.5", "nnnrraaaaa"),
        ("P(good) > 50%", "nnnnrraaaa"),
        ("P(bad) <= 0.5", "nnnrraaaaa"),
        ("P(BAD) < 0.5", "nnnnrraaaa"),
        ("P(good) < 0.5", "aaaaarnnnn"),
        ("score >= 2", "nnnnnrraaa"),
        ("score <= -3", "aaarnnnnnn"),
        ("label == good", "nnnnrraaaa"),
        ("label != good", "aaaaaarnnn"),
        ("label in [bad]", "aaaaaarnnn"),
    ],
)
@pytest.mark.sampled(every=2)
def test_each_operator_on_and_beside_its_cut_off(rule, expected, engine):
    model = POINTS if rule.startswith("score") else WORDS
    assert verdicts(model, rule, engine=engine) == expected


@pytest.mark.parametrize(
    ("model", "rules", "expected"),
    [
        (LinearRegression().fit(X, 100 * X["a"]), "score >= 650", "nnnnnrraaa"),
        (lambda table: 100 * table[["a"]], "score > 600", "nnnnnrraaa"),
        (POINTS, ["score >= -1", "score < 1"], "nnrraarnnn"),
        (POINTS, "score in [-5, 3]", "arnnnnrrar"),
        (POINTS, "score not in [-5, -4, -3, -2]", "nnrraaaaaa"),
        (DecisionTreeClassifier().fit(X, GRADES), "label not in [deny, refer]", "nnnnnrraaa"),
        (POINTS, ["score != 0", "label == bad"], "aaaaarnnnn"),
        (DecisionTreeClassifier().fit(X, GRADES), "label in [approve, refer]", "nnnrraaaaa"),
        (DecisionTreeClassifier().fit(X, X["a"] // 3), "label >= 2", "nnnnrraaaa"),
        (lambda table: GRADES[table["a"]], "label in [Approve, refer]", "nnnrraaaaa"),
        (lambda table: GRADES[table["a"]], "label != deny", "nnnrraaaaa"),
        (lambda table: table["a"] > 6, "label == true", "nnnnnrraaa"),
    ],
)
def test_regressors_functions_bands_and_several_labels(model, rules, expected):
    assert verdicts(model, rules) == expected


def test_a_label_that_a_function_never_gave_is_doubted():
    with pytest.warns(ReachsetWarning, match="not seen to answer 'hold'"):
        verdicts(lambda table: GRADES[table["a"]], "label in [approve, hold]")


@pytest.mark.parametrize(
    ("model", "rule", "message"),
    [
        (WORDS, "P(1) > 0.5", "'1' is not among the model's labels: 'bad', 'good'"),
        (WORDS, "label in [good, godo]", "Did you mean 'good'"),
        (WORDS, "P(bad) < 8", "from 0 to 1"),
        (WORDS, "label > 1", "no order"),
        (linear(0.0, a=1), "label > 1", "none of 0, 1 passes"),
        (RidgeClassifier().fit(X, X["a"] > 4), "P(True) > 0.5", "predict_proba"),
        (DecisionTreeClassifier().fit(X, X["a"] > 4), "score > 0.7", r'"P\(True\) > 0.7"'),
        (WORDS, "score >= 600", r'"P\(good\) >= 0.5"'),
        (lambda table: GRADES[table["a"]], "label in [approve, refre]", "Did you mean 'refer'"),
        (RidgeClassifier().fit(X, GRADES), "score > 0", "one number for each row"),
        (lambda table: table["a"] > 4, "score > 600", "a label and not a score"),
        (lambda table: table["a"] / 20, "label == 1", "approve='score >= 0.5'"),
        (lambda table: table["a"] * np.nan, "score > 1", "returned NaN"),
    ],
)
def test_rules_that_the_model_cannot_answer(model, rule, message):
    with pytest.raises(ModelError, match=message):
        verdicts(model, rule)


@pytest.mark.parametrize("other", [{"favorable": 1}, {"threshold": 0.5}])
def test_a_rule_about_the_model_replaces_favorable_and_threshold(other):
    with pytest.raises(ReachsetError, match=f"takes the place of {next(iter(other))}="):
        verdicts(scoring(-5.0, a=1), "score > 0", **other)


def test_a_best_score_is_sought_along_a_constraint_on_continuous_features():
    actions = action_set(at_most(3, "x", "y"), x=free("real", 2), y=free("real", 2))
    X = pd.DataFrame({"x": [0.0], "y": [0.0]})
    best = audit(scoring(-9.0, x=2, y=1), X, actions, approve="score > 0").best_scores()
    assert best["best_score"].item() == pytest.approx(-4, abs=1e-3)
