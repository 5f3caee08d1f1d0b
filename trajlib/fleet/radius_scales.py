"""Scales an untrained model's radii to hold 90% of a date's hidden fixes, at every gap length.

A radius has two parts in quadrature, and each has its own scale. Hidden fixes in short gaps measure
the receiver's noise, which says nothing of how far a vehicle strays in a long gap.
"""

from typing import Any, NamedTuple

import numpy as np

from trajlib.core.arrays import Floats, Records

COVERAGE = 0.9
KNOTS_LOG_S = np.log(2.0) * np.arange(-1, 12)  # Gaps from half a second to half an hour.
# The log scales have a Gaussian prior, with these standard deviations: of the noise's scale, of the
# fleet's level of motion, and of the motion at one gap length around that level. The last is
# correlated over this range of log gap. Where nothing was hidden, the scale returns to the level.
# They were chosen on the fleets of benchmarks/fit_radius.py, in 17 sampling patterns.
NOISE_PRIOR_SD = 0.2
LEVEL_PRIOR_SD = 0.1
BAND_PRIOR_SD = 0.15
BAND_CORRELATION_LOG_S = 1.0
# Beyond this mean log scale, 1.5 times either way, the fleet is unlike the cars that the law was
# fitted to, as walkers are. The prior of its level then widens by the excess.
MAX_TYPICAL_LOG_SCALE = 0.4
# The log likelihood of a hidden fix per unit of pinball loss. It would be about 4 for independent
# errors, but the errors within a trip are correlated.
LIKELIHOOD_WEIGHT = 3.0
# Close fixes share their error, so hidden ones understate it. The noise is never taken to be less
# than this share of `gps_noise_m`: by default a radius of 4 m, that of a good receiver.
MIN_NOISE_SCALE = 0.25
# Beside an outage, only fixes at its very ends can be hidden. They say little of its middle.
END_SHARE = 0.15
# The solver's settings: its rounds, its largest step in a log scale, the residual below which the
# loss is quadratic, and a floor that keeps the log of an error finite.
ROUND_COUNT = 40
MAX_LOG_STEP = 0.5
SMOOTHING = 0.05
MIN_ERROR_M = 0.5


class RadiusScales(NamedTuple):
    """The logs of the noise's scale, and of the motion's scale at each of KNOTS_LOG_S."""

    noise_radius_m: float  # The noise's part of an unscaled radius.
    log_noise_scale: float
    log_motion_scale: Floats

    @classmethod
    def fit(cls, hidden: Records) -> RadiusScales:
        """Regress the 90th percentile of the log error, by reweighted Gauss-Newton steps."""
        is_inner = np.abs(hidden["share"] - 0.5) < 0.5 - END_SHARE
        # A copy's last gap is cut short by its end. Such gaps would be the shortest of a periodic
        # feed's sample, and the scale of a vehicle that is stopping would pass to the feed's own.
        hidden = hidden[is_inner & ~hidden["is_last_gap"] & (hidden["radius_m"] > 0)]
        noise_radius_m = float(hidden["noise_radius_m"].max(initial=0))
        sq_noise, sq_motion = _split_sq_radii(hidden["radius_m"], noise_radius_m)
        log_error = np.log(np.maximum(hidden["error_m"], MIN_ERROR_M))
        log_gap = np.log(hidden["gap_s"])
        basis = np.column_stack(
            [np.interp(log_gap, KNOTS_LOG_S, row) for row in np.eye(len(KNOTS_LOG_S))]
        )
        log_scales = np.zeros(1 + len(KNOTS_LOG_S))  # The noise's, then the motion's.
        mean_basis = basis.sum(0) / max(len(basis), 1)
        for _ in range(ROUND_COUNT):
            covariance = _build_prior_covariance(float(mean_basis @ log_scales[1:]))
            precision = np.linalg.inv(covariance) / LIKELIHOOD_WEIGHT
            scaled_sq_noise = sq_noise * np.exp(2 * log_scales[0])
            sq_radius = scaled_sq_noise + sq_motion * np.exp(2 * basis @ log_scales[1:])
            excess = log_error - np.log(sq_radius) / 2
            noise_share = scaled_sq_noise / sq_radius
            jacobian = np.c_[noise_share, basis * (1 - noise_share)[:, None]]
            # Hunter and Lange's (2000) quadratic bound on the pinball loss.
            weight = 1 / (2 * np.maximum(np.abs(excess), SMOOTHING))
            gradient = jacobian.T @ (weight * excess + COVERAGE - 0.5) - precision @ log_scales
            hessian = (jacobian.T * weight) @ jacobian + precision
            if log_scales[0] <= np.log(MIN_NOISE_SCALE) and gradient[0] < 0:
                # The noise's scale is at its bound, so the step is over the motion's alone.
                gradient[0] = hessian[0, 1:] = hessian[1:, 0] = 0
            log_scales += np.linalg.solve(hessian, gradient).clip(-MAX_LOG_STEP, MAX_LOG_STEP)
            log_scales[0] = max(log_scales[0], np.log(MIN_NOISE_SCALE))
        log_scales = log_scales.round(4)
        return cls(noise_radius_m, float(log_scales[0]), log_scales[1:])

    def scale_radii(self, radius_m: Floats, gap_s: Floats) -> Floats:
        """Return the calibrated radii of inferred points, which lie in gaps of `gap_s`."""
        sq_noise, sq_motion = _split_sq_radii(radius_m, self.noise_radius_m)
        log_motion_scale = np.interp(np.log(gap_s), KNOTS_LOG_S, self.log_motion_scale)
        sq_noise *= np.exp(2 * self.log_noise_scale)
        return np.sqrt(sq_noise + sq_motion * np.exp(2 * log_motion_scale))


def _split_sq_radii(radius_m: Floats, noise_radius_m: float) -> tuple[Floats, Floats]:
    """Return the noise's and the motion's parts of each squared radius."""
    sq_radius = radius_m**2
    sq_noise = np.minimum(sq_radius, noise_radius_m**2)
    return sq_noise, sq_radius - sq_noise


def _build_prior_covariance(mean_log_scale: float) -> Floats:
    """Return the covariance of the log scales: the noise's first, then the motion's by knot."""
    distance = np.abs(KNOTS_LOG_S[:, None] - KNOTS_LOG_S) / BAND_CORRELATION_LOG_S
    level_sd = LEVEL_PRIOR_SD + max(abs(mean_log_scale) - MAX_TYPICAL_LOG_SCALE, 0)
    motion = level_sd**2 + BAND_PRIOR_SD**2 * np.exp(-distance)
    covariance = np.pad(motion, (1, 0))
    covariance[0, 0] = NOISE_PRIOR_SD**2
    return covariance


def holdout_figures(hidden: Records | None, *, is_scaled: bool) -> dict[str, Any]:
    """Give a date's holdout columns of `runs`."""
    if hidden is None:
        return {"holdout_fixes": 0}
    radius_m = hidden["radius_m"].copy()
    if is_scaled:  # Each half is judged by the other's scales, or the share could never be wrong.
        is_odd = hidden["seed"] >> 4 & 1 == 1
        for half in (is_odd, ~is_odd):
            scales = RadiusScales.fit(hidden[~half])
            radius_m[half] = scales.scale_radii(radius_m[half], hidden["gap_s"][half])
    error_m = float(hidden["error_m"].mean())

    def over(rival: str) -> float | None:
        rival_m = float(hidden[rival].mean())
        return round(error_m / rival_m, 4) if rival_m > 0 else None

    is_within = (hidden["error_m"] <= radius_m)[~np.isnan(radius_m)]
    return {
        "holdout_fixes": len(hidden),
        "holdout_error_m": round(error_m, 2),
        "holdout_vs_linear": over("linear_m"),
        "holdout_vs_hmm": over("hmm_m"),
        "holdout_within_radius90": round(float(is_within.mean()), 4) if len(is_within) else None,
    }


def scales_by_day(samples: dict[int, Records]) -> dict[int, RadiusScales]:
    """Fit each day's."""
    return {day: RadiusScales.fit(hidden) for day, hidden in samples.items()}
