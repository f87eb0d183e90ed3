"""A recourse method of your own: take the best single move, and again, up to `steps` times."""

import pandas as pd


def propose(model, X, rows, actions, *, seed, favorable, steps):
    """Return an end point for each of the denied `rows` that this finds one for, by its index."""
    position = list(model.classes_).index(favorable)
    ends = rows
    for _ in range(steps):
        denied = ends[model.predict(ends) != favorable]
        if denied.empty:
            break
        tried = pd.concat([denied, *_moves(rows.loc[denied.index], denied, actions)])
        scores = model.predict_proba(tried)[:, position]
        best = tried.iloc[(-scores).argsort(kind="stable")]
        ends = pd.concat([best[~best.index.duplicated()], ends.drop(denied.index)])
    return ends[model.predict(ends) == favorable]


def _moves(starts, points, actions):
    """Each feature taken to either end of its range, or to each label, where that is allowed.

    This leaves out side effects, so it never moves a feature that has one.
    """
    low, high = actions.own_range(starts)
    for name, feature in actions.features.items():
        for value in (feature.values or (low[name], high[name])) if feature.actionable else ():
            moved = points.assign(**{name: value}).astype(points.dtypes)
            yield moved[actions.allows(starts, moved)]
