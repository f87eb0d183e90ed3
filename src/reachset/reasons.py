"""Why a row is undecided or knocked out, or its least cost not proved: as values and in words."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property


class Reason(Enum):
    """Each value is the wording, with a place for each of a note's details."""

    OUT_OF_TIME = "the time limit was reached"
    OUT_OF_NODES = "the budget of {:,} search nodes ran out"
    OUT_OF_POINTS = "the budget of {:,} points ran out"
    TOO_LARGE_TO_LIST = "the set is too large to list"
    NONE_TRIED_APPROVED = (
        "the budget of {:,} points cannot cover {}; none of the {:,} points tried was approved"
    )
    NO_SAMPLE_APPROVED = (
        "the budget of {:,} points cannot cover {}; 0 of {:,} uniform samples were approved, so "
        "with 95% confidence (Clopper–Pearson) at most {:.2g}% of the set is approved"
    )
    TOO_MANY_TIES = "over {:,} points lie on the model's decision boundary"
    TOO_CLOSE = "points within rounding of the model's threshold could not all be tried"
    UNSTEADY_TIE = (
        "a point lies within rounding of the model's threshold, and that rounding depends on the "
        "rows that are scored with it"
    )
    TOO_WIDE = "a range of over {:,.0f} steps or units is too wide for the solver"
    NO_PROGRAM = "the model could not be put into a program: {}"
    SOLVER_FAILED = "{}"
    SOLVER_CONTRADICTED = "the solver ruled out an action that is allowed and approved"
    MODEL_CONTRADICTED = "the model denied a point that its converted form approves"
    MODEL_CHANGED = "the model approved a point once, then denied it"
    FAILS_CHECKER = "the action found fails the plain checker, by rounding"
    KNOCKED_OUT = "no allowed action passes {}"
    UNTESTED = "a missing value or a special code keeps {} from being tested"
    STEP_MISSES_BOUND = (
        "the last step of {} just misses its bound, and a constraint magnifies the gap; "
        "give the step more digits"
    )

    def note(self, *details: float | str) -> "Note":
        return Note(self, details)

    @property
    def remedy(self) -> str:
        """What may settle a row that this leaves undecided."""
        match self:
            case Reason.OUT_OF_TIME:
                return "Audit again with a longer time limit."
            case Reason.OUT_OF_NODES | Reason.OUT_OF_POINTS:
                return "Audit again with a larger budget."
            case Reason.TOO_LARGE_TO_LIST | Reason.NONE_TRIED_APPROVED | Reason.NO_SAMPLE_APPROVED:
                return "Audit again with a larger budget, or give the features coarser steps."
            case Reason.UNTESTED:
                return "Fill in the true value, and audit again."
            case Reason.STEP_MISSES_BOUND:
                return "Correct the step in the action set, and audit again."
            case Reason.UNSTEADY_TIE:
                return "Move the threshold slightly, and audit again."
            case Reason.MODEL_CHANGED:
                return "Make the model answer the same each time, and audit again."
        return "Another engine, or narrower bounds and coarser steps, may settle it."


@dataclass(frozen=True)
class Note:
    reason: Reason
    details: tuple[float | str, ...]
    further: tuple["Note", ...] = ()

    @cached_property
    def words(self) -> str:
        return "; ".join([self.reason.value.format(*self.details), *map(str, self.further)])

    def followed_by(self, other: "Note") -> "Note":
        return Note(self.reason, self.details, (*self.further, other))

    def __str__(self) -> str:
        return self.words
