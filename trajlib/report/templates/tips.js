// One tooltip for the whole page, which a tap shows as a hover does. It holds only text.

const MOUSE_REACH_PX = 14;
const FINGER_REACH_PX = 26;
const tip = document.getElementById("tip");

// By a figure's name, functions of (view, spot) that give its tooltip and act on a click.
const describers = new Map();
const choosers = new Map();

// Bokeh draws after this script has run, so views are looked up when they are needed.
function viewOf(name) {
  return window.Bokeh?.index.roots.find((view) => view.model.name === name);
}

// Gives an event's place in a figure's pixels and its data, or null if it is outside the frame.
function spotOf(view, event) {
  const corner = view.el.getBoundingClientRect();
  const sx = event.clientX - corner.left;
  const sy = event.clientY - corner.top;
  if (!view.frame.bbox.contains(sx, sy)) return null;
  const reachPx = event.pointerType === "touch" ? FINGER_REACH_PX : MOUSE_REACH_PX;
  return { sx, sy, reachPx, x: view.frame.x_scale.invert(sx), y: view.frame.y_scale.invert(sy) };
}

function nearestTip(view, spot) {
  let nearest = null;
  let leastPx = spot.reachPx;
  for (const [x, y, text] of TIPS[view.model.name]) {
    const acrossPx = view.frame.x_scale.compute(x) - spot.sx;
    const upPx = y === null ? 0 : view.frame.y_scale.compute(y) - spot.sy;
    // A bar may be wider than the reach, and any part of it should answer.
    const apartPx = y === null ? Math.abs(acrossPx) / 2 : Math.hypot(acrossPx, upPx);
    if (apartPx < leastPx) {
      leastPx = apartPx;
      nearest = text;
    }
  }
  return nearest;
}

function textAt(event) {
  const name = event.target.closest("[data-figure]")?.dataset.figure;
  const view = name && viewOf(name);
  if (!view) return event.target.closest("[data-tip]")?.dataset.tip;
  const spot = spotOf(view, event);
  if (!spot) return null;
  if (event.type === "click") choosers.get(name)?.(view, spot);
  return (describers.get(name) ?? nearestTip)(view, spot);
}

function showTip(event) {
  const text = textAt(event);
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  const mostLeft = document.documentElement.clientWidth - tip.offsetWidth - 4;
  tip.style.left = `${Math.max(4, Math.min(event.pageX - tip.offsetWidth / 2, mostLeft))}px`;
  // Above the pointer, where no finger covers it, if there is room.
  const abovePx = tip.offsetHeight + 20;
  tip.style.top = `${event.pageY + (event.clientY > abovePx ? -abovePx : 24)}px`;
}

let pressedAt = null;
document.addEventListener("pointerdown", (event) => {
  pressedAt = event;
  tip.hidden = true;
}, true);
document.addEventListener("pointermove", (event) => {
  if (event.pointerType !== "touch" && !event.buttons) showTip(event);
}, true);
document.addEventListener("click", (event) => {
  const movedPx = Math.hypot(event.pageX - pressedAt?.pageX, event.pageY - pressedAt?.pageY);
  if (movedPx < MOUSE_REACH_PX) showTip(event); // Dragging a map ends in a click too.
}, true);
// Safari sends clicks only to elements that listen for them.
for (const element of document.querySelectorAll("[data-figure], [data-tip]")) {
  element.onclick = () => {};
}
