"""DDIM (Song et al., 2021) and DDPM (Ho et al., 2020), for any denoiser and any ladder."""

from collections.abc import Callable

from torch import Tensor

from trajlib_models.trajweaver.schedule import noise_below, noised, signal

# A noisy trace and its level in; the clean one out.
type Denoiser = Callable[[Tensor, Tensor], Tensor]
type NoiseSource = Callable[[int], Tensor]  # Gives the noise for a step, by its number.


def sample(denoise: Denoiser, levels: Tensor, draw: NoiseSource, *, is_ancestral: bool) -> Tensor:
    """Go down the levels from pure noise. An ancestral sampler, DDPM, draws at every step."""
    noisy = draw(0)
    clean = denoise(noisy, levels[0])
    for step in range(1, len(levels)):
        upper = levels[step - 1]
        lower = levels[step]
        noise = (noisy - float(signal(upper).sqrt()) * clean) / float((1 - signal(upper)).sqrt())
        if is_ancestral:
            noise = noise_below(noise, draw(step), upper, lower)
        noisy = noised(clean, noise, lower)
        clean = denoise(noisy, lower)
    return clean
