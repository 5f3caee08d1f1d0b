"""The pages as their readers meet them, on a desktop and on a phone."""

import re

import numpy as np
import pytest
import shapely

from tests.report import nights
from tests.report.nights import MARKUP
from trajlib.report import wording
from trajlib.report.curves import evaluation_page, training_page
from trajlib.report.maps import Plane
from trajlib.simulate import city

PLANE = Plane(*city.CENTRE)
HEADING = "|".join(wording.COMPASS)
NOT_FOR_READERS = re.compile(r"NaN|\bnan\b|undefined|null|\bNone\b|<NA>|\?\?\?|[a-z]_[a-z]")
VERDICTS = {
    "good": ("A good night", "like the 7 nights before it"),
    "warned": ("needs a look", "The fix interval is 60 s, and on recent nights it was about 30 s"),
    "failed": ("nothing was written", f"It is corrupt. {MARKUP}"),
}


@pytest.fixture
def good(read, page_of, screen):
    return read(page_of("good"), screen)


@pytest.fixture
def desktop(read, page_of):
    return read(page_of("good"), "desktop")


def numbers(text):
    return [float(number.replace(",", "")) for number in re.findall(r"\d[\d,]*\.?\d*", text)]


def middle_of_busiest(reader):
    xs, ys = (reader.model("lanes", f"model.data_source.data.{c}.at(-1)") for c in ("xs", "ys"))
    return shapely.LineString(np.c_[xs, ys]).interpolate(0.5, normalized=True).coords[0]


@pytest.mark.parametrize("night", VERDICTS)
def test_the_first_screen_says_how_the_night_went_and_why(read, page_of, night, screen, day):
    reader = read(page_of(night), screen)
    grade, reason = VERDICTS[night]
    assert grade in reader.text("#verdict h2")
    assert reason in reader.text("#verdict")
    assert reader.page.locator("#nights > .good").count() == 7 + (night == "good")
    assert reader.is_on_first_screen("#nights")
    assert reader.is_on_first_screen("#figures")
    assert grade in reader.tip_of("#nights > div")[0]
    flagged = reader.page.locator("#figures .warned").all_inner_texts()
    assert [text.split("\t")[:3] for text in flagged] == (
        [["! Fix interval", "60 s", "30 s"]] if night == "warned" else []
    )
    assert reader.overflowing() == []
    assert (reader.page.title(), reader.page.locator("img").count()) == (f"{night}, {day}", 0)


def test_the_fixes_add_up_in_view_and_each_reason_has_its_phrase(good, found):
    read, used, rejected = numbers(good.text("#tally"))
    assert (used, rejected) == (found["points"]["observed"].sum(), len(found["rejects"]))
    assert read == used + rejected
    assert good.is_on_first_screen("#tally")
    assert {why: int(count) for why, count, _ in good.rows("#rejects")} == {
        f"{wording.REJECT_REASONS[code]} {code}": count
        for code, count in (nights.REJECTED | nights.UNDATED).items()
    }
    assert "Partly off the map's roads partial" in good.text("#statuses")


def test_a_tooltip_names_one_road_and_a_press_shows_its_day(good):
    others = good.page.locator("#slowest button[data-edge]")
    others.first.click()
    good.page.locator('#speeds [data-does="reset"]').click()
    pixel = good.pixel_of("traffic", *middle_of_busiest(good))
    road, speed, *_ = good.tip_at(pixel)
    assert re.fullmatch(rf"[\w ]+ é{re.escape(MARKUP)}, going ({HEADING})", road)
    assert re.fullmatch(r"Whole day: \d+ km/h, \d+ passes", speed)

    good.press(pixel)
    assert good.text("#street-day h3").startswith(road.rpartition(", going")[0])
    assert good.model("day", "model.data.edge.slice(8, 10)") == [6, 12]
    hour, stretch, _ = good.tip_at(good.pixel_of("street_day", 8.5, 3))
    assert (hour[:5], stretch) == ("08:00", "This stretch: 6 km/h, 50 passes")


def test_the_hour_control_recolours_the_map_and_tells_6_from_12(desktop):
    middle = middle_of_busiest(desktop)
    desktop.page.locator('#speeds [data-does="reset"]').click()
    colours = []
    for hour, km_per_h in nights.MORNING_KM_PER_H.items():
        desktop.page.fill("#hour", str(hour))
        assert f": {km_per_h} km/h" in desktop.tip_at(desktop.pixel_of("traffic", *middle))[1]
        colours.append(desktop.colour_at("traffic", *middle))
    desktop.page.click('[data-measure="passes"]')
    colours.append(desktop.colour_at("traffic", *middle))
    assert desktop.text(".key[data-key]:visible").startswith("Passes")
    desktop.page.click('[data-measure="km_per_h"]')
    desktop.page.fill("#hour", "-1")
    assert np.linalg.norm(np.diff(colours, axis=0), axis=1).min() > 100


def test_no_tooltip_has_a_missing_value_or_a_columns_name(desktop):
    desktop.page.fill("#hour", "5")  # Most roads have no figure then.
    desktop.pixel_of("traffic", 0, 0)
    texts = desktop.page.evaluate("""() => {
        const texts = new Set(), tip = document.getElementById("tip");
        for (const place of document.querySelectorAll("[data-figure]")) {
            const box = place.getBoundingClientRect();
            for (let clientX = box.left; clientX < box.right; clientX += 22)
                for (let clientY = box.top; clientY < box.bottom; clientY += 22) {
                    const event = {clientX, clientY, bubbles: true, pointerType: "pen"};
                    place.dispatchEvent(new PointerEvent("pointermove", event));
                    if (!tip.hidden) texts.add(`${place.dataset.figure}|${tip.textContent}`);
                }
        }
        return [...texts];
    }""")
    desktop.page.fill("#hour", "-1")
    figures, tips = zip(*(text.split("|") for text in texts), strict=True)
    assert len(set(figures)) == desktop.page.locator("[data-figure]").count() == 13
    assert any("not driven" in tip for tip in tips)
    assert [tip for tip in tips if NOT_FOR_READERS.search(tip)] == []


def test_the_slowest_streets_sort_and_are_searched(desktop):
    page = desktop.page
    page.click("#slowest ~ .more")
    rows = desktop.rows("#slowest")
    speeds = [float(row[1]) for row in rows]
    assert len(rows) > 10
    assert speeds == sorted(speeds)
    for _ in range(2):
        page.click("#slowest th:has-text('Passes') button")
    passes = [int(row[2]) for row in desktop.rows("#slowest")]
    assert passes == sorted((int(row[2]) for row in rows), reverse=True)
    page.fill("[type=search]", "RING road e")
    ring = [row for row in rows if row[0].startswith(f"Ring Road é{MARKUP}")]
    assert sorted(desktop.rows("#slowest")) == sorted(ring) != []
    page.fill("[type=search]", "no such street")
    assert "None of these matches" in desktop.text("#speeds")
    page.fill("[type=search]", "")


def test_the_fleet_section_has_the_tables_answers(good, found):
    days = found["vehicle_days"]
    hired_share = days["occupied_s"].sum() / (days["occupied_s"] + days["empty_s"]).sum()
    assert f"{hired_share:.1%} of that time hired" in good.text("#fleet-totals")
    _, *states = good.tip_at(good.pixel_of("utilisation", 12.5, 1))
    assert [line.partition(":")[0] for line in states] == [
        *("Hired", "Driving empty", "Waiting empty")
    ]
    place, hours, vehicles, usual = good.rows("#places")[0]
    assert place.startswith(f"1. Airport {MARKUP}")
    assert (hours, vehicles, usual) == ("6.0", "4", "90 min")
    tip = good.tip_at(good.pixel_of("ranks", *PLANE.xy(*nights.RANK)[0]))
    assert tip == [f"1. Airport {MARKUP}", "6.0 hours, in 4 waits"]


def test_a_map_issue_can_be_copied_and_opened_in_openstreetmap(good):
    lon, lat = nights.ISSUE
    assert good.rows("#issues")[0][0].startswith(f"1. Driven against the map's one-way: {MARKUP}")
    address = f"https://www.openstreetmap.org/?mlat={lat}&mlon={lon}#map=18/{lat}/{lon}"
    assert good.page.locator("#issues a").first.get_attribute("href") == address
    good.page.locator("#issues [data-copies]").first.click()
    assert good.page.evaluate("navigator.clipboard.readText()") == f"{lat}, {lon}"
    assert good.tip_at(good.pixel_of("issues", *PLANE.xy(lon, lat)[0]))[1:] == [MARKUP, "9 trips"]


def test_sample_trips_have_a_scale_a_direction_and_doubts_but_no_ends(desktop, found):
    points = found["points"].sort_values("time")
    point_xy = PLANE.xy(points["lon"], points["lat"])
    statuses, circles = [], 0
    for name in (f"trip_{number}" for number in range(1, 7)):
        drawn = desktop.model(
            name,
            """model.renderers.slice(2).map(({name, data_source: {data}}) => [
                name,
                ...["x", "y"].map((c) => [...(data[c] ?? data[c + "s"] ?? data[c + 1])].flat()),
            ])""",
        )  # All but the frame and the roads.
        by_name = {part: np.c_[x, y] for part, x, y in drawn}
        apart_m = np.linalg.norm(by_name["inferred_radii"][:, None] - point_xy, axis=2)
        trip_id = points["trip_id"].iloc[apart_m.argmin(axis=1)].mode()[0]
        (trip,) = found["trips"][found["trips"]["trip_id"] == trip_id].itertuples()
        ends = PLANE.xy([trip.start_lon, trip.end_lon], [trip.start_lat, trip.end_lat])
        shown = np.concatenate([np.c_[x, y] for _, x, y in drawn])
        assert np.linalg.norm(shown[:, None] - ends, axis=2).min() >= 200

        scale, arrows = desktop.model(name, "model.center.map((part) => part.type)")
        assert (scale, arrows) == ("ScaleBar", "Arrow")
        heads = desktop.model(
            name, "['x_end', 'y_end'].map((c) => [...model.center[1].source.data[c]])"
        )
        route = PLANE.shapes(shapely.from_wkb(trip.geometry))
        assert np.all(np.diff(route.project(shapely.points(np.transpose(heads)))) > 0)
        statuses.append(trip.status)
        circles += len(by_name["doubtful_radii"])
    assert sorted(statuses) == ["on_road"] * 3 + ["partial"] * 3
    assert circles > 0


@pytest.mark.parametrize(
    ("night", "selector"),
    [
        *(("good", f'[data-figure="{name}"]') for name in ("traffic", "utilisation", "trip_1")),
        ("warned", '[data-figure="trip_1"]'),
    ],
)
def test_a_swipe_scrolls_the_page(read, page_of, night, selector):
    assert read(page_of(night), "phone").swipe_up(selector) > 40


def test_a_finger_moves_a_map_that_is_told_to_move(read, page_of):
    phone = read(page_of("good"), "phone")
    south_m = phone.model("trip_2", "model.y_range.start")
    phone.page.tap('#trip_2 [data-does="move"]')
    assert phone.swipe_up('[data-figure="trip_2"]') == 0
    assert phone.model("trip_2", "model.y_range.start") < south_m
    phone.page.tap('#trip_2 [data-does="move"]')
    assert phone.swipe_up('[data-figure="trip_2"]') > 40


def test_a_mouse_drags_a_map_and_its_buttons_zoom(desktop):
    def span():
        return desktop.model("ranks", "[model.x_range.start, model.x_range.end]")

    west_m, east_m = span()
    x, y = desktop.pixel_of("ranks", *PLANE.xy(*nights.RANK)[0])
    mouse = desktop.page.mouse
    mouse.move(x, y)
    mouse.down()
    mouse.move(x + 60, y, steps=3)
    mouse.up()
    assert span()[0] < west_m
    desktop.page.click('#fleet [data-does="in"]')
    assert np.ptp(span()) == pytest.approx((east_m - west_m) / 2)
    desktop.page.click('#fleet [data-does="reset"]')
    assert span() == pytest.approx([west_m, east_m])


def test_a_night_with_no_map_vehicles_or_fares_says_what_it_lacks(read, page_of):
    reader = read(page_of("warned"), "desktop")
    assert reader.page.locator("#speeds, #map-issues").count() == 0
    assert "the feed names no vehicles" in reader.text("#fleet")
    assert reader.text("#fleet .key") == "Driving Waiting"
    assert reader.text("#trip_6 h3") == "6. Drawn without roads"


CURVE = [
    {"seconds": 10 * check, "loss": 1 / check, "mean_m": 100 * ratio, "mean_vs_linear": ratio}
    | {"within_radius90": 0.8}
    for check, ratio in enumerate((0.6, 0.4, 0.45), 1)
]
EARLIER_VERSION = {"model": "routetiming", "version": 2, "city": MARKUP}
EARLIER_VERSION["progress"] = {"curve": CURVE}


def test_trainings_curves_have_baselines_and_the_kept_check(read, tmp_path):
    baselines = {"hmm": 0.7, "routetiming@1": 0.5}
    info = EARLIER_VERSION | {
        "progress": {"curve": CURVE, "kept_check": 1},
        "baselines": {
            name: {"mean_m": 100 * r, "mean_vs_linear": r} for name, r in baselines.items()
        },
    }
    (file := tmp_path / "a.html").write_text(training_page(info))
    phone = read(file, "phone")
    assert phone.tip_at(phone.pixel_of("mean_vs_linear", 5, 0.7)) == ["hmm", "Error ratio: 0.7"]
    assert "routetiming@1, promoted" in phone.tip_at(phone.pixel_of("mean_vs_linear", 5, 0.5))[0]
    assert phone.model("kept_mean_vs_linear", "model.data_source.data.x") == [20]
    assert [row[-1] for row in phone.rows("table")] == ["", "kept", ""]
    assert (phone.overflowing(), phone.page.locator("img").count()) == ([], 0)


def test_a_version_that_was_stored_without_those_still_draws():
    page = training_page(EARLIER_VERSION)
    assert page.count("data-figure=") == 3
    assert "was kept" not in page


def test_the_curves_of_an_evaluation_draw(read, tmp_path):
    cases = ["random-16", "random-2", "block-8"]
    rows = [
        {"case": case, "method": method, "hidden_mean_m": error_m}
        for case in cases
        for method, error_m in (("linear", 30), (MARKUP, 9.5))
    ]
    (file := tmp_path / "a.html").write_text(
        evaluation_page("a", [*rows[1:], rows[0] | {"f1": 0.5}])
    )
    phone = read(file, "phone")
    assert list(dict.fromkeys(row[0] for row in phone.rows("table"))) == cases[::-1]
    tip = phone.tip_at(phone.pixel_of("hidden_mean_m", "random-2", 9.5))
    assert tip == [f"{MARKUP}, random-2", "Error, m: 9.5"]
    assert (phone.page.locator("h3").count(), phone.overflowing()) == (2, [])
