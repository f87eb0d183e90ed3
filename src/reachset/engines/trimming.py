"""Take the needless changes out of approved actions, whichever engine found them."""

import numpy as np

from reachset.arrays import Floats, Ints
from reachset.engines.editing import Editor
from reachset.sets import Block

_CONTINUOUS_STEPS = 1024
"""A continuous action is shortened to within this fraction of itself."""
_SHORTENING_PASSES = 4
_FIRST_STEPS = 2.0**30
"""Floats blur the steps of a very long action, so its length is sought from here upward."""


def trim(editor: Editor) -> Floats:
    """Shrink each action until no block, no own action and no last step of one can be left out."""
    job, active, passes = editor.job, np.arange(len(editor.rows)), 0
    while len(active) and not job.halt[0]:
        before = editor.points[active]
        for block in job.sets.blocks:
            _drop_from(editor, block, active)
        for block in job.sets.blocks:
            _shorten(editor, block, active, continuous=passes < _SHORTENING_PASSES)
        active, passes = (
            active[(np.abs(editor.points[active] - before) > 0).any(axis=1)],
            passes + 1,
        )
    return editor.points


def _drop_from(editor: Editor, block: Block, at: Ints) -> None:
    own = editor.own(block, at)
    several = np.count_nonzero(own, axis=1) > 1
    own[several] *= ~editor.attempt(block, at[several], np.zeros_like(own[several]))[:, None]
    for feature in np.flatnonzero(own.any(axis=0)):
        acting = np.flatnonzero(own[:, feature])
        without = own[acting]
        without[:, feature] = 0.0
        own[acting[editor.attempt(block, at[acting], without)], feature] = 0.0


def _shorten(editor: Editor, block: Block, at: Ints, continuous: bool) -> None:
    """Try one step less; where that is approved too, bisect."""
    for column, feature in enumerate(block.spec.features.values()):
        divisible = feature.type == "integer" or (feature.type == "real" and feature.unit)
        if not feature.actionable or not (divisible or (feature.type == "real" and continuous)):
            continue
        own = editor.own(block, at)
        amount = own[:, column].copy()
        step = np.sign(amount) * feature.unit if feature.unit else amount / _CONTINUOUS_STEPS
        enough = np.rint(np.divide(amount, step, out=np.zeros(len(at)), where=step != 0))
        too_few, trial = np.zeros(len(at)), enough - 1
        while not editor.job.halt[0]:
            trial = np.minimum(trial, np.maximum(_FIRST_STEPS, 16 * too_few))
            if not len(open_ := np.flatnonzero((too_few < trial) & (trial < enough))):
                break
            own[open_, column] = trial[open_] * step[open_]
            approved = editor.attempt(block, at[open_], own[open_])
            enough[open_[approved]] = trial[open_[approved]]
            too_few[open_[~approved]] = trial[open_[~approved]]
            trial = (enough + too_few) // 2
