// The maps' buttons and gestures. A mouse always drags a map; a finger scrolls the page, unless
// the map's Move button is on.

const ZOOM_STEP = 2;

// Shows a place at some times the present width.
function lookAt(view, x, y, widening) {
  const around = (range, middle) => {
    const half = (widening * (range.end - range.start)) / 2;
    return new Map([[range, { start: middle - half, end: middle + half }]]);
  };
  view.update_range({ xrs: around(view.model.x_range, x), yrs: around(view.model.y_range, y) });
}

function zoom(view, widening) {
  const middle = (range) => (range.start + range.end) / 2;
  lookAt(view, middle(view.model.x_range), middle(view.model.y_range), widening);
}

for (const map of document.querySelectorAll(".map")) {
  const name = map.querySelector("[data-figure]").dataset.figure;
  const move = map.querySelector('[data-does="move"]');
  const setGestures = (hasMouse) => {
    for (const tool of viewOf(name)?.model.toolbar.tools ?? []) {
      tool.active = hasMouse || move.ariaPressed === "true";
    }
  };
  map.addEventListener("pointermove", (event) => setGestures(event.pointerType === "mouse"), true);
  map.addEventListener("pointerleave", () => setGestures(false));

  const actions = {
    in: (view) => zoom(view, 1 / ZOOM_STEP),
    out: (view) => zoom(view, ZOOM_STEP),
    reset: (view) => view.reset_range(),
    move: () => {
      move.ariaPressed = String(move.ariaPressed !== "true");
      setGestures(false);
    },
  };
  for (const button of map.querySelectorAll("button")) {
    button.addEventListener("click", () => actions[button.dataset.does](viewOf(name)));
  }
}
