"""Opens pages in Chromium, and points at their figures as a mouse or a finger would."""

DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
SCREENS = {"desktop": DESKTOP, "phone": PHONE}
VIEW = "Bokeh.index.roots.find((view) => view.model.name === name)"
NEXT_FRAMES = (
    "() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
)


class Reader:
    """A page that is open offline. `faults` gathers its errors and its requests."""

    def __init__(self, browser, file, screen):
        self.has_touch = screen == "phone"
        context = browser.new_context(offline=True, **SCREENS[screen])
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        self.page = page = context.new_page()
        page.set_default_timeout(20_000)
        self.faults = faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: line.type in ("error", "warning") and faults.append(line))
        page.on("request", lambda asked: asked.url.startswith("http") and faults.append(asked))
        page.goto(file.as_uri())
        page.wait_for_function("() => !window.Bokeh || Bokeh.documents[0]?.is_idle")

    def text(self, selector):
        return " ".join(self.page.inner_text(selector).split())

    def rows(self, table):
        """Give the text of each cell in the rows that are showing."""
        return self.page.eval_on_selector_all(
            f"{table} tbody tr:not([hidden])",
            "(rows) => rows.map((row) => [...row.cells].map((cell) => cell.innerText.trim()))",
        )

    def model(self, name, expression):
        """Evaluate JavaScript on a named Bokeh `model`."""
        found = "const model = Bokeh.documents[0].get_model_by_name(name)"
        return self.page.evaluate(f"(name) => {{ {found}; return {expression} }}", name)

    def pixel_of(self, figure, x, y):
        """Scroll a figure into view, and give where a place of its data is in the window."""
        return self.page.evaluate(
            f"""([name, x, y]) => {{
                const view = {VIEW};
                view.el.scrollIntoView({{block: "center"}});
                const corner = view.el.getBoundingClientRect();
                const {{x_scale, y_scale}} = view.frame;
                return [corner.left + x_scale.compute(x), corner.top + y_scale.compute(y)];
            }}""",
            [figure, x, y],
        )

    def colour_at(self, figure, x, y):
        """Give the red, green and blue that are painted at a place of a figure's data."""
        self.page.evaluate(NEXT_FRAMES)
        return self.page.evaluate(
            f"""async ([name, x, y]) => {{
                const view = {VIEW};
                await view.ready;
                const at = [view.frame.x_scale.compute(x), view.frame.y_scale.compute(y)];
                const copy = new OffscreenCanvas(1, 1).getContext("2d");
                copy.drawImage(view.canvas_view.primary.canvas, ...at.map((px) => -Math.floor(px)));
                return [...copy.getImageData(0, 0, 1, 1).data].slice(0, 3);
            }}""",
            [figure, x, y],
        )

    def press(self, pixel):
        (self.page.touchscreen.tap if self.has_touch else self.page.mouse.click)(*pixel)

    def tip_at(self, pixel):
        """Hover or tap, and give the tooltip's lines, which must all be in the window."""
        (self.page.touchscreen.tap if self.has_touch else self.page.mouse.move)(*pixel)
        tip = self.page.locator("#tip")
        tip.wait_for(timeout=5000)
        box = tip.bounding_box()
        assert 0 <= box["x"] <= self.page.viewport_size["width"] - box["width"]
        return tip.inner_text().splitlines()

    def tip_of(self, selector):
        element = self.page.locator(selector).last
        element.scroll_into_view_if_needed()
        box = element.bounding_box()
        return self.tip_at((box["x"] + box["width"] / 2, box["y"] + box["height"] / 2))

    def swipe_up(self, selector):
        """Drag a finger up an element, and give how far the page scrolled."""
        element = self.page.locator(selector)
        element.evaluate("(element) => element.scrollIntoView({block: 'center'})")
        box = element.bounding_box()
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        before = self.page.evaluate("scrollY")
        session = self.page.context.new_cdp_session(self.page)
        # The finger rests before it lifts, so that the page does not fly on.
        for kind, risen_px in (("Start", 0), ("Move", 30), ("Move", 80), ("Move", 80)):
            points = [{"x": x, "y": y - risen_px}]
            session.send(
                "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points}
            )
            self.page.evaluate(NEXT_FRAMES)
        session.send("Input.dispatchTouchEvent", {"type": "touchCancel", "touchPoints": []})
        return self.page.evaluate("scrollY") - before

    def overflowing(self):
        """Name the elements that reach past the window's side."""
        return self.page.evaluate(
            """(width) => [...document.querySelectorAll("html, body *:not(.sideways *)")]
                .filter((element) => element.getBoundingClientRect().right > width + 0.5
                    || (element.tagName === "HTML" && element.scrollWidth > width))
                .map((element) => element.outerHTML.slice(0, 80))""",
            self.page.viewport_size["width"],
        )

    def is_on_first_screen(self, selector):
        bottom_px = self.page.locator(selector).evaluate(
            "(element) => element.getBoundingClientRect().bottom + scrollY"
        )
        return bottom_px <= self.page.viewport_size["height"]
