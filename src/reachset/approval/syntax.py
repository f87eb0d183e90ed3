"""Reads a rule's text. Nothing in it is evaluated, and its names are not looked up here."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Literal, NamedTuple, TypeAlias

from reachset.errors import ReachsetError

Subject: TypeAlias = Literal["probability", "label", "score", "column"]

_LONGEST = 100_000
_WORD = r"""(?:`[^`]+`|"[^"]*"|'[^']*'|“[^”]*”|[^\s<>=!≤≥≠,\[\]()`'"“”]+)"""
_LEFT = re.compile(rf"[Pp]\s*\(\s*(?P<label>{_WORD})\s*\)|(?P<name>{_WORD})")
_OPERATOR = re.compile(r"[<>=!≤≥≠]+|(?i:(not\s+)?in)\b")
_OR = re.compile(r"\s+or\s+", re.IGNORECASE)
_LIST = re.compile(rf"\[\s*{_WORD}(?:\s*,\s*{_WORD})*\s*(?:,\s*)?\]")
_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_SPELLINGS = {"≤": "<=", "≥": ">=", "≠": "!="}
_SLIPS = {"=": "==", "=<": "<=", "=>": ">=", "<>": "!=", "===": "=="}
_OPERATORS = ("<", "<=", ">", ">=", "==", "!=", "in", "not in")


class Word(NamedTuple):
    text: str
    quote: str = ""
    """A backtick round a column, a quotation mark round a label, or nothing."""

    @classmethod
    def of(cls, typed: str) -> "Word":
        quote = {"`": "`", '"': '"', "'": "'", "“": '"'}.get(typed[0], "")
        return cls(typed[1:-1] if quote else typed, quote)

    @classmethod
    def for_label(cls, label: object) -> "Word":
        """As a rule must spell it."""
        text = str(label)
        return cls(text, "" if re.fullmatch(r"[-\w.]+", text) else '"' if "'" in text else "'")

    @classmethod
    def for_column(cls, column: object) -> "Word":
        text = str(column)
        return cls(text, "" if text.isidentifier() and text not in ("score", "label") else "`")

    @property
    def number(self) -> float | None:
        is_number = not self.quote and _NUMBER.fullmatch(self.text)
        return float(self.text) if is_number and math.isfinite(float(self.text)) else None

    @property
    def share(self) -> float | None:
        """0.08 for 8%, and for 0.08."""
        if self.text.endswith("%") and Word(self.text[:-1], self.quote).number is not None:
            return float(Decimal(self.text[:-1]) / 100)
        return self.number

    def __str__(self) -> str:
        return f"{self.quote}{self.text}{self.quote}"


@dataclass(frozen=True)
class Statement:
    """A rule as it was written."""

    subject: Subject
    name: Word
    """The column, the label inside P(), or the subject's own word."""
    operator: str
    right: tuple[Word, ...]
    alternatives: tuple["Statement", ...] = ()
    """Further tests of the same column, joined with `or`."""

    @property
    def tests(self) -> tuple["Statement", ...]:
        return (replace(self, alternatives=()), *self.alternatives)

    @property
    def left(self) -> str:
        return f"P({self.name})" if self.subject == "probability" else str(self.name)

    @property
    def orders(self) -> bool:
        return self.operator[0] in "<>"

    def fault(self, cause: str) -> str:
        return f"approval rule {str(self)!r}: {cause}"

    def __str__(self) -> str:
        right = ", ".join(map(str, self.right))
        right = f"[{right}]" if self.operator.endswith("in") else right
        return " or ".join([f"{self.left} {self.operator} {right}", *map(str, self.alternatives)])


def parse(rules: object) -> tuple[Statement, ...]:
    """From None, one rule or several. A rule that is given twice counts once."""
    if rules is None:
        return ()
    several = isinstance(rules, Iterable) and not isinstance(rules, str | bytes | dict)
    given = rules if several and isinstance(rules, Iterable) else [rules]
    return tuple(dict.fromkeys(one if isinstance(one, Statement) else _parse(one) for one in given))


def _parse(rule: object) -> Statement:
    if not isinstance(rule, str):
        raise ReachsetError(
            f"approve holds a {type(rule).__name__}. Give each rule as text, such as "
            "'P(bad) < 0.08' or 'dti <= 0.5'."
        )
    if len(rule) > _LONGEST:
        raise ReachsetError(f"an approval rule is over {_LONGEST:,} characters long. Shorten it.")

    def refusal(cause: str) -> ReachsetError:
        return ReachsetError(f"approval rule {rule[:200]!r}: {cause}")

    first, rest = _first_test(rule.strip(), refusal)
    others = []
    while rest:
        other, rest = _first_test(rest, refusal)
        if not (first.subject == other.subject == "column" and other.name.text == first.name.text):
            raise refusal("or joins tests of one column, as in since >= 12 or since == -7.")
        others.append(other)
    return replace(first, alternatives=tuple(others))


def _first_test(text: str, refusal: Callable[[str], ReachsetError]) -> tuple[Statement, str]:
    """And the text after its `or`, if it has one."""
    if not (left := _LEFT.match(text)):
        raise refusal("it must begin with P(label), label, score or a column.")
    rest = text[left.end() :].lstrip()
    if not (sign := _OPERATOR.match(rest)):
        raise refusal(
            f"one of {', '.join(_OPERATORS)} must follow {left[0]!r}. Put a column's name in "
            "backticks if it has spaces or brackets, and a label in quotes."
        )
    operator = _SPELLINGS.get(sign[0], " ".join(sign[0].lower().split()))
    rest = rest[sign.end() :].lstrip()
    if operator not in _OPERATORS:
        meant = _SLIPS.get(operator, f"one of {', '.join(_OPERATORS)}")
        raise refusal(f"{operator} is not an operator. Write {meant}.")
    right = re.match(_LIST if operator.endswith("in") else _WORD, rest)
    joint = right and _OR.match(rest, right.end())
    if not right or (right.end() < len(rest) and not joint):
        raise refusal(_why_not_a_right_side(operator, rest))
    name = Word.of(left["label"] or left["name"])
    if name.quote and (name.quote == "`") == bool(left["label"]):
        raise refusal("backticks go round a column, and quotes round a label.")
    subject: Subject = "probability" if left["label"] else "column"
    if left["name"] in ("score", "label"):
        subject = "score" if left["name"] == "score" else "label"
    words = tuple(map(Word.of, re.findall(_WORD, right[0])))
    return Statement(subject, name, operator, words), rest[joint.end() :] if joint else ""


def _why_not_a_right_side(operator: str, rest: str) -> str:
    if _OPERATOR.search(re.sub(r"(?i)in\b", "", _OR.split(rest)[0])):
        return "a rule makes one comparison. Give each as a rule of its own; all must hold."
    if operator.endswith("in"):
        return f"{operator} needs a list such as [own, rent]. Put a label with spaces in quotes."
    if rest.startswith("["):
        return "a list needs the operator in or not in."
    if re.fullmatch(r"[-+]?[0-9][0-9., ]*", rest):
        return "write a number with a decimal point and no separator, such as 1200.5."
    return (
        f"one number, label or column must follow {operator}. Put a label with spaces in quotes, "
        "and such a column in backticks."
    )
