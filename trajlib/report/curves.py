"""The pages of `trajlib train` and `trajlib evaluate`."""

import itertools
import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd
from bokeh.models import FactorRange

from trajlib.core.errors import TrajlibError
from trajlib.report import charts, wording
from trajlib.report.pages import Drawing, Tip, render, save_page

log = logging.getLogger(__name__)

AIMED_COVERAGE = 0.9
SLANT_RADIANS = 0.7


class Metric(NamedTuple):
    """A score, as a chart's heading and its axis name it."""

    heading: str
    label: str


OF_TRAINING = {
    "mean_vs_linear": Metric("Validation error over that of straight lines", "Error ratio"),
    "loss": Metric("Training loss", "Loss"),
    "within_radius90": Metric(
        "Share of hidden fixes within their radius, before calibration", "Within radius"
    ),
}
OF_EVALUATION = {
    "hidden_mean_m": Metric("Mean distance to the hidden fixes", "Error, m"),
    "mean_vs_linear": Metric("That distance over straight lines'", "Error ratio"),
    "accuracy": Metric("Share of points on the right edge", "Right edge"),
    "f1": Metric("F1 of the route's edges", "F1"),
}


def training_page(info: Mapping[str, Any]) -> str:
    """Draw each check of a version's training. Older versions lack baselines and the kept check."""
    checks = pd.DataFrame(info["progress"]["curve"]).astype(float)
    kept = info["progress"].get("kept_check")
    own = f"{info['model']}@{info['version']}"
    baselines = {
        f"{name}, promoted before" if "@" in name else name: scores
        for name, scores in info.get("baselines", {}).items()
    }
    colours = dict(zip(baselines, itertools.cycle([charts.GREEN, charts.PINK]), strict=False))
    drawings = {metric: _training_curve(checks, metric, kept) for metric in OF_TRAINING}
    for name, scores in baselines.items():
        _add_baseline(drawings["mean_vs_linear"], checks, name, scores, colours[name])
    drawings["within_radius90"].figure.hspan(y=[AIMED_COVERAGE], color="black", line_dash="dotted")

    key = {own: charts.BLUE} | colours
    labels = {"seconds": "Seconds", "mean_m": "Error, m"} | _labels(OF_TRAINING)
    table = _as_text(checks, labels)
    if kept is not None:
        key["The check that was kept"] = charts.RED
        table["Kept"] = ["kept" if check == kept else "" for check in checks.index]
    return render(
        "curves.html",
        drawings,
        title=f"Training of {own} for {info['city']}",
        summary=None if kept is None else _summary(checks.loc[kept], baselines),
        headings=_headings(OF_TRAINING),
        key=key,
        table=table,
    )


def _training_curve(checks: pd.DataFrame, metric: str, kept: int | None) -> Drawing:
    label = OF_TRAINING[metric].label
    drawn = charts.chart("seconds", label)
    drawn.x_range.start = 0
    drawn.y_range.range_padding = 0.2  # Room for the ring.
    charts.add_curve(drawn, checks["seconds"], checks[metric], charts.BLUE)
    tips = []
    for check, (seconds, value) in checks[["seconds", metric]].dropna().iterrows():
        when = f"After {wording.duration(seconds)}{': the check that was kept' * (check == kept)}"
        tips.append(Tip(seconds, value, f"{when}\n{label}: {value:.4g}"))
        if check == kept:
            ring = {"size": 16, "fill_color": None, "line_color": charts.RED, "line_width": 3}
            drawn.scatter([seconds], [value], name=f"kept_{metric}", **ring)
    return Drawing(drawn, tips)


def _add_baseline(
    drawing: Drawing, checks: pd.DataFrame, name: str, scores: Mapping[str, float], colour: str
) -> None:
    ratio = scores["mean_vs_linear"]
    span_s = [0, checks["seconds"].max()]
    drawing.figure.line(span_s, [ratio] * 2, color=colour, line_width=2, line_dash="dashed")
    text = f"{name}\nError ratio: {ratio:.4g}"
    drawing.tips.extend(Tip(span_s[1] * step / 40, ratio, text) for step in range(41))


def _summary(kept: pd.Series, baselines: Mapping[str, Mapping[str, float]]) -> str:
    others = "; ".join(f"{name}: {scores['mean_m']:,.1f} m" for name, scores in baselines.items())
    return (
        f"The weights from {wording.duration(kept['seconds'])} were kept. They miss by a mean "
        f"{wording.number(kept['mean_m'], 1)} m on the curve's trips"
        + (f" ({others})." if others else ".")
    )


def evaluation_page(city: str, rows: Sequence[Mapping[str, Any]]) -> str:
    """Draw each method's scores against the way of thinning."""
    scores = pd.DataFrame(rows)
    colours = itertools.cycle([charts.GREY, charts.ORANGE, charts.GREEN, charts.BLUE])
    key = dict(zip(scores["method"].unique(), colours, strict=False))
    scores[["pattern", "rate"]] = [case.partition("-")[::2] for case in scores["case"]]
    scores = scores.sort_values(["pattern", "rate"], key=_rising, kind="stable")
    return render(
        "curves.html",
        {name: _by_case(scores, name, key) for name in OF_EVALUATION if name in scores},
        title=f"Evaluation for {city}",
        summary=None,
        headings=_headings(OF_EVALUATION),
        key=key,
        table=_as_text(scores, {"case": "Case", "method": "Method"} | _labels(OF_EVALUATION)),
    )


def _by_case(scores: pd.DataFrame, metric: str, colours: Mapping[str, str]) -> Drawing:
    label = OF_EVALUATION[metric].label
    cases = FactorRange(*scores["case"].unique())
    drawn = charts.chart("pattern, and one fix kept in", label, x_range=cases)
    drawn.xaxis.major_label_orientation = SLANT_RADIANS
    drawn.y_range.start = 0
    known = scores.dropna(subset=metric)
    for (method, _), own in known.groupby(["method", "pattern"]):
        charts.add_curve(drawn, own["case"], own[metric], colours[method])
    tips = [
        Tip(case, value, f"{method}, {case}\n{label}: {value:.4g}")
        for case, method, value in known[["case", "method", metric]].itertuples(index=False)
    ]
    return Drawing(drawn, tips)


def _rising(column: pd.Series) -> pd.Series:
    return pd.to_numeric(column, errors="coerce") if column.name == "rate" else column


def _headings(metrics: Mapping[str, Metric]) -> dict[str, str]:
    return {name: metric.heading for name, metric in metrics.items()}


def _labels(metrics: Mapping[str, Metric]) -> dict[str, str]:
    return {name: metric.label for name, metric in metrics.items()}


def _as_text(rows: pd.DataFrame, labels: Mapping[str, str]) -> pd.DataFrame:
    """Give those of some columns that are there, under their labels."""

    def written(value: Any) -> str:
        return value if isinstance(value, str) else "" if pd.isna(value) else f"{value:.4g}"

    return rows.filter(labels).map(written).rename(columns=labels)


def offer_page(page: str, location: str) -> None:
    """Save curves, which are not worth failing the work that they show."""
    try:
        save_page(page, location)
        log.info("The curves are in %s", location)
    except TrajlibError as error:
        log.warning("%s", error)
