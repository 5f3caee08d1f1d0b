// The map of speeds: its hour, a road's tooltip, and a street's day. speeds.py makes the models.

const WHOLE_DAY = 24;
const STREET_MARGIN_M = 500;
const hourControl = document.getElementById("hour");
const streetDay = document.getElementById("street-day");
let measure = "km_per_h";
let chosenEdge = Number(streetDay.dataset.edge);

await new Promise((resolve) => {
  const check = () => (viewOf("traffic") && viewOf("street_day") ? resolve() : setTimeout(check, 20));
  check();
});
const named = (name) => Bokeh.documents[0].get_model_by_name(name);
const lanes = named("lanes");
const edges = lanes.data_source.data;
const streets = named("streets").data;
const colours = { km_per_h: named("km_per_h_colours"), passes: named("passes_colours") };
const pointedHalo = named("pointed");
const chosenHalo = named("chosen");

const shownHour = () => (hourControl.value < 0 ? WHOLE_DAY : Number(hourControl.value));
const clock = (hour) => `${String(hour).padStart(2, "0")}:00`;
const hourWords = (hour) => (hour === WHOLE_DAY ? "Whole day" : `${clock(hour)}–${clock(hour + 1)}`);
const speedWords = (kmPerH) => (kmPerH ? `${kmPerH} km/h` : "no speed");
const nameOf = (edge) => streets.name[edges.street[edge]];

function trafficWords(edge, hour) {
  const passes = edges[`passes_${hour}`][edge];
  if (!passes) return "not driven";
  const counted = `${passes.toLocaleString("en")} ${passes === 1 ? "pass" : "passes"}`;
  return `${speedWords(edges[`km_per_h_${hour}`][edge])}, ${counted}`;
}

// Bokeh's own hover would list every line under the pointer, and a reader wants the nearest.
function nearestEdge(view, spot) {
  const reachM = view.frame.x_scale.invert(spot.sx + spot.reachPx) - spot.x;
  let leastSqM = reachM ** 2;
  let nearest = null;
  edges.xs.forEach((xs, edge) => {
    const ys = edges.ys[edge];
    for (let i = 1; i < xs.length; i++) {
      const dx = xs[i] - xs[i - 1];
      const dy = ys[i] - ys[i - 1];
      const x = spot.x - xs[i - 1];
      const y = spot.y - ys[i - 1];
      const share = Math.min(Math.max((x * dx + y * dy) / (dx * dx + dy * dy || 1), 0), 1);
      const sqM = (x - share * dx) ** 2 + (y - share * dy) ** 2;
      if (sqM <= leastSqM) {
        leastSqM = sqM;
        nearest = edge;
      }
    }
  });
  return nearest;
}

function mark(halo, edge) {
  const x = edges.xs[edge] ?? [];
  if (x !== halo.data.x) halo.data = { x, y: edges.ys[edge] ?? [] };
}

function choose(edge) {
  chosenEdge = edge;
  mark(chosenHalo, edge);
  const street = edges.street[edge];
  streetDay.querySelector("h3").textContent = `${nameOf(edge)}, going ${streets.heading[street]}`;
  const byHour = (columns, row) =>
    Array.from({ length: WHOLE_DAY }, (_, hour) => columns[`km_per_h_${hour}`][row] || NaN);
  const day = named("day");
  day.data = { x: day.data.x, edge: byHour(edges, edge), street: byHour(streets, street) };
}

function lookAtStreet(street) {
  const view = viewOf("traffic");
  const [across, up] = [edges.xs, edges.ys].map((lines) => {
    const values = lines.filter((_, edge) => edges.street[edge] === street).flat();
    const low = values.reduce((a, b) => Math.min(a, b));
    const high = values.reduce((a, b) => Math.max(a, b));
    return { middle: (low + high) / 2, spanM: high - low + STREET_MARGIN_M };
  });
  const widening = (wanted, range) => wanted.spanM / (range.end - range.start);
  const most = Math.max(widening(across, view.model.x_range), widening(up, view.model.y_range));
  lookAt(view, across.middle, up.middle, most);
}

function paint() {
  document.querySelector('output[for="hour"]').textContent = hourWords(shownHour());
  hourControl.ariaValueText = hourWords(shownHour());
  lanes.glyph.line_color = { field: `${measure}_${shownHour()}`, transform: colours[measure] };
  for (const key of document.querySelectorAll("[data-key]")) key.hidden = key.dataset.key !== measure;
  for (const button of document.querySelectorAll("[data-measure]")) {
    button.ariaPressed = String(button.dataset.measure === measure);
  }
}

describers.set("traffic", (view, spot) => {
  const edge = nearestEdge(view, spot);
  mark(pointedHalo, edge);
  if (edge === null) return null;
  const lines = [`${nameOf(edge)}, going ${edges.heading[edge]}`];
  for (const hour of new Set([shownHour(), WHOLE_DAY])) {
    lines.push(`${hourWords(hour)}: ${trafficWords(edge, hour)}`);
  }
  if (edges.inferred_percent[edge]) {
    lines.push(`${edges.inferred_percent[edge]}% of the day's passes had no fix here`);
  }
  return lines.join("\n");
});
choosers.set("traffic", (view, spot) => choose(nearestEdge(view, spot) ?? chosenEdge));
describers.set("street_day", (view, spot) => {
  const hour = Math.min(Math.max(Math.floor(spot.x), 0), WHOLE_DAY - 1);
  const ofStreet = speedWords(streets[`km_per_h_${hour}`][edges.street[chosenEdge]]);
  return `${hourWords(hour)}\nThis stretch: ${trafficWords(chosenEdge, hour)}\nThe whole street: ${ofStreet}`;
});

hourControl.addEventListener("input", paint);
for (const button of document.querySelectorAll("[data-measure]")) {
  button.addEventListener("click", () => {
    measure = button.dataset.measure;
    paint();
  });
}
for (const button of document.querySelectorAll("button[data-edge]")) {
  button.addEventListener("click", () => {
    choose(Number(button.dataset.edge));
    lookAtStreet(edges.street[chosenEdge]);
    streetDay.scrollIntoView({ block: "nearest" });
  });
}
choose(chosenEdge);
paint();
