"""Opens the device that a model was given, and says what it can do."""

import functools
import logging

import torch

from trajlib.core.errors import TrajlibError

log = logging.getLogger(__name__)

CPU_POINTS = 50_000
MOST_GPU_POINTS = 1_000_000
BYTES_PER_POINT = 16_000  # Generous for the `cpu` presets. A larger model finds out by halving.


def open_device(name: str) -> torch.device:
    """Open `auto`, `gpu` or a device by torch's name for it.

    Only `auto` may end on the CPU, since falling back would make the night late silently.
    """
    if name in ("auto", "gpu"):
        return _first_working_card(is_required=name == "gpu")
    device = torch.device(name)
    if device.type == "cuda" and (fault := _fault_of(device.index or 0)):
        raise TrajlibError(
            f"The model was given the GPU {name}, but {fault}. "
            "Check the driver and the discovery script, or set `device: cpu`."
        )
    return device


def _first_working_card(*, is_required: bool) -> torch.device:
    for card in range(torch.cuda.device_count()):
        if (fault := _fault_of(card)) is None:
            return torch.device("cuda", card)
        log.warning("The GPU cuda:%d is passed over: %s", card, fault)
    return open_device("cuda:0" if is_required else "cpu")


def _fault_of(card: int) -> str | None:
    """Run one small kernel, since torch also counts cards that its build has no code for."""
    if card >= torch.cuda.device_count():
        return f"torch sees {torch.cuda.device_count()} here"
    try:
        torch.ones(2, device=torch.device("cuda", card)).sum().item()
    except (RuntimeError, AssertionError) as error:  # The second, from a build with no CUDA.
        return f"torch cannot run on it ({str(error).strip().splitlines()[0]})"
    return None


def is_card(device: torch.device) -> bool:
    """Tell a GPU, which wants few and large calls, from the CPU, which wants them in its cache."""
    return device.type != "cpu"


def points_at_a_time(device: torch.device, share: float) -> int:
    """Size batches by this task's share of the card's memory, which Spark does not divide."""
    if device.type != "cuda":
        return CPU_POINTS
    memory_bytes = torch.cuda.get_device_properties(device).total_memory * share
    return int(min(memory_bytes / 2 / BYTES_PER_POINT, MOST_GPU_POINTS))


@functools.cache
def _has_bfloat16(kind: str) -> bool:
    if kind == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return kind == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def in_bfloat16(device: torch.device, *, enabled: bool) -> torch.autocast:
    """Do matrix products in bfloat16, if the hardware has instructions for that."""
    kind = "cuda" if is_card(device) else "cpu"
    return torch.autocast(kind, torch.bfloat16, enabled and _has_bfloat16(device.type))
