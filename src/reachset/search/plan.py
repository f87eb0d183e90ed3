"""Who takes a row next: the one place that chooses among the searches."""

from functools import partial

import numpy as np

from reachset.arrays import Floats, Ints
from reachset.errors import Misread, Unconvertible
from reachset.margins.linear import LinearModel
from reachset.margins.margin import Margin
from reachset.margins.trees import TreeModel
from reachset.search import exhaustive, linear, tabulated_steps
from reachset.search.boxes import stages as boxes
from reachset.search.mip import stages as mip
from reachset.search.problem import Batches, Findings, Goal, Outcome, Problem, Stage, run_stages
from reachset.search.relaxations import hand_on_if_unaffordable, in_wider_sets
from reachset.search.trees import stages as trees

ENGINES = ("exhaustive", "linear", "trees", "boxes", "mip")


_EXHAUSTIVE = Stage("exhaustive", exhaustive.search, bisection_budget=exhaustive.DEFAULT_BUDGET)
_MIP = Stage("mip", mip.search, proved_floor=mip.proved_floor)
_BOXES = Stage(
    "boxes", boxes.search, proved_floor=boxes.proved_floor, bisection_budget=boxes.DEFAULT_BUDGET
)
_A_FEW_BOXES = Stage("boxes", boxes.search_briefly, takes=(Outcome.HANDED_ON,))


def search(problem: Problem, rows: Ints, to_beat: Floats | None = None) -> Findings:
    """Pursue the goal for these valid rows, each of which can pass the knock-outs."""
    to_beat = np.full(len(rows), np.inf) if to_beat is None else to_beat
    return run_stages(plan(problem), problem, rows, to_beat)


def plan(problem: Problem) -> list[Stage]:
    """The stages, quickest first. Each takes the rows that those before it left open."""
    margin = problem.margin
    if margin is None:
        return [_EXHAUSTIVE]
    if problem.engine == "boxes" or not isinstance(margin, LinearModel | TreeModel):
        return [_BOXES]
    if _has_expressions(problem):
        return _expression_plan(problem, margin)
    if problem.engine == "mip" and problem.goal != Goal.HIGHEST and not _has_formulas(problem):
        return [_MIP]
    return _graph_plan(problem, margin)


def _graph_plan(problem: Problem, margin: LinearModel | TreeModel) -> list[Stage]:
    if isinstance(margin, LinearModel):
        return _linear_plan(problem, margin)
    return _tree_plan(problem, margin)


def _expression_plan(problem: Problem, margin: LinearModel | TreeModel) -> list[Stage]:
    """Boxes settle most rows soonest. Graphs must tabulate, but do better among many features."""
    features = (k for group in tabulated_steps.groups_of(problem) for k in group.features)
    if any(one.actionable and not one.unit for one in map(problem.reach.spec.feature_at, features)):
        return [_BOXES]
    on_graphs = [stage for stage in _graph_plan(problem, margin) if stage.engine != "boxes"]
    return [
        *map(_if_possible, [Stage("boxes", boxes.search_easy_rows), *on_graphs]),
        _BOXES._replace(takes=(Outcome.UNDECIDED, Outcome.HANDED_ON)),
    ]


def _if_possible(stage: Stage) -> Stage:
    """If it cannot take the model, as with too many points to tabulate, the next stage may."""

    def search(problem: Problem, rows: Ints, to_beat: Floats) -> Batches:
        try:
            yield from stage.search(problem, rows, to_beat)
        except Misread:
            raise
        except Unconvertible:
            return

    return stage._replace(search=search)


def _linear_plan(problem: Problem, margin: LinearModel) -> list[Stage]:
    paths = Stage("linear", partial(linear.search, margin), bisection_budget=linear.DEFAULT_BUDGET)
    if problem.goal == Goal.HIGHEST:
        return [hand_on_if_unaffordable(paths), _A_FEW_BOXES]
    general = _general(problem, margin)
    if problem.goal == Goal.ANY:  # Only a crowd of ties uses up the budget, and a MIP clears those.
        general = general._replace(takes=(Outcome.HANDED_ON, Outcome.UNDECIDED))
    return [hand_on_if_unaffordable(paths), in_wider_sets([paths]), general]


def _tree_plan(problem: Problem, margin: TreeModel) -> list[Stage]:
    def stage(search: trees.TreeSearch) -> Stage:
        return Stage("trees", partial(search, margin))

    if problem.goal == Goal.HIGHEST:
        return [hand_on_if_unaffordable(stage(trees.branch_and_bound)), _A_FEW_BOXES]
    if problem.goal == Goal.CHEAPEST:
        on_graphs = [stage(trees.mplp_cheapest)]
    else:
        # Most rows take few nodes. On the rest either bound may be far better, so both get a turn.
        on_graphs = [stage(trees.screen_and_branch), stage(trees.mplp_any)]
        if (problem.budget or trees.DEFAULT_BUDGET) > trees.BRIEF_BUDGET:
            on_graphs.append(stage(trees.branch_and_bound))
    general = _general(problem, margin)
    return [
        *map(hand_on_if_unaffordable, on_graphs),
        in_wider_sets(on_graphs, under_cap=stage(trees.any_under_cap)),
        *([general] if problem.solves_forests or general.engine != "mip" else []),
    ]


def _general(problem: Problem, margin: LinearModel | TreeModel) -> Stage:
    """For the rows beyond the graphs. A MIP can state no formula, curve or tabulated step."""
    is_curved = isinstance(margin, LinearModel) and margin.inputs.curved[margin.weights != 0].any()
    needs_boxes = _has_formulas(problem) or is_curved or tabulated_steps.groups_of(problem)
    return (_BOXES if needs_boxes else _MIP)._replace(takes=(Outcome.HANDED_ON,))


def _has_formulas(problem: Problem) -> bool:
    """A loose cell counts too, since its range may be too long for a MIP."""
    return any(block.spec.has_moving_formula for block in problem.reach.blocks)


def _has_expressions(problem: Problem) -> bool:
    """Whether an action can change an input that is an expression of several columns."""
    groups = tabulated_steps.groups_of(problem)
    return any(source.expression for group in groups for source in group.sources)


def engine_for(margin: Margin) -> str:
    """The one that goes first, unless the user asks for another."""
    if isinstance(margin, LinearModel):
        return "linear"
    return "trees" if isinstance(margin, TreeModel) else "boxes"


def require_suited(engine: str, margin: Margin) -> None:
    """Raises `Unconvertible` if the engine that the user asked for cannot take this model."""
    suited = engine_for(margin)
    if engine not in ("auto", "boxes", suited) and (engine != "mip" or suited == "boxes"):
        raise Unconvertible(f"it is one for the {suited} engine")
