"""Trees in a row's program: a variable for each leaf that the row can reach (Mišić, 2020)."""

import numpy as np

from reachset.actions import Spec
from reachset.arrays import Bools, Floats
from reachset.converted import TreeModel
from reachset.engines.mip.pieces import RowPieces
from reachset.engines.mip.row_program import RowProgram
from reachset.mip.program import Terms, total


class TreeProgram(RowProgram):
    def __init__(self, spec: Spec, pieces: RowPieces, leeway: float, model: TreeModel) -> None:
        super().__init__(spec, pieces, leeway)
        self._model = model
        self._levels: dict[int, tuple[int, Floats]] = {}
        self._splits: dict[tuple[int, bool], tuple[int, Terms]] = {}
        for position, column in enumerate(pieces.columns):
            for side, ends in enumerate(({"low": 0.0}, {"high": 0.0})):
                bound = self.by_piece(position, column.reach[:, side])
                self.program.require(total((1, column.change.terms), (-1, bound)), **ends)
            levels = pieces.shown_in(column)[:, 0].T
            for read, by_piece in zip(column.inputs.tolist(), levels, strict=True):
                self._levels[read] = position, by_piece
        self.margin, self.error_bound = {}, model.error_bound
        self.constant = model.intercept + pieces.shift
        self._leaves: list[int] = []
        trees, voting = len(model.roots) - 1, True
        for root in model.roots[:-1].tolist():
            voting &= bool(np.isin(self._add_tree(root), (-0.5 / trees, 0.5 / trees)).all())
        # A forest of pure leaves counts whole votes, which floats add without error.
        self.grain = voting / trees

    def _add_tree(self, root: int) -> Floats:
        """Returns the values of the leaves within reach."""
        leaves, forks = self._pruned(root)
        values = self._model.node_value[leaves]
        self.constant += float(values.min())
        if forks:
            reached = [self.program.variable(whole=False) for _ in leaves]
            self.program.require(dict.fromkeys(reached, 1.0), 1, 1)
            rises = zip(reached, (values - values.min()).tolist(), strict=True)
            self.margin.update((leaf, rise) for leaf, rise in rises if rise)
            self._leaves += reached
            for goes_left, first, middle, stop in forks:
                left = dict.fromkeys(reached[first:middle], 1.0)
                self.program.require(total((1, left), (-1, goes_left)), high=0)
                self.program.require(dict.fromkeys(reached[middle:stop], 1.0) | goes_left, high=1)
        return values

    def _pruned(self, root: int) -> tuple[list[int], list[tuple[Terms, int, int, int]]]:
        """The leaves within reach, in order; and for each fork, its test and its runs of leaves."""
        model, start = self._model, self.pieces.shown[0]
        leaves: list[int] = []
        forks: list[tuple[Terms, list[int]]] = []
        # A task is a node, with a bit mask of the pieces still open in each column; or the place
        # where a fork notes how many leaves have been met.
        tasks: list[tuple[int, dict[int, int]] | list[int]] = [(root, {})]
        while tasks:
            if isinstance(task := tasks.pop(), list):
                task.append(len(leaves))
                continue
            node, masks = task
            if (read := int(model.node_input[node])) < 0:
                leaves.append(node)
                continue
            right = int(model.node_right[node])
            if read not in self._levels:
                tasks.append((node + 1 if self._goes_left(node, start[read]) else right, masks))
                continue
            position = self._levels[read][0]
            mask, terms = self._split(node, read)
            still_open = masks.get(position, (1 << len(self.passed[position])) - 1)
            if not (still_open & mask and still_open & ~mask):
                tasks.append((node + 1 if still_open & mask else right, masks))
                continue
            forks.append((terms, marks := [len(leaves)]))
            tasks += [marks, (right, masks | {position: still_open & ~mask})]
            tasks += [marks, (node + 1, masks | {position: still_open & mask})]
        return leaves, [(terms, first, middle, stop) for terms, (first, middle, stop) in forks]

    def _goes_left(self, node: int, levels: Floats) -> Bools:
        passes, missing = levels <= self._model.node_test[node], levels < 0
        return np.asarray(passes if self._model.node_missing_left[node] else passes & ~missing)

    def _split(self, node: int, read: int) -> tuple[int, Terms]:
        """The pieces that go left at a node: as a bit mask, and as a sum that is 1 in them."""
        key = int(self._model.node_test[node]), bool(self._model.node_missing_left[node])
        if key not in self._splits:
            position, levels = self._levels[read]
            left = self._goes_left(node, levels)
            mask = int.from_bytes(np.packbits(left, bitorder="little").tobytes(), "little")
            self._splits[key] = mask, self.by_piece(position, left)
        return self._splits[key]

    def _rule_out_alike(self, values: Floats) -> bool:
        reached = [leaf for leaf in self._leaves if values[leaf] > 0.5]
        self.program.require(dict.fromkeys(reached, 1.0), high=len(reached) - 1)
        return True
