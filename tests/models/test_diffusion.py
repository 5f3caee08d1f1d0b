"""The noise, the objective and the samplers against closed forms, and the batch manager."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from trajlib.core import ragged
from trajlib_models.trajweaver import objective, schedule
from trajlib_models.trajweaver.batch_manager import BatchManager
from trajlib_models.trajweaver.contexts import ContextEmbedding
from trajlib_models.trajweaver.denoiser import Denoiser
from trajlib_models.trajweaver.gpu_unet import convert_to_float16
from trajlib_models.trajweaver.sampling import sample
from trajlib_models.trajweaver.settings import WeaverSettings
from trajlib_models.trajweaver.weaving import Weaver

SIGNAL = schedule.signal(torch.arange(schedule.LEVELS))
MEAN, DEVIATION = 0.7, 0.4


def normals(*shape, seed=0):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.manual_seed(seed))


def exact_denoiser(noisy, level):
    """The posterior mean, for traces drawn from one normal distribution."""
    share = SIGNAL[level]
    gain = share.sqrt() * DEVIATION**2 / (share * DEVIATION**2 + 1 - share)
    return MEAN + gain * (noisy - share.sqrt() * MEAN)


def test_the_schedule_is_the_papers():
    assert SIGNAL[[0, 19, 499]].tolist() == pytest.approx([0.9999, 0.99593, 1.41e-4], rel=5e-3)


def test_noise_drawn_downwards_has_the_forward_chains_joint_law():
    levels, count = schedule.ladder(6), 40_000
    noise, chain = normals(count), {}
    for level, beta in enumerate(schedule.BETAS):
        kept = ((1 - beta) * (1 - SIGNAL[level - 1])).sqrt() if level else 0
        chain[level] = noise = (kept * noise + beta.sqrt() * normals(count, seed=level + 1)) / (
            1 - SIGNAL[level]
        ).sqrt()
    drawn = [normals(count)]
    for step in range(1, len(levels)):
        drawn.append(
            schedule.noise_below(drawn[-1], normals(count, seed=step), *levels[step - 1 : step + 1])
        )
    exact = schedule.correlation(levels[:, None].maximum(levels), levels[:, None].minimum(levels))
    for noises in (drawn, [chain[int(level)] for level in levels]):
        torch.testing.assert_close(torch.stack(noises).cov(), exact, atol=0.025, rtol=0)


@given(st.integers(1, schedule.LEVELS))
def test_ddim_is_the_closed_form_for_normal_traces_at_any_number_of_steps(steps):
    levels, noise = schedule.ladder(steps), normals(5)
    share = SIGNAL[levels]
    variance = share * DEVIATION**2 + 1 - share
    growth = (share[1:] * share[:-1]).sqrt() * DEVIATION**2 + (
        (1 - share[1:]) * (1 - share[:-1])
    ).sqrt()
    gain = (growth / variance[:-1]).prod() * share[-1].sqrt() * DEVIATION**2 / variance[-1]
    found = sample(exact_denoiser, levels, lambda _: noise, is_ancestral=False)
    torch.testing.assert_close(found, MEAN + gain * (noise - share[0].sqrt() * MEAN))


def test_a_step_of_ddpm_is_hos():
    level, draws, seen = 200, normals(2, 7), []

    def denoise(noisy, level):
        seen.append(noisy)
        return exact_denoiser(noisy, level)

    sample(denoise, torch.tensor([level, level - 1]), draws.__getitem__, is_ancestral=True)
    beta, share = schedule.BETAS[level], SIGNAL[level]
    noise = (draws[0] - share.sqrt() * exact_denoiser(draws[0], level)) / (1 - share).sqrt()
    mean = (draws[0] - beta * noise / (1 - share).sqrt()) / (1 - beta).sqrt()
    torch.testing.assert_close(
        seen[1], mean + (beta * (1 - SIGNAL[level - 1]) / (1 - share)).sqrt() * draws[1]
    )


@pytest.mark.parametrize("is_ancestral", [False, True])
def test_both_samplers_reach_the_traces_distribution(is_ancestral):
    found = sample(
        exact_denoiser,
        schedule.ladder(500),
        lambda n: normals(20_000, seed=n),
        is_ancestral=is_ancestral,
    )
    assert [found.mean(), found.std()] == pytest.approx([MEAN, DEVIATION], abs=0.015)


@given(st.integers(0, schedule.LEVELS - 1))
def test_the_objectives_ask_for_the_noise_and_for_v(level):
    level, (clean, noise, guess) = torch.tensor(level), normals(3, 1, 4, 2)
    noisy, share, hidden = schedule.noised(clean, noise, level), SIGNAL[level], torch.ones(1, 4)
    v = (1 - share).sqrt() * (clean - guess) - share.sqrt() * noise
    for reading, answer in (
        (objective.as_noise(noisy, level), noise),
        (objective.round_guess(noisy, level, guess), v),
    ):
        torch.testing.assert_close(reading.clean(answer), clean)
        assert reading.loss(answer + 0.1, clean, hidden).item() == pytest.approx(0.01, rel=1e-3)


def slots(*shape):
    return {
        name: torch.randn(*shape, n)
        for name, n in (("facts", 1), ("guess", 2), ("xy", 2), ("clean", 2))
    } | {
        "mask": torch.ones(*shape, dtype=torch.long),
        "context": torch.zeros(*shape, 0, dtype=torch.long),
    }


def denoiser(**settings):
    net = Denoiser(WeaverSettings(**settings), 1, ContextEmbedding(()), None)
    for parameter in net.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    return net


@pytest.mark.parametrize("state", ["add", "concatenate", "none"])
def test_windows_are_evenly_staggered_and_carry_their_own_state(state):
    net, manager, calls = denoiser(state=state), BatchManager(5), []
    net.unet.register_forward_hook(
        lambda _, given, made: calls.append((given[1], given[3], made[1]))
    )
    for _ in range(7):
        loss = manager.loss(net, slots(2, 32))
    (_, _, earlier), _, (upper, held, made), (lower, handed, _) = calls[-4:]
    assert manager.windows["rung"].tolist() == [1, 1, 2, 2, 3, 3]
    assert (upper > lower).all()
    assert upper[:2].tolist() == [499, 499] and lower[-2:].tolist() == [0, 0]
    assert len(held) == (0 if state == "none" else 6)
    for before, now in zip(earlier, held, strict=True):
        assert not now[:2].any() and torch.equal(now[2:], before[:-2]) and not now.requires_grad
    assert all(a is b for a, b in zip(made, handed, strict=True))
    loss.backward()
    assert all(parameter.grad.any() for parameter in net.unet.parameters())


@given(st.lists(st.integers(1, 200), min_size=1, max_size=4))
def test_every_slot_is_read_from_a_window_that_holds_it_away_from_a_cut(sizes):
    offsets = ragged.offsets_of(sizes)
    weaver = Weaver(denoiser(), slots(sum(sizes)), offsets, 32)
    assert weaver.slot.flatten()[weaver.home].tolist() == list(range(sum(sizes)))
    assert (weaver.windows["mask"].flatten()[weaver.home] == 1).all()
    trip, slot = ragged.row_of_each(offsets), torch.arange(sum(sizes)).numpy()
    is_inner = (slot - offsets[trip] >= 4) & (offsets[trip + 1] - slot > 4)
    assert all(4 <= column < 28 for column in (weaver.home % 32)[is_inner])


def test_the_paper_preset_has_the_papers_size():
    with torch.device("meta"):
        unet = denoiser(preset="paper").unet
    everything, cells = (
        sum(p.numel() for p in part.parameters()) / 1e6 for part in (unet, unet.cells)
    )
    assert everything - cells == pytest.approx(43, rel=0.03)
    assert cells / (everything - cells) == pytest.approx(0.12, abs=0.02)


@pytest.mark.parametrize("state", ["add", "concatenate", "none"])
def test_the_float16_copy_gives_the_unets_answer_and_state(state):
    unet = denoiser(state=state).unet
    inputs = torch.randn(3, 32, unet.stages[0].closing[0].in_channels)
    arguments = inputs, torch.tensor([499, 200, 0]), torch.tensor([32, 20, 5])
    results = []
    with torch.inference_mode():
        for network in (unet, convert_to_float16(unet)):
            _, first_state = network(*arguments, [], goes_on=True)
            answer, next_state = network(*arguments, first_state, goes_on=True)
            results.append([answer, *(values.float() for values in next_state)])
    torch.testing.assert_close(*results, atol=0.01, rtol=0)


def test_the_float16_copy_resolves_positions_that_float16_rounds_together():
    unet = denoiser().unet
    stem = unet.stages[0].closing[0]
    with torch.no_grad():  # As a trained stem does, take the noisy position less the prior's.
        stem.weight[:, 0] *= 1000
        stem.weight[:, 1] = -stem.weight[:, 0]
    inputs = torch.zeros(2, 32, stem.in_channels)
    inputs[..., :2] = 3.0
    inputs[1, :, 0] += 5e-4  # A metre, in a city whose positions deviate by 2 km.
    assert torch.equal(*inputs.half())
    arguments = inputs, torch.zeros(2), torch.full((2,), 32), []
    with torch.inference_mode():
        expected, actual = (
            network(*arguments, goes_on=False)[0].diff(dim=0)
            for network in (unet, convert_to_float16(unet))
        )
    assert (actual - expected).norm() < 0.05 * expected.norm()


@pytest.mark.parametrize(
    ("trip_slots", "window_slots", "windows_per_rung"),
    [(55, 64, 16), (512, 512, 2), (5000, 512, 2), (None, 512, 2)],
)
def test_the_paper_presets_window_fits_the_trips(trip_slots, window_slots, windows_per_rung):
    settings = WeaverSettings(preset="paper")
    assert settings.get_window_slots(trip_slots) == window_slots
    assert settings.get_windows_per_rung(window_slots) == windows_per_rung
    assert WeaverSettings(preset="paper", window_slots=96).get_window_slots(trip_slots) == 96
