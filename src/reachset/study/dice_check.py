"""Our own DiCE, held against the real dice-ml."""

from reachset.readers.conversion import reading_once
from reachset.study.baselines import NotApplicable, dice
from reachset.study.cases import Case
from reachset.study.methods import Method


@reading_once()
def check_dice(case: Case, method: Method, *, sample: int, seed: int) -> int:
    """Have dice-ml answer a few rows; raise if ours differs. Returns their number."""
    options = {**case.options, "categorical": method.parameters["categorical"]}
    try:
        return sum(
            dice.cross_check(
                case.model, case.X, case.rows, actions, sample=sample, seed=seed, **options
            )["compared"].sum()
            for actions, _ in method.inputs(case.action_sets)
        )
    except NotApplicable:
        return 0
