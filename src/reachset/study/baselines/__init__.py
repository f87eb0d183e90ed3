"""The recourse methods that the paper compares with reachable sets, and their one judge.

A method only proposes: it returns end points for the rows on which it found one.
"""


class NotApplicable(Exception):
    """The method cannot take this model or these features. The message is the reason."""
