"""Heckman's (1979) two-step estimator."""

from dataclasses import replace

import numpy as np

from censel.errors import EstimationError
from censel.models.base import Estimate, Findings, Model
from censel.models.selection import SelectedSample
from censel.models.two_step import Stages, TwoStepEstimator, first_stage
from censel.numerics import jets
from censel.numerics.arrays import Array
from censel.numerics.jets import Jet
from censel.numerics.linear_algebra import weighted_gram
from censel.results.diagnostics import TwoStepDiagnostics
from censel.results.tables import Notice


class HeckmanTwoStep(TwoStepEstimator):
    """The control is the inverse Mills ratio m, and its coefficient lambda is rho sigma.

    With delta = m (m + index), a selected row's error has variance sigma^2 - lambda^2 delta.
    The last parameter, log sigma, solves that moment.
    """

    def __init__(self, model: Model, data: SelectedSample, outcome: Array) -> None:
        super().__init__(model, data, outcome, first_stage(model, data), controls=1)

    def controls(self, index: Jet) -> list[Jet]:
        return [jets.inverse_mills_ratio(index)]

    def estimate(self, weights: Array, start: Estimate | None = None) -> Estimate:
        estimate = super().estimate(weights, start)
        stages, own = estimate.detail, self.data.outcome.restrict(weights)
        if not own @ stages.residuals**2 > 1e-26 * (own @ self.outcome**2):
            message = "The regressors fit the observed outcomes exactly, so sigma is 0. Remove the term that does it."
            raise EstimationError("sigma_zero", ("model", "formula"), message)
        variance = own @ _variances(stages) / own.sum()
        return replace(estimate, parameters=np.append(estimate.parameters[:-1], 0.5 * np.log(variance)))

    def classical(self, estimate: Estimate) -> Array:
        """Heckman's covariance, with the block across equations that effects on selected means need."""
        stages: Stages = estimate.detail
        coefficient, delta = stages.coefficients[-1], _delta(stages)
        variance = max(np.exp(2 * estimate.parameters[-1]), coefficient**2)
        noise = self.data.outcome.restrict(self.sample.weights) * np.maximum(variance - coefficient**2 * delta, 0.0)
        own = stages.inverse_gram @ weighted_gram(stages.regressors, noise) @ stages.inverse_gram
        spill = np.zeros((self.layout.size - 1, len(self.first)))
        spill[self.first] = np.eye(len(self.first))
        spill[self.second] = coefficient * stages.inverse_gram @ self.through_index(stages.regressors * delta)
        covariance: Array = spill @ self.probit.bread(stages.probit) @ spill.T
        covariance[np.ix_(self.second, self.second)] += own
        return covariance

    def scores(self, estimate: Estimate) -> Array:
        scores = super().scores(estimate)
        scores[-1, self.data.outcome.rows] = _variances(estimate.detail) - np.exp(2 * estimate.parameters[-1])
        return scores

    def bread(self, estimate: Estimate) -> Array:
        bread, stages = super().bread(estimate), estimate.detail
        weights, coefficient = self.data.outcome.restrict(self.sample.weights), stages.coefficients[-1]
        mills, delta = stages.regressors[-1], _delta(stages)
        delta_slope = mills - delta * (2 * mills + stages.selection_index)
        pull = np.zeros(self.layout.size)
        pull[self.first] = self.through_index(2 * coefficient * stages.residuals * delta + coefficient**2 * delta_slope)
        pull[self.second[-1]] = 2 * coefficient * (weights @ delta)
        scale = 2 * np.exp(2 * estimate.parameters[-1]) * weights.sum()
        bread[-1] = pull @ bread / scale
        bread[-1, -1] = 1 / scale
        return bread

    def describe(self, estimate: Estimate, level: float | None) -> Findings:
        findings = super().describe(estimate, level)
        rho = estimate.parameters[-2] / np.exp(estimate.parameters[-1])
        findings.diagnostics["two_step"] = TwoStepDiagnostics(raw_rho=rho)
        if abs(rho) > 1:
            message = (
                f"The two steps give rho = {rho:.3f}, so it is truncated to {np.sign(rho):.0f} and sigma is set to "
                "|lambda|. This often comes from a weak exclusion or a misspecified equation."
            )
            findings.warnings.append(Notice(code="rho_truncated", message=message))
        return findings


def _delta(stages: Stages) -> Array:
    mills: Array = stages.regressors[-1]
    return mills * (mills + stages.selection_index)


def _variances(stages: Stages) -> Array:
    """Each selected row's unbiased estimate of sigma^2."""
    variances: Array = stages.residuals**2 + stages.coefficients[-1] ** 2 * _delta(stages)
    return variances
