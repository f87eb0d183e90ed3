"""What counts as approval: rules about the model's answers, and about columns."""

from reachset.approval.rules import Approval, KnockOut, LabelRule, NumberRule
from reachset.approval.syntax import Statement, parse

__all__ = ["Approval", "KnockOut", "LabelRule", "NumberRule", "Statement", "parse"]
