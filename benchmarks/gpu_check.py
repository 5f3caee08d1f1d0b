"""Trains each model briefly on a GPU, compares its points with the CPU's, and profiles it.

It runs on the simulated city, so it needs no Java, network or outside data.
"""

import argparse
import dataclasses
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import paper_size
import torch
from torch.profiler import DeviceType, profile

import trajlib
from trajlib.core import geo
from trajlib.learning.comparison import Case
from trajlib.learning.registry import Choice
from trajlib.recovery.queries import on_grid
from trajlib.recovery.recoverer import Recoverer
from trajlib.recovery.rows import Answer
from trajlib.simulate import city
from trajlib.simulate.history import SimulatedHistory
from trajlib_models.common.devices import open_device
from trajlib_models.training.brief import train_briefly
from trajlib_models.training.validation import Validation

MODELS = ("routetiming", "grftrajrec", "trajweaver")
STEP_US = 15_000_000
# Rounding can tip a choice between two routes, so the odd point may differ by much.
AGREEING_SHARE = 0.99
AGREEING_M = 1.0
KERNELS_SHOWN = 5


def timed[Result](work: Callable[[], Result]) -> tuple[Result, float]:
    """Give some work's result and its wall seconds."""
    start = time.perf_counter()
    result = work()
    return result, time.perf_counter() - start


def profiled(work: Callable[[], object]) -> dict[str, Any]:
    """Give the seconds that the card is busy with some work, and its costliest kernels'."""
    with profile(acc_events=True) as profiler:
        work()
    kernels = [row for row in profiler.key_averages() if row.device_type == DeviceType.CUDA]
    kernels.sort(key=lambda row: -row.device_time_total)
    return {
        "card_busy_s": round(sum(row.device_time_total for row in kernels) / 1e6, 4),
        "launches": sum(row.count for row in kernels),
        "kernels_s": {
            row.key[:80]: round(row.device_time_total / 1e6, 4) for row in kernels[:KERNELS_SHOWN]
        },
    }


def check_model(
    name: str, history: SimulatedHistory, device: str, steps: int, trips: int
) -> dict[str, Any]:
    """Train a model on the device, then recover the same trips there and on one core."""
    on_card = dataclasses.replace(history.setup, device=device)
    statistics = train_briefly(name, on_card, history, 1).stored  # Compiles the kernels too.
    model, training_s = timed(lambda: train_briefly(name, on_card, history, steps, statistics))
    day = history.days[-1]
    dense = day.take(np.arange(trips) % day.trips.size)
    sparse = Case("random", 8).of(dense.trips)
    queries = on_grid(sparse, STEP_US)
    figures: dict[str, Any] = {
        "training_steps_per_s": round(steps / training_s, 1),
        "mean_vs_linear": Validation(history, 1).scores(model)["mean_vs_linear"],
    }
    answers: list[Answer] = []
    for where, setup in (("cpu", history.setup), ("card", on_card)):
        recoverer = Recoverer(Choice(name, model.as_stored()).build(setup), setup)

        def recover(recoverer: Recoverer = recoverer) -> Answer:
            return recoverer.answer(sparse, queries, dense.context)

        recover()
        answer, seconds = timed(recover)
        answers.append(answer)
        figures[f"{where}_trips_per_s"] = round(trips / seconds)
    apart_m = geo.distances_m(*answers[0].positions[:2], *answers[1].positions[:2])
    figures |= {
        "failed_trips": len(answers[1].errors),
        "agreeing_share": round(float((apart_m < AGREEING_M).mean()), 5),
        "mean_apart_m": round(float(apart_m.mean()), 4),
    }
    is_right = (
        not figures["failed_trips"]
        and figures["agreeing_share"] >= AGREEING_SHARE
        and figures["mean_vs_linear"] < 1
    )
    return figures | {"is_right": is_right, "recovery_s": round(seconds, 3)} | profiled(recover)


def main() -> int:
    """Write the figures, and fail if a model is wrong on the card."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="gpu", help="default: the first card that works")
    parser.add_argument("--json", type=Path, default=Path("build/gpu-check.json"))
    parser.add_argument("--steps", type=int, default=200, help="of training")
    parser.add_argument("--trips", type=int, default=6000, help="to recover")
    parser.add_argument("--traces", type=int, default=100, help="for the paper-sized trajweaver")
    options = parser.parse_args()
    began = time.perf_counter()
    device = open_device(options.device)
    torch.set_num_threads(1)  # As in a Spark task.
    with tempfile.TemporaryDirectory() as folder:
        city.write_city(Path(folder, "roads.osm.pbf"))
        history = SimulatedHistory(trajlib.read_roads(Path(folder, "roads.osm.pbf")))
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    figures: dict[str, Any] = {"card": card, "torch": torch.__version__}
    for name in MODELS:
        figures[name] = check_model(name, history, str(device), options.steps, options.trips)
        print(name, json.dumps(figures[name]), flush=True)
    figures["paper_size"] = paper_size.measure_paper_size(device, options.traces)
    print("paper_size", json.dumps(figures["paper_size"]))
    figures["whole_s"] = round(time.perf_counter() - began)
    options.json.parent.mkdir(parents=True, exist_ok=True)
    options.json.write_text(json.dumps(figures, indent=2))
    wrong = [name for name in MODELS if not figures[name]["is_right"]]
    print(f"Wrote {options.json}. Wrong on {card}: {', '.join(wrong) or 'none'}.")
    return bool(wrong)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except trajlib.TrajlibError as error:
        sys.exit(str(error))
