import pytest

from benchmarks import shapes
from reachset import ActionSet
from tests.shorthand import audit


@pytest.mark.parametrize(
    ("name", "points"), [("wide_block", 10**8), ("long_range", 10**7), ("many_features", 10**18)]
)
@pytest.mark.long
def test_each_shape_is_huge_and_locks_people_out(name, points):
    shape = shapes.SHAPES[name]()
    assert shape.X.equals(shapes.SHAPES[name]().X)
    actions, model = ActionSet.from_dict(shape.actions), shape.fit("linear")
    denied = shape.denied(model)
    verdicts = audit(model, denied[: shapes.AUDITED], actions).verdicts
    assert 0.45 < len(denied) / len(shape.X) < 0.55
    assert verdicts["reachable"].max() > points
    assert set(verdicts["verdict"]) == {"recourse", "no_recourse"}
    assert verdicts["verdict"].eq("no_recourse").mean() >= 0.2
