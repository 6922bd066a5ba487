"""Long work, cut into steps that can run anywhere and in any order."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

ResultT = TypeVar("ResultT", covariant=True)
Progress = Callable[[int, int], None]


class Plan(ABC, Generic[ResultT]):
    """A fit, comparison or simulation whose replications are still to run.

    A plan can be pickled, and so can what its steps return. A step's numbers
    depend on the plan and the step alone, so the result is the same however
    the steps are shared out. Steps cost about the same as one another.
    """

    steps: int
    replications: int

    @abstractmethod
    def run(self, step: int) -> Any:
        """Run one of the steps 0 to ``steps`` - 1."""

    @abstractmethod
    def finish(self, parts: Sequence[Any]) -> ResultT:
        """The result, from what every step returned, in step order."""

    def complete(self, progress: Progress | None = None) -> ResultT:
        """Run everything here, telling ``progress`` the replications done and their total."""
        parts = []
        for step in range(self.steps):
            parts.append(self.run(step))
            if progress:
                progress(self.replications * (step + 1) // self.steps, self.replications)
        return self.finish(parts)
