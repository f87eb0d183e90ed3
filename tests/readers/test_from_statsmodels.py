import numpy as np
import pytest

from reachset.errors import DataError, ModelError
from tests.readers.agreement import people
from tests.shorthand import predictor_of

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
