"""Learns how noisy a trip's receiver is from its fixes so far, and how long an error lasts."""

from typing import NamedTuple

from trajlib.config.kernel_settings import Tuning
from trajlib.core.jit import inlined

# The configured noise counts as this many fixes against what the trip itself shows.
PRIOR_FIXES = 8.0
REMEMBERED_FIXES = 40.0
# The nearest road is nearer than the true one, and only the error across it shows.
SIGMA_PER_SNAP = 1.5
LONGEST_SNAP_SIGMAS = 3.0
POOR_FIX_SIGMAS = 2.0  # A fix that owns to this much more noise says nothing of the others'.


class Noise(NamedTuple):
    """A running estimate."""

    sigma_m: float
    mean_snap_m: float
    fixes: float


@inlined
def first_noise(tuning: Tuning) -> Noise:
    """Give the estimate before any fix."""
    return Noise(tuning.gps_noise_m, tuning.gps_noise_m / SIGMA_PER_SNAP, PRIOR_FIXES)


@inlined
def updated_noise(tuning: Tuning, noise: Noise, own_sigma_m: float, snap_m: float) -> Noise:
    """Take in a fix's distance from the nearest road."""
    if own_sigma_m >= POOR_FIX_SIGMAS * noise.sigma_m:
        return noise
    fixes = min(noise.fixes + 1, REMEMBERED_FIXES)
    snap_m = min(snap_m, LONGEST_SNAP_SIGMAS * noise.sigma_m)
    mean_snap_m = noise.mean_snap_m + (snap_m - noise.mean_snap_m) / fixes
    least_m = tuning.least_noise_share * tuning.gps_noise_m
    return Noise(max(least_m, SIGMA_PER_SNAP * mean_snap_m), mean_snap_m, fixes)


@inlined
def error_memory(tuning: Tuning, elapsed_s: float) -> float:
    """Return the share of a fix's error that it has in common with a fix `elapsed_s` before."""
    kept = tuning.noise_memory_s / (tuning.noise_memory_s + elapsed_s)
    return (1 - tuning.least_novelty) * kept
