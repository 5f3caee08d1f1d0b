"""Fills a template with figures, into one file that needs no network."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jinja2
from bokeh.embed import components
from bokeh.resources import Resources
from markupsafe import Markup

from trajlib.core.errors import TrajlibError
from trajlib.core.storage import open_location, write_whole
from trajlib.report import wording

# Users' text reaches a page only through these templates, which escape it, or as data that a
# script shows as text. Bokeh would read it as mathematics in a title or a label.
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("trajlib.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {"number": wording.number, "percent": wording.percent}
TEMPLATES.globals["wording"] = wording


class Tip(NamedTuple):
    """What a figure says when a place in it is pointed at. With no `y`, any height will do."""

    x: float | str
    y: float | None
    text: str


class Drawing(NamedTuple):
    """A Bokeh figure and its tooltips, which `tips.js` shows alike to a mouse and a finger."""

    figure: Any
    tips: list[Tip]


class Section(NamedTuple):
    """A part of a page: what its template is told, and its figures by their names in the page."""

    facts: Mapping[str, Any]
    drawings: Mapping[str, Drawing]


def render(template: str, drawings: Mapping[str, Drawing], **facts: Any) -> str:
    """Give a page in which `figures[name]` is the place of a drawing."""
    figures = {name: drawing.figure for name, drawing in drawings.items()}
    for name, figure in figures.items():
        figure.name = name
    script, places = components(figures) if figures else ("", {})
    library = Resources("inline", components=["bokeh"], log_level="warn").render_js()
    return TEMPLATES.get_template(template).render(
        figures={name: Markup(place) for name, place in places.items()},
        tips={name: drawing.tips for name, drawing in drawings.items()},
        scripts=Markup(library + script if figures else ""),
        **facts,
    )


def save_page(page: str, location: str) -> None:
    """Write a page to a path or a URL."""
    try:
        write_whole(*open_location(location), page.encode())
    except (OSError, ValueError) as error:
        raise TrajlibError(f"Cannot write {location}: {error}") from None
