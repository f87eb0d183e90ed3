import pickle
import re
from functools import partial

import numpy as np
import pytest

from reachset.errors import DataError, ModelError, Unconvertible
from tests.readers.agreement import assert_exact, converted, people
from tests.shorthand import action_set, audit, predictor_of

sm = pytest.importorskip("statsmodels.api")

TABLE, Y = people()
X = TABLE[["debt", "age"]]
SHUFFLED = TABLE[["visits", "age", "debt"]]


def scores(results, table, **options):
    return predictor_of(results, table, approve="score >= 0.5", **options).scores(table)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "matrix",
    [X, sm.add_constant(X), sm.add_constant(X, prepend=False), X.assign(Intercept=2.0)],
    ids=["none", "first", "last", "named"],
)
@pytest.mark.parametrize("kind", [sm.Logit, sm.OLS, sm.GLM, sm.NegativeBinomialP])
def test_it_gets_its_columns_by_name_and_its_constant(kind, matrix):
    results = kind(Y, matrix).fit(**({} if kind is sm.OLS else {"disp": 0}))
    np.testing.assert_allclose(scores(results, SHUFFLED), results.predict(matrix))


@pytest.mark.parametrize("keeps_names", [True, False])
def test_its_training_data_may_have_been_removed(keeps_names):
    results = sm.Logit(Y, sm.add_constant(X)).fit(disp=0)
    expected = results.predict(sm.add_constant(X))
    if keeps_names:
        results.summary()
    results.remove_data()
    features = None if keeps_names else list(X)
    np.testing.assert_allclose(scores(results, SHUFFLED, features=features), expected)


def test_one_fitted_on_an_array_needs_its_features_but_not_its_constant():
    matrix = sm.add_constant(X.to_numpy())
    results = sm.Logit(Y, matrix).fit(disp=0)
    with pytest.raises(ModelError, match="features"):
        scores(results, SHUFFLED)
    np.testing.assert_allclose(scores(results, SHUFFLED, features=list(X)), results.predict(matrix))


def test_a_formula_finds_its_own_columns():
    results = sm.Logit.from_formula("y ~ debt + C(home)", TABLE.assign(y=Y)).fit(disp=0)
    np.testing.assert_allclose(scores(results, TABLE), results.predict(TABLE))


def test_a_feature_that_never_varied_is_not_taken_for_the_constant():
    results = sm.Logit(Y, X.assign(resident=1)).fit(disp=0)
    with pytest.raises(DataError, match="'resident', which the table lacks"):
        scores(results, SHUFFLED)


@pytest.mark.parametrize("name", ["offset", "exposure"])
def test_a_term_that_predict_would_leave_out_stops_the_audit(name):
    results = sm.Poisson(Y, X, **{name: TABLE.age / 50}).fit(disp=0)
    with pytest.raises(ModelError, match=f"fitted with an {name}"):
        scores(results, SHUFFLED)


# Converted

LINKS = sm.families.links
KINDS = "GLS Logit NegativeBinomialP OLS Poisson Probit QuantReg RLM WLS"
REGRESSIONS = {
    **{kind: getattr(sm, kind) for kind in KINDS.split()},
    "gaussian": sm.GLM,
    "counts": partial(sm.GLM, family=sm.families.Poisson()),
    **{
        f"{link} link": partial(sm.GLM, family=sm.families.Binomial(getattr(LINKS, link)()))
        for link in ("Logit", "Probit", "CLogLog")
    },
}
HALF = {"approve": "score >= 0.5"}
DATA = TABLE.assign(y=Y, **{"per month": TABLE.income / 12})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", REGRESSIONS)
def test_each_regression_is_read_with_its_link(name):
    results = REGRESSIONS[name](Y, X.assign(Intercept=2.0)[["debt", "Intercept", "age"]]).fit()
    assert_exact(*converted(results, SHUFFLED, **HALF), SHUFFLED, list(X))


@pytest.fixture(params=["patsy", "formulaic"])
def logit(request):
    pytest.importorskip(request.param)
    options = pytest.importorskip("statsmodels.formula").options
    before, options.formula_engine = options.formula_engine, request.param
    yield lambda formula: sm.GLM.from_formula(formula, DATA, family=sm.families.Binomial()).fit()
    options.formula_engine = before


@pytest.mark.filterwarnings("ignore")
@pytest.mark.sampled(every=4)
@pytest.mark.parametrize(
    ("formula", "engine"),
    [
        ("y ~ np.log(income) + debt + I(debt**2) + C(visits) + home + I(age > 40)", "linear"),
        ("y ~ 0 + C(home, Treatment('own')) * debt + np.sqrt(Q('per month')) + income", "boxes"),
        ("y ~ C(home, Sum):C(age > 40):debt + I(income / age) + C(debt > 0.2)", "boxes"),
    ],
)
def test_a_formula_gives_the_verdicts_of_exhaustive_search(logit, formula, engine):
    results, rows = logit(formula), DATA.drop(columns="y")[:30]
    moving = {"type": "real", "actionable": True}
    actions = action_set(
        debt={**moving, "step": 0.125, "max_decrease": 0.5, "max_increase": 0.25},
        income={**moving, "step": 100, "direction": "up", "max_increase": 200},
        visits={"type": "category", "values": [0, 1, 2, 3, 5, 40], "actionable": False},
    )
    fast, slow = (
        audit(results, rows, actions, engine=name, threads=1, **HALF)
        for name in ("auto", "exhaustive")
    )
    assert engine in set(fast.verdicts.engine), fast.notes
    assert fast.verdicts.verdict.tolist() == slow.verdicts.verdict.tolist()
    assert {"recourse", "no_recourse"} <= set(slow.verdicts.verdict)


def test_numbers_that_are_levels_each_get_a_piece_also_after_pickling(logit):
    results = pickle.loads(pickle.dumps(logit("y ~ C(visits) + debt")))
    cuts = converted(results, TABLE, **HALF)[1].breakpoints("visits")
    assert len(set(cuts.searchsorted([0, 1, 2, 3, 4, 5, 40]))) == 7


def test_the_column_is_named_whose_blanks_a_formula_does_not_score(logit):
    table = TABLE.assign(debt=TABLE.debt.mask(TABLE.age > 50), visits=np.nan)
    with pytest.raises(ModelError, match=r"NaN for rows with a blank in 'debt'\. "):
        scores(logit("y ~ age + debt"), table)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("term", ["home", "C(Q('home'), Sum)"])
def test_a_label_must_be_spelt_as_a_formula_learned_it(logit, term):
    actions = action_set(debt={"type": "real", "actionable": True, "bounds": [-9, 9]})
    with pytest.raises(DataError, match="'oWN' where the model was fitted on 'own'"):
        audit(logit(f"y ~ debt + {term}"), TABLE.replace({"own": "oWN"}), actions, **HALF)


@pytest.mark.parametrize("term", ["I(debt - debt.mean())", "center(debt)", "bs(debt, df=4)"])
def test_a_term_that_is_not_traced_is_named(logit, term):
    with pytest.raises(Unconvertible, match=re.escape(term)):
        converted(logit(f"y ~ age + {term}"), TABLE, **HALF)


@pytest.mark.filterwarnings("ignore")
def test_another_link_or_model_is_declined():
    cauchy = sm.GLM(Y, X, family=sm.families.Binomial(LINKS.Cauchy())).fit()
    with pytest.raises(Unconvertible, match="link 'cauchy'"):
        converted(cauchy, TABLE, **HALF)
    with pytest.raises(Unconvertible, match="GeneralizedPoisson"):
        converted(sm.GeneralizedPoisson(Y, X).fit(disp=0), TABLE, **HALF)
