"""Round the continuous moves in approved end points to numbers that a person can copy."""

import numpy as np

from reachset.actions.lattice import tidied
from reachset.arrays import Floats
from reachset.binding.encoding import encode
from reachset.engines.editing import Editor
from reachset.sets import Block

_SHARE, _SHARE_IF_CHEAPEST = 1e-3, 1e-4
"""The most that rounding changes a move by."""
_DIGITS_IF_CHEAPEST = 6
"""A least cost is not spent on making a number shorter than this."""
_MOST_FURTHER_DIGITS = 6
_SMALLEST_MOVE = 1e-9
_SLIVER = 0.05
_SHORT_MOVES = (0.01, 0.001, 0.0001, 0.00001)


def round_off(editor: Editor) -> Floats:
    sets = editor.job.sets
    continuous = [
        (block, column)
        for block in sets.blocks
        for column, feature in enumerate(block.spec.features.values())
        if feature.actionable and not feature.unit
    ]
    if not (continuous and len(editor.rows)):
        return editor.points
    for block, column in continuous:
        if block.spec.formulas:
            _fold_sliver(editor, block, column)
    for block, column in continuous:
        if block.spec.formulas or editor.job.gates.rules_on(block.columns):
            _lengthen_hairs(editor, block, column)
        _round_move(editor, block, column)
    # A float32 column holds fewer digits than a point. The model was shown no others.
    stored = encode(sets.spec, sets.decoder.frame(editor.rows, editor.points))
    allowed = sets.origins(editor.rows).allow(stored)
    return np.where(allowed[:, None], stored, editor.points)


def _fold_sliver(editor: Editor, block: Block, column: int) -> None:
    """Spend on the block's dearest continuous move what a move of next to no cost takes."""
    features = block.spec.features.values()
    prices = np.array([one.cost * (one.actionable and not one.unit) for one in features])
    own = editor.own(block, np.arange(len(editor.rows)))
    costs = np.abs(own) * prices
    at = np.flatnonzero((costs[:, column] > 0) & (costs[:, column] < _SLIVER * costs.max(axis=1)))
    own, costs, dearest = own[at], costs[at], costs[at].argmax(axis=1)
    own[np.arange(len(at)), dearest] *= 1 + costs[:, column] / costs.max(axis=1, initial=0)
    own[:, column] = 0.0
    editor.attempt(block, at, own)


def _lengthen_hairs(editor: Editor, block: Block, column: int) -> None:
    """A rule such as `savings > 0` is passed by one last digit, which nobody can act on."""
    feature, kept = block.columns[column], block.spec.effect[:, column] == 0
    for length in _SHORT_MOVES[-1:] if editor.job.cheapest else _SHORT_MOVES:
        move = editor.points[:, feature] - editor.starts[:, feature]
        at = np.flatnonzero((move != 0) & (np.abs(move) < _SHORT_MOVES[-1] / 2))
        own = editor.own(block, at)
        own[:, column] = length * np.sign(move[at])
        editor.attempt(block, at, own, kept)


def _round_move(editor: Editor, block: Block, column: int) -> None:
    """Try ever more digits: each time onward, where approval lies, then back, where a limit may."""
    own = editor.own(block, np.arange(len(editor.rows)))
    at = np.flatnonzero(np.abs(own[:, column]) > _SMALLEST_MOVE)
    own, start = own[at], editor.starts[at, block.columns[column]]
    move = own[:, column].copy()
    has_side_effect = np.count_nonzero(block.spec.effect[column]) > 1
    value = start + move if has_side_effect else editor.points[at, block.columns[column]]
    leeway = np.abs(move) * (_SHARE_IF_CHEAPEST if editor.job.cheapest else _SHARE)
    if editor.job.cheapest:
        leeway = np.minimum(leeway, 1.5 * _last_place(value, _DIGITS_IF_CHEAPEST))
    # At most one multiple of this place is near enough, so no shorter number is passed over.
    place, open_ = _last_place(20 * leeway, 1), np.ones(len(at), dtype=bool)
    kept = block.spec.effect[:, column] == 0
    for _ in range(1 + _MOST_FURTHER_DIGITS):
        for short in _neighbours(value, place * np.sign(move)):
            open_ &= short != value
            near = np.flatnonzero(open_ & (np.abs(short - value) <= leeway))
            own[near, column] = (short - start)[near]
            open_[near] = ~editor.attempt(block, at[near], own[near], kept)
        place /= 10


def _last_place(value: Floats, digits: int) -> Floats:
    """What the last of so many significant digits counts: 0.01 for 1234.56."""
    first = np.floor(np.log10(np.maximum(np.abs(value), 1e-13)))
    return np.asarray(10.0 ** (first + 1 - digits))


def _neighbours(value: Floats, step: Floats) -> tuple[Floats, Floats]:
    """The first multiple of `step` from `value` on, in its direction, and the one before."""
    size = np.maximum(np.abs(value), np.abs(step))
    count = np.rint(value / step)
    count += (tidied(count * step, size) - value) * np.sign(step) < 0
    return tidied(count * step, size), tidied((count - 1) * step, size)
