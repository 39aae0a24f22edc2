"""An integer program, built one constraint at a time and solved by HiGHS.

SciPy also wraps HiGHS, as ``milp``, but highspy suits a daemon better. SciPy takes eight times the
memory and half a second to import, and has no documented way to keep HiGHS to one thread. Its
version 1.12 also holds the GIL throughout a search, which stops every other call.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import highspy
import numpy as np

from scheduler.model import limits

# A weighted sum, as pairs of a variable and its coefficient.
Terms = Iterable[tuple[int, float]]

# Any plan will do, so only this many branch-and-bound nodes go into finding a better one.
_IMPROVEMENT_NODES = 20


class ProgramTooLarge(Exception):
    """The program has passed the limit on constraints or on their coefficients."""


class Solution(NamedTuple):
    values: list[int] | None
    # If there are values, this says that they are optimal. If not, it says that none exist.
    proven: bool


class Program:
    def __init__(self) -> None:
        self._gains: list[float] = []
        self._upper_bounds: list[float] = []
        # The constraints' matrix is in compressed sparse row form.
        self._starts = [0]
        self._variables: list[int] = []
        self._coefficients: list[float] = []
        self._bounds: list[tuple[float, float]] = []
        self._infeasible = False

    def variable(self, most: float, gain: float = 0.0) -> int:
        """Add an integer from 0 to ``most``. The objective adds up each variable times its gain."""
        self._upper_bounds.append(most)
        self._gains.append(gain)
        return len(self._upper_bounds) - 1

    def require(self, terms: Terms, least: float = -math.inf, most: float = math.inf) -> None:
        """Add the constraint that a weighted sum is from ``least`` to ``most``."""
        merged: dict[int, float] = {}
        for variable, coefficient in terms:
            merged[variable] = merged.get(variable, 0) + coefficient
        if not merged:
            if not least <= 0 <= most:
                self._infeasible = True
            return
        self._variables += merged
        self._coefficients += merged.values()
        self._starts.append(len(self._variables))
        self._bounds.append((least, most))
        if (
            len(self._bounds) > limits.SEARCH_CONSTRAINTS
            or len(self._variables) > limits.SEARCH_COEFFICIENTS
        ):
            raise ProgramTooLarge

    def maximise(self, seconds: float) -> Solution:
        """Search for the optimal solution."""
        return self._run(self._gains, time_limit=seconds, mip_rel_gap=0.0)

    def improve(self, seconds: float) -> Solution:
        """Search briefly for a good solution, in a quarter of the time."""
        return self._run(
            self._gains, time_limit=seconds / 4, mip_max_nodes=_IMPROVEMENT_NODES, mip_rel_gap=0.0
        )

    def satisfy(self, seconds: float) -> Solution:
        """Search briefly for a good solution, and if there is none yet, for any solution."""
        found = self.improve(seconds)
        if found.values is not None or found.proven:
            return found
        return self._run([0.0] * len(self._gains), time_limit=seconds * 3 / 4)

    def _run(self, gains: list[float], **options: float) -> Solution:
        if self._infeasible:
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
        model.col_lower_, model.col_upper_ = [0.0] * len(gains), self._upper_bounds
        model.row_lower_ = [least for least, _ in self._bounds]
        model.row_upper_ = [most for _, most in self._bounds]
        model.integrality_ = [highspy.HighsVarType.kInteger] * len(gains)
        matrix = model.a_matrix_
        matrix.format_ = highspy.MatrixFormat.kRowwise
        matrix.start_, matrix.index_ = self._starts, self._variables
        matrix.value_ = self._coefficients
        return model
