"""Folds inputs that are weighted sums, as from PCA, into the weights of a linear model."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from reachset.arrays import Floats
from reachset.expressions import (
    Binary,
    Elementwise,
    Expression,
    WeightedSum,
    postorder,
)
from reachset.margins.inputs import JointSource, Operand, expression_of
from reachset.margins.linear import LinearModel
from reachset.readers.floats import last_place
from reachset.readers.lineage import Lineage
from reachset.tolerance import EPSILON

if TYPE_CHECKING:
    from reachset.readers.inputs import TracedInputs


class _Affine(NamedTuple):
    """An expression as weights on its variables, with the constant's under None."""

    weights: Counter[Expression | None]
    sizes: Counter[Expression | None]
    """What the weights would be if nothing cancelled."""
    error: float
    """How far the real steps can be off, as a share of those sizes."""

    @property
    def operands(self) -> list[Expression]:
        return [variable for variable in self.weights if variable is not None]


class LinearMixtures:
    """Puts the terms of weighted sums in their place, so that a linear model reads single columns.

    Each term is there twice, for what is added and for what is taken away. A model's error bound
    grows with its weights, and would miss the rounding of those that cancel.
    """

    def __init__(self, mixed: "TracedInputs", forms: Mapping[int, _Affine]) -> None:
        self._kept = [k for k in range(len(mixed.lineages)) if k not in forms]
        self._sums, self._error = list(forms), max(form.error for form in forms.values())
        terms = list({term: None for form in forms.values() for term in form.operands})
        self._weights, self._sizes = (
            np.array(
                [[getattr(form, name)[key] for key in (*terms, None)] for form in forms.values()]
            )
            for name in ("weights", "sizes")
        )
        picked = [*(Operand(mixed, k) for k in self._kept), *(term.key for term in terms * 2)]
        lineages = [
            Lineage(inputs.sources[k])
            if isinstance(inputs.sources[k], JointSource)
            else inputs.lineages[k]
            for inputs, k in picked
        ]
        self._inputs = replace(mixed, steps=(), read=np.asarray).behind([_Picked(picked)], lineages)

    @classmethod
    def of(cls, mixed: "TracedInputs") -> "LinearMixtures | None":
        """None unless some inputs are weighted sums of several columns."""
        found = {k: e for k, source in enumerate(mixed.sources) if (e := expression_of(source))}
        forms = _affine_forms(list(found.values()))
        sums = {k: forms[expression] for k, expression in found.items() if expression in forms}
        return cls(mixed, sums) if sums else None

    def folded(self, weights: Floats, intercept: float, relative_error: float) -> LinearModel:
        net = weights[self._sums] @ self._weights
        size = np.abs(weights[self._sums]) @ self._sizes
        added, taken = (net[:-1] + size[:-1]) / 2, (net[:-1] - size[:-1]) / 2
        weights = np.concatenate([weights[self._kept], added, taken])
        # Our own sums round too: over the mixtures, and over the terms.
        relative_error += 2 * self._error + (len(self._sums) + len(weights) + 4) * EPSILON
        absolute_error = relative_error * (size[-1] + abs(intercept))
        return LinearModel(
            self._inputs, weights, intercept + net[-1], relative_error, absolute_error
        )


@dataclass(frozen=True)
class _Picked:
    """A step that puts the inputs of other steps side by side."""

    picked: Sequence[tuple[Any, int]]

    def transform(self, data: Any) -> Floats:
        members = {id(inputs): inputs for inputs, _ in self.picked}
        shown = {key: one.read(one.through_steps(data.copy())) for key, one in members.items()}
        return np.column_stack([shown[id(inputs)][:, k] for inputs, k in self.picked])


def _affine_forms(expressions: Sequence[Expression]) -> dict[Expression, _Affine]:
    """For those of them, and of their parts, that have one."""
    forms: dict[Expression, _Affine] = {}
    for node in postorder(expressions):
        if node.operation is None:
            forms[node] = _Affine(Counter({node: 1}), Counter({node: 1}), 0.0)
        elif all(one in forms for one in node.operands) and (line := _as_line(node)):
            factors, shift = line
            weights: Any = Counter({None: shift})
            sizes: Any = Counter({None: abs(shift)})
            inner = [forms[operand] for operand in node.operands]
            for factor, form in zip(factors, inner, strict=True):
                weights.update({key: factor * weight for key, weight in form.weights.items()})
                sizes.update({key: abs(factor) * size for key, size in form.sizes.items()})
            rounding = last_place(node.dtype if node.dtype.kind == "f" else np.float64)
            error = max((form.error for form in inner), default=0.0) + 4 * rounding
            forms[node] = _Affine(weights, sizes, error + getattr(node.operation, "error", 0.0))
    return forms


def _as_line(node: Expression) -> tuple[list[float], float] | None:
    """A factor for each operand, and what is added."""
    match node.operation:
        case _ if node.constant is not None:
            return [], node.constant
        case WeightedSum(weights=weights):
            return weights.tolist(), 0.0
        case Binary(function=np.add):
            return [1.0, 1.0], 0.0
        case Binary(function=np.subtract):
            return [1.0, -1.0], 0.0
        case Elementwise(is_straight=True) as line if line.slope and not len(line.turning_points):
            at_zero, if_missing = line.at(np.array([0.0, np.nan]))
            if np.isnan(if_missing):
                return line.slope(np.zeros(1)).tolist(), float(at_zero)
    return None
