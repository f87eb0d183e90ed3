"""repair.html: a repair's frontier, beside lowering the cut-off."""

from collections.abc import Mapping, Sequence
from typing import Any

from reachset.auditing import AuditResult
from reachset.repair import CAVEAT, RepairedClassifier
from reachset.report.cutoffs import locked_range, most_locked
from reachset.report.page import Source, render
from reachset.report.wording import cost, named_lines, percent


def remedies(
    candidates: Sequence[dict[str, Any]], lower: Sequence[dict[str, Any]]
) -> dict[str, dict[str, Any]]:
    """The unrepaired model's line and, if a repair was kept, that one's and a lower cut-off's.

    The cut-off is the highest that frees as many, or else the one that frees most.
    """
    shown = {"Unrepaired": candidates[0]}
    if repaired := next((line for line in candidates[1:] if line["chosen"]), None):
        shown["Repaired"], goal = repaired, most_locked(repaired)
        if lower:
            shown["Lower cut-off"] = min(
                lower, key=lambda line: (max(most_locked(line), goal), -line["threshold"])
            )
    return shown


class Frontier:
    """A fitted repair in words. `before` is an audit of the model that was refitted."""

    def __init__(self, repair: RepairedClassifier, before: AuditResult) -> None:
        self.repair, self.rows = repair, len(repair.held_out_)
        self.before = named_lines(before.summary())[0]
        candidates, lower = map(named_lines, (repair.frontier_, repair.cutoffs_))
        self.most = max(1, *map(most_locked, [*candidates, *lower]))
        """What a full bar stands for."""
        self.candidates = [
            _line(f"Candidate {one['candidate']}" if one["candidate"] else "Unrepaired", one)
            for one in candidates
        ]
        self.lower = [_line(f"Cut-off {percent(one['threshold'])}", one) for one in lower]
        self.unrepaired = self.candidates[0]
        self.chosen = next(line for line in self.candidates if line["chosen"])
        self.is_repaired = self.chosen is not self.unrepaired
        self.choices = [
            line | {"name": remedy} if remedy == "Repaired" else line
            for remedy, line in remedies(self.candidates, self.lower).items()
        ]

    def conclusion(self) -> str:
        old, new = self.unrepaired, self.chosen
        if self.is_repaired:
            return (
                f"The repair leaves {new['locked']} locked out in place of {old['locked']}, and "
                f"the AUC goes from {old['auc']} to {new['auc']}. The unrepaired model gives the "
                f"advised end points a mean chance of {new['advised_chance']} of the favorable "
                f"label, against {old['advised_chance']} for its own advice."
            )
        reason = "Nobody is locked out"
        if most_locked(old):
            reason = f"No candidate locks out fewer within {self.repair.max_auc_loss:g} of the AUC"
        return f"{reason}, so the model is refitted, but not repaired."


def _line(name: str, line: dict[str, Any]) -> dict[str, Any]:
    return line | {
        "name": name,
        "cutoff": percent(line["threshold"]),
        "approved": percent(line["approved_share"]),
        "bad_rate": percent(line["bad_rate"]),
        "auc": f"{line['auc']:.4f}",
        "advised_chance": percent(line["advised_chance"]),
        "locked": locked_range(line),
        "median_cost": cost(float(f"{line['median_cost']:.3g}")) or "–",
    }


def repair_page(
    frontier: Frontier,
    *,
    sources: Mapping[str, Source],
    settings: Mapping[str, str],
    libraries: Mapping[str, str],
    warnings: Sequence[str],
) -> str:
    return render(
        "repair.html",
        frontier=frontier,
        caveat=CAVEAT,
        sources=sources,
        settings=settings,
        libraries=libraries,
        warnings=warnings,
    )
