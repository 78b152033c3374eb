// <wk-graph><svg>…</svg></wk-graph> pans, zooms and searches the SVG inside it.
//
// The SVG stays in the page's own tree, so the page may style it, listen to its clicks and replace it. Panning is the
// browser's own scrolling. The text works as a classic script and as a module, and a page may hold it many times.
if (!customElements.get("wk-graph")) {
  const STEP = 1.25;
  const [SMALLEST, LARGEST] = [0.02, 4];
  const DRAG = 4; // pixels that a pointer may slip during a click
  const FRAME = `
    <style>
      :host { display: flex; flex-direction: column; max-height: 80vh; min-width: 0; box-sizing: border-box;
              border: 1px solid #8886; border-radius: 4px; overflow: hidden !important; }
      header { display: flex; gap: 4px; align-items: center; padding: 3px 4px; font: 12px system-ui, sans-serif;
               border-bottom: 1px solid #8886; white-space: nowrap; }
      button, input { font: inherit; color: inherit; background: #8882; border: 1px solid #8886; border-radius: 3px;
                      height: 22px; box-sizing: border-box; }
      button { min-width: 26px; cursor: pointer; }
      input { background: none; flex: 0 1 14em; min-width: 4em; margin-left: 8px; padding: 0 4px; }
      input::placeholder, small { color: inherit; opacity: .75; font: inherit; }
      small { margin-left: auto; overflow: hidden; text-overflow: ellipsis; flex: 0 100 auto; }
      header { container-type: inline-size; }
      @container (width < 640px) { small { display: none; } }
      main { flex: 1 1 auto; min-height: 0; overflow: auto; background: #fff; cursor: grab; user-select: none;
             scrollbar-color: #8888 #fff; outline-offset: -2px; }
      ::slotted(svg) { display: block; margin: 0 auto !important; max-width: none !important; }
      @media print { :host { max-height: none; } header { display: none; }
                     ::slotted(svg) { max-width: 100% !important; height: auto !important; } }
    </style>
    <header>
      <button name="out" aria-label="Zoom out" title="Zoom out (-)">&minus;</button>
      <button name="in" aria-label="Zoom in" title="Zoom in (+)">+</button>
      <button name="fit" title="Show the whole graph (0)">Fit</button>
      <button name="actual" title="Actual size (1)">100%</button>
      <input type="search" placeholder="Search the graph" aria-label="Search the graph"
             title="Enter finds the next match, and Shift+Enter the previous">
      <button name="previous" aria-label="Previous match" title="Previous match or marked row">&lsaquo;</button>
      <button name="next" aria-label="Next match" title="Next match or marked row">&rsaquo;</button>
      <output></output>
      <small>Drag to pan · Ctrl+wheel to zoom</small>
    </header>
    <main tabindex="0" aria-label="Graph"><slot></slot></main>`;

  const clamped = (value, low, high) => Math.min(Math.max(value, low), high);
  const plain = (text) => text.replace(/\s+/g, " ").trim().toLowerCase();

  class GraphViewer extends HTMLElement {
    scale = null; // until the SVG is first visible
    #svg = null;
    #size = null;
    #matches = [];
    #current = -1;

    constructor() {
      super();
      const root = this.attachShadow({ mode: "open" });
      root.innerHTML = FRAME;
      this.viewport = root.querySelector("main");
      this.field = root.querySelector("input");
      this.tally = root.querySelector("output");
      const actions = {
        out: () => this.zoomTo(this.scale / STEP),
        in: () => this.zoomTo(this.scale * STEP),
        fit: () => this.fit(),
        actual: () => this.zoomTo(1),
        previous: () => this.#goTo(Math.max(this.#current, 0) - 1),
        next: () => this.#goTo(this.#current + 1),
      };
      for (const button of root.querySelectorAll("button")) button.onclick = actions[button.name];
      const keys = { "-": actions.out, "+": actions.in, "=": actions.in, 0: actions.fit, 1: actions.actual };
      keys["/"] = () => this.field.select();
      this.viewport.onkeydown = (event) => {
        if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
        event.preventDefault();
        event.stopPropagation();
        keys[event.key]();
      };
      this.field.oninput = () => this.search(this.field.value);
      this.field.onkeydown = (event) => event.key === "Enter" && actions[event.shiftKey ? "previous" : "next"]();
      this.viewport.addEventListener("wheel", (event) => this.#zoomByWheel(event), { passive: false });
      this.viewport.onpointerdown = (event) => this.#drag(event);
      GraphViewer.keepFocusIn(this);
      root.querySelector("slot").addEventListener("slotchange", () => this.refresh());
      new ResizeObserver(() => this.refresh()).observe(this.viewport);
    }

    // After a press from outside the notebook, JupyterLab focuses the cell a moment later. The next keys would edit cells.
    static keepFocusIn(area) {
      let wasPressed = false;
      area.addEventListener("pointerdown", () => (wasPressed = true), true);
      area.addEventListener("keydown", () => (wasPressed = false), true);
      area.addEventListener("focusout", (event) => {
        const [focused] = event.composedPath();
        const isTaken = wasPressed && area.matches(":hover") && event.relatedTarget?.contains(area);
        if (isTaken) queueMicrotask(() => focused.focus({ preventScroll: true }));
      });
    }

    connectedCallback() {
      this.dataset.lmSuppressShortcuts = "true"; // or JupyterLab takes a typed letter for a command
    }

    // Takes up a new SVG at the present zoom. The first is fitted to the width, down to `least-scale`, and opens on its
    // focus, or else on its first change or finding.
    refresh() {
      const svg = this.querySelector(":scope > svg");
      if (!svg || svg === this.#svg || !this.viewport.clientWidth) return;
      this.#svg = svg;
      this.#size = { width: svg.width.baseVal.value, height: svg.height.baseVal.value };
      const isFirst = this.scale === null;
      const least = Number(this.getAttribute("least-scale") ?? 0.85);
      this.#resize(this.scale ?? clamped((this.viewport.offsetWidth - 16) / this.#size.width, least, 1));
      this.#mark(this.field.value);
      if (!isFirst) return;
      this.viewport.scrollTo(0, 0);
      const focus = this.#matches.findIndex((frame) => frame.previousElementSibling.id === "a_stop-focus");
      this.#goTo(Math.max(focus, 0));
    }

    // Keeps a point of the screen where it is; by default the middle of the view.
    zoomTo(scale, point = this.#middle()) {
      if (!this.#svg) return;
      const before = this.#svg.getBoundingClientRect();
      this.#resize(clamped(scale, SMALLEST, LARGEST));
      const after = this.#svg.getBoundingClientRect();
      const ratio = after.width / before.width;
      this.viewport.scrollBy(
        after.left + (point.x - before.left) * ratio - point.x,
        after.top + (point.y - before.top) * ratio - point.y,
      );
    }

    fit() {
      if (!this.#svg) return;
      const { clientWidth, clientHeight } = this.viewport;
      this.zoomTo(Math.min(clientWidth / this.#size.width, (clientHeight - 1) / this.#size.height, 1));
    }

    // Brings a part of the SVG to the middle, unless it is in view already. The page around does not scroll.
    reveal(element) {
      this.refresh();
      const view = this.viewport.getBoundingClientRect();
      const { clientWidth, clientHeight } = this.viewport;
      const box = element.getBoundingClientRect();
      const shift = (start, length, room) =>
        start >= 0 && start + length <= room ? 0 : start - Math.max((room - length) / 2, 8);
      this.viewport.scrollBy(
        shift(box.left - view.left, box.width, clientWidth),
        shift(box.top - view.top, box.height, clientHeight),
      );
    }

    search(text) {
      this.#mark(text);
      if (text) this.#goTo(0);
      this.dispatchEvent(new CustomEvent("wk-search", { detail: text, bubbles: true }));
    }

    // Goes back to the first match, after the SVG was replaced.
    resumeSearch() {
      this.refresh();
      if (this.field.value) this.#goTo(0);
    }

    #resize(scale) {
      this.scale = scale;
      this.#svg.style.width = `${this.#size.width * scale}px`;
      this.#svg.style.height = `${this.#size.height * scale}px`;
    }

    #middle() {
      const view = this.viewport.getBoundingClientRect();
      return { x: view.left + this.viewport.clientWidth / 2, y: view.top + this.viewport.clientHeight / 2 };
    }

    #zoomByWheel(event) {
      if (!event.ctrlKey && !event.metaKey) return; // a pinch arrives as Ctrl and the wheel
      event.preventDefault();
      this.zoomTo(this.scale * Math.exp(-clamped(event.deltaY, -25, 25) / 100), { x: event.clientX, y: event.clientY });
    }

    #drag(press) {
      const view = this.viewport;
      const edge = view.getBoundingClientRect();
      const isOnScrollbar = press.clientX > edge.left + view.clientWidth || press.clientY > edge.top + view.clientHeight;
      if (press.button !== 0 || press.pointerType === "touch" || isOnScrollbar) return;
      const { scrollLeft, scrollTop } = view;
      view.onpointermove = (move) => {
        const [right, down] = [move.clientX - press.clientX, move.clientY - press.clientY];
        if (!move.buttons) view.onpointermove = null;
        else if (view.hasPointerCapture(press.pointerId)) view.scrollTo(scrollLeft - right, scrollTop - down);
        // With the pointer captured, the release is no click on what lies under it.
        else if (Math.hypot(right, down) > DRAG) view.setPointerCapture(press.pointerId);
      };
    }

    // Frames each text that holds the words or, with no words, each row that the graph marks as a change or a finding.
    // All are measured before any is framed, so the layout runs once.
    #mark(text) {
      for (const frame of this.#matches) frame.remove();
      const words = plain(text);
      const candidates = this.#svg?.querySelectorAll(words ? "text" : "[id^='a_stop-']") ?? [];
      const found = [...candidates].filter((label) => plain(label.textContent).includes(words));
      const boxes = found.map((label) => [label, label.getBBox()]);
      boxes.sort(([, first], [, second]) => first.y - second.y || first.x - second.x);
      this.#matches = boxes.map(([label, { x, y, width, height }]) => {
        const frame = document.createElementNS(label.namespaceURI, "rect");
        const look = { x: x - 2, y: y - 1, width: width + 4, height: height + 2, stroke: "#9a6700" };
        Object.assign(look, { fill: words ? "#ffd40044" : "none", "stroke-width": words ? 1 : 0, "pointer-events": "none" });
        for (const [name, value] of Object.entries(look)) frame.setAttribute(name, value);
        frame.classList.add("wk-match");
        label.after(frame);
        return frame;
      });
      this.#current = -1;
      const count = found.length;
      this.tally.value = words ? `${count || "no"} match${count === 1 ? "" : "es"}` : count ? `${count} marked` : "";
    }

    #goTo(index) {
      const count = this.#matches.length;
      if (!count) return;
      this.#matches[this.#current]?.removeAttribute("style");
      this.#current = (index + count) % count;
      this.#matches[this.#current].style.strokeWidth = 2;
      this.tally.value = `${this.#current + 1} of ${count}`;
      if (this.scale < 0.5) this.zoomTo(1);
      this.reveal(this.#matches[this.#current]);
    }
  }

  customElements.define("wk-graph", GraphViewer);
}
