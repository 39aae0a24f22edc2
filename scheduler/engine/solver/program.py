"""An integer program, written down row by row and solved by HiGHS."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import highspy
import numpy as np

Terms = Iterable[tuple[int, float]]  # variables with their coefficients

# Any plan will do, so little search goes into making one better.
_POLISH_NODES = 20


class Solution(NamedTuple):
    values: list[int] | None
    # With values, that there are none better. Without, that there are none at all.
    proven: bool


class Program:
    def __init__(self) -> None:
        self._gains: list[float] = []
        self._most: list[float] = []
        self._starts = [0]
        self._variables: list[int] = []
        self._coefficients: list[float] = []
        self._bounds: list[tuple[float, float]] = []
        self._contradicted = False

    def variable(self, most: float, gain: float = 0.0) -> int:
        """A whole number from 0 to ``most``. The sum of the gains is made as large as can be."""
        self._most.append(most)
        self._gains.append(gain)
        return len(self._most) - 1

    def require(self, terms: Terms, least: float = -math.inf, most: float = math.inf) -> None:
        merged: dict[int, float] = {}
        for variable, coefficient in terms:
            merged[variable] = merged.get(variable, 0) + coefficient
        if not merged:
            self._contradicted |= not least <= 0 <= most
            return
        self._variables += merged
        self._coefficients += merged.values()
        self._starts.append(len(self._variables))
        self._bounds.append((least, most))

    def maximise(self, seconds: float) -> Solution:
        return self._run(self._gains, time_limit=seconds, mip_rel_gap=0.0)

    def improve(self, seconds: float) -> Solution:
        """Look briefly for a good solution, in a quarter of the time."""
        return self._run(
            self._gains, time_limit=seconds / 4, mip_max_nodes=_POLISH_NODES, mip_rel_gap=0.0
        )

    def satisfy(self, seconds: float) -> Solution:
        """Look briefly for a good solution; failing that, for any."""
        found = self.improve(seconds)
        if found.values is not None or found.proven:
            return found
        return self._run([0.0] * len(self._gains), time_limit=seconds * 3 / 4)

    def _run(self, gains: list[float], **options: float) -> Solution:
        if self._contradicted:
            return Solution(None, True)
        solver: Any = highspy.Highs()  # type: ignore[no-untyped-call]
        for name, value in {"output_flag": False, "threads": 1, **options}.items():
            solver.setOptionValue(name, value)
        solver.passModel(self._model(gains))
        solver.run()
        status = solver.getModelStatus()
        if solver.getInfo().primal_solution_status == highspy.kSolutionStatusFeasible:
            values = np.rint(solver.getSolution().col_value).astype(np.int64).tolist()
            return Solution(values, status == highspy.HighsModelStatus.kOptimal)
        return Solution(None, status == highspy.HighsModelStatus.kInfeasible)

    def _model(self, gains: list[float]) -> Any:
        model: Any = highspy.HighsLp()
        model.num_col_, model.num_row_ = len(gains), len(self._bounds)
        model.sense_ = highspy.ObjSense.kMaximize
        model.col_cost_ = gains
        model.col_lower_, model.col_upper_ = [0.0] * len(gains), self._most
        model.row_lower_ = [least for least, _ in self._bounds]
        model.row_upper_ = [most for _, most in self._bounds]
        model.integrality_ = [highspy.HighsVarType.kInteger] * len(gains)
        matrix = model.a_matrix_
        matrix.format_ = highspy.MatrixFormat.kRowwise
        matrix.start_, matrix.index_ = self._starts, self._variables
        matrix.value_ = self._coefficients
        return model
