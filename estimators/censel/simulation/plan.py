"""Run each design's rivals on its samples. A sample depends only on the seed, the design's position and its number."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from censel.comparison.rivals import Rival, common_target, standard_rivals
from censel.data.frame import Frame
from censel.data.table import Table, TableLike, as_table
from censel.errors import CenselError, LimitError, SpecError, quoted, suggestion
from censel.inference.covariance import analytic_covariance, degrees_of_freedom
from censel.inference.options import seed_or_fresh
from censel.inference.predictor import Predictor
from censel.inference.uncertainty import critical_value
from censel.limits import MAX_SIMULATED_ESTIMATES
from censel.numerics.arrays import Array, Mask
from censel.numerics.jets import Jet
from censel.plan import Plan, Progress
from censel.simulation import performance as record
from censel.simulation.designs import Design, LikeMyData, World
from censel.simulation.schemas import SimulationResult, SimulationSpec, Summary

ROWS_PER_STEP = 10_000
MOST_PER_STEP = 25


class Outcomes(NamedTuple):
    """One rival's records in a step, one replication to a line."""

    records: Array
    failures: Counter[str]


class SimulationPlan(Plan[SimulationResult]):
    def __init__(self, spec: SimulationSpec, table: Table | None) -> None:
        if table is not None and not any(isinstance(design, LikeMyData) for design in spec.designs):
            raise SpecError("unused_data", ("data",), "Only a 'like_my_data' design uses 'data'. Leave it out.")
        self._spec, self._table, self._seed = spec, table, seed_or_fresh(spec.seed)
        self._blocks: list[tuple[int, range]] = []
        estimates = 0
        for position in range(len(spec.designs)):
            world = self._world(position)
            estimates += spec.replications * len(world.truths) * len(self._rivals(position, world))
            if estimates > MAX_SIMULATED_ESTIMATES:
                message = f"Replications times estimators and terms may total {MAX_SIMULATED_ESTIMATES:,}."
                raise LimitError("simulation_too_large", ("replications",), message)
            size, numbers = min(MOST_PER_STEP, max(1, ROWS_PER_STEP // world.rows)), range(spec.replications)
            self._blocks += [(position, numbers[start : start + size]) for start in numbers[::size]]
        self.steps, self.replications = len(self._blocks), spec.replications * len(spec.designs)

    def _generator(self, *key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=key))

    def _world(self, position: int) -> World:
        return self._spec.designs[position].world(self._table, self._generator(position), ("designs", position))

    def _rivals(self, position: int, world: World) -> list[Rival]:
        rivals = {rival.name: rival for rival in standard_rivals(world.model)}
        chosen = dict.fromkeys(self._spec.designs[position].estimators or rivals)
        for name in chosen:
            if name not in rivals:
                message = f"This design has no estimator {quoted(name)}. {suggestion(name, rivals)}"
                raise SpecError("unknown_estimator", ("designs", position, "estimators"), message)
        return [rivals[name] for name in chosen]

    def run(self, step: int) -> list[Outcomes]:
        position, numbers = self._blocks[step]
        world = self._world(position)
        rivals, width = self._rivals(position, world), record.FIRST_ESTIMATE + 2 * len(world.truths)
        outcomes = [Outcomes(np.full((len(numbers), width), np.nan), Counter()) for _ in rivals]
        for line, number in enumerate(numbers):
            table = world.draw(self._generator(position, number))
            frame = Frame(table)
            frame = frame.where(~frame.missing(world.model.equation().regressors, ("data",)))
            observed = world.model.observed_rows(frame)
            for rival, (records, failures) in zip(rivals, outcomes, strict=True):
                try:
                    self._measure(rival, frame, observed, list(world.truths), records[line])
                except CenselError as error:
                    records[line, record.STATUS] = record.FAILED
                    failures[error.code] += 1
        return outcomes

    def _measure(self, rival: Rival, frame: Frame, observed: Mask, terms: list[str], line: Array) -> None:
        estimator = rival.model.prepare(rival.sample(frame.table, None, None, None))
        estimate, layout = estimator.estimate(estimator.sample.weights), estimator.layout
        line[record.STATUS] = record.BOUNDARY if estimate.held else record.USED
        if estimate.held:
            return
        covariance = analytic_covariance(
            estimator, estimate, "classical" if rival.model.has_classical_errors else "robust"
        )
        natural, key = layout.to_natural @ estimate.parameters, layout.indices[0].key
        for at, term in enumerate(terms):
            if term in layout.designs[key].terms and (key, term) not in estimator.unidentified():
                position = layout.position(key, term)
                line[record.FIRST_ESTIMATE + at] = natural[position]
                variance = layout.to_natural[position] @ covariance @ layout.to_natural[position]
                line[record.FIRST_ESTIMATE + len(terms) + at] = np.sqrt(max(variance, 0.0))
        line[record.CRITICAL_VALUE] = critical_value(self._spec.confidence_level, degrees_of_freedom(estimator))
        target = common_target(estimator.model, "latent")
        if target.has_level:
            predictor = Predictor.of(estimator, estimator.constants(estimate))
            equations = predictor.inputs(target)[0].items()
            indices = {key: Jet(natural[equation.block] @ equation.matrix(frame)) for key, equation in equations}
            predictions = predictor.evaluate(target, indices, frame).value
            line[record.MEAN] = predictions.sum() / len(predictions)
            if observed.any():
                line[record.MEAN_OVER_OBSERVED] = predictions @ observed / np.count_nonzero(observed)
        line[record.OBSERVED_SHARE] = np.count_nonzero(observed) / len(observed)

    def finish(self, parts: Sequence[list[Outcomes]]) -> SimulationResult:
        by_design: dict[int, list[list[Outcomes]]] = {}
        for (position, _), part in zip(self._blocks, parts, strict=True):
            by_design.setdefault(position, []).append(part)
        summaries = []
        for position, steps in by_design.items():
            world = self._world(position)
            for rival, outcomes in zip(self._rivals(position, world), zip(*steps, strict=True), strict=True):
                records = np.vstack([outcome.records for outcome in outcomes])
                failures = sum((outcome.failures for outcome in outcomes), Counter[str]())
                is_probability = common_target(rival.model, "latent").is_probability
                for at, (term, truth) in enumerate(world.truths.items()):
                    figures = record.performance(records, at, truth, is_probability)
                    name = {"design": position, "estimator": rival.name, "term": term, "true_value": truth}
                    summaries.append(Summary(**name, **figures, failures=dict(failures)))  # type: ignore[arg-type]
        return SimulationResult(
            designs=self._spec.designs,
            replications=self._spec.replications,
            seed=self._seed,
            confidence_level=self._spec.confidence_level,
            summaries=summaries,
        )


def plan_simulation(spec: SimulationSpec, table: Table | None = None) -> Plan[SimulationResult]:
    return SimulationPlan(spec, table)


def simulate(
    *designs: Design, data: "TableLike | None" = None, progress: Progress | None = None, **options: Any
) -> SimulationResult:
    """Run a Monte Carlo study. The options are the fields of ``SimulationSpec``."""
    spec = SimulationSpec.model_validate({"designs": designs, **options})
    return plan_simulation(spec, None if data is None else as_table(data)).complete(progress)
