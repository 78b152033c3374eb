// The explorer's linked panes. The kernel makes all their HTML; this marks the chosen row in each, and brings it into view.
const PANES = ["listing", "source", "graph", "page", "waits", "explanation"];
const STEP_KEYS = { c: "changes", f: "findings" };
const PAUSE_IN_TYPING = 300; // milliseconds
const stepper = (action, key) => `
  <span class="wkx-stepper" data-steps="${action}"><output></output>
    <button data-action="${action}" data-argument="-1" aria-label="Previous of the ${action}"
      title="Previous (Shift+${key})">&lsaquo;</button>
    <button data-action="${action}" data-argument="1" aria-label="Next of the ${action}"
      title="Next (${key})">&rsaquo;</button>
  </span>`;
const FRAME = `
  <nav>
    <span role="tablist"></span>${stepper("changes", "C")}${stepper("findings", "F")}
    <button class="wkx-enlarge" title="Fill the screen; Esc returns">Full screen</button>
  </nav>
  <div class="wkx-upper">
    <wk-graph data-pane="graph" least-scale="0.95"></wk-graph><div data-pane="page"></div><div data-pane="source"></div>
    <div class="wkx-split" data-axis="x"></div><div data-pane="listing"></div>
  </div>
  <div class="wkx-split" data-axis="y"></div>
  <div class="wkx-lower"><div data-pane="waits"></div><div data-pane="explanation"></div></div>`;

// A row has `data-row` in HTML. In the CFG, Graphviz can give it only an id.
const ROW = "[data-row], [id^='a_row-']";
const keyOf = (row) => row.dataset.row ?? row.id.replace("a_row-", "");
const rowIn = (pane, key) => key && pane.querySelector(`[data-row="${key}"]:not(.wk-fold), [id="a_row-${key}"]`);
const scrollerOf = (pane) => pane.querySelector(".wk-code") ?? pane;
const depthIn = (scroller, row) => row.getBoundingClientRect().top - scroller.getBoundingClientRect().top;

// Unlike scrollIntoView, this leaves the notebook where it is.
function reveal(pane, row) {
  if (!row) return;
  if (pane.reveal) return pane.reveal(row);
  const scroller = scrollerOf(pane);
  const depth = depthIn(scroller, row);
  const isInView = depth >= row.offsetHeight && depth + row.offsetHeight <= scroller.clientHeight;
  if (!isInView) scroller.scrollTop += depth - (scroller.clientHeight - row.offsetHeight) / 2;
}

// Replaces a pane's content, and keeps the row that was at its top there. Returns whether that row still exists.
function fill(pane, html) {
  const before = scrollerOf(pane);
  const { scrollTop } = before;
  const top = [...pane.querySelectorAll("[data-row]")].find((row) => depthIn(before, row) >= 0);
  const depth = top && depthIn(before, top);
  pane.innerHTML = html;
  const after = scrollerOf(pane);
  const same = top && pane.querySelector(`[data-row="${keyOf(top)}"]`);
  after.scrollTop = same ? after.scrollTop + depthIn(after, same) - depth : scrollTop;
  return Boolean(same);
}

class Workbench {
  constructor(model, el) {
    this.model = model;
    this.el = el;
    el.classList.add("wk", "wkx-bench", "tex2jax_ignore", "mathjax_ignore");
    el.tabIndex = 0;
    el.innerHTML = FRAME;
    this.panes = Object.fromEntries(PANES.map((name) => [name, el.querySelector(`[data-pane="${name}"]`)]));
    this.drawn = {};
    for (const title of Object.keys(model.get("layouts"))) {
      const tab = Object.assign(document.createElement("button"), { textContent: title, role: "tab" });
      tab.onclick = () => this.set("tab", title);
      el.querySelector("[role=tablist]").append(tab);
    }
    for (const handle of el.querySelectorAll(".wkx-split")) handle.onpointerdown = (press) => this.resize(handle, press);
    el.addEventListener("wk-search", ({ detail }) => {
      // The graph finds what it shows at once. The kernel then unfolds the matches that it hides.
      clearTimeout(this.searchTimer);
      this.searchTimer = setTimeout(() => model.send({ action: "search", argument: detail }), PAUSE_IN_TYPING);
    });
    for (const name of [...PANES, "tab", "chosen", "producers", "steps"]) {
      model.on(`change:${name}`, () => queueMicrotask(() => this.update()));
    }
  }

  // The controls and the figures are widgets of their own, so clicks and keys are taken where they all meet.
  attach() {
    const root = this.el.closest(".wkx") ?? this.el;
    customElements.get("wk-graph").keepFocusIn(root);
    root.onclick = (event) => this.click(event);
    root.onkeydown = (event) => this.press(event);
    this.el.querySelector(".wkx-enlarge").onclick = () =>
      document.fullscreenElement ? document.exitFullscreen() : root.requestFullscreen();
  }

  set(name, value) {
    this.model.set(name, value);
    this.model.save_changes();
  }

  click({ target }) {
    const button = target.closest("[data-action]");
    const row = target.closest(ROW);
    if (!button && !row) return;
    // What was clicked may be redrawn, and the keys would then go to the notebook.
    if (!target.closest("nav, wk-graph")) this.el.focus({ preventScroll: true });
    if (button) this.model.send({ action: button.dataset.action, argument: button.dataset.argument ?? "" });
    else if (row.matches(".wk-fold")) this.model.send({ action: "unfold", argument: keyOf(row) });
    else this.set("chosen", keyOf(row));
  }

  press(event) {
    const [origin] = event.composedPath();
    const { key } = event;
    if (key === "Escape") return this.el.closest(".jp-Cell")?.focus({ preventScroll: true });
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    event.stopPropagation(); // or JupyterLab takes `m` in a menu for "make this cell Markdown"
    if (origin.matches("select, input:not([type=checkbox])")) return;
    const steps = STEP_KEYS[key.toLowerCase()];
    const isInGraph = Boolean(event.target.closest("wk-graph")); // where the arrows pan
    if (steps) this.model.send({ action: steps, argument: event.shiftKey ? "-1" : "1" });
    else if (key === "ArrowDown" && !isInGraph) this.stepThroughWaits(1);
    else if (key === "ArrowUp" && !isInGraph) this.stepThroughWaits(-1);
    else if (key === "/" && this.model.get("tab") === "CFG") this.panes.graph.field.select();
    else return;
    event.preventDefault();
  }

  stepThroughWaits(step) {
    const keys = [...this.panes.waits.querySelectorAll("[data-row]")].map(keyOf);
    const next = keys[Math.max(keys.indexOf(this.model.get("chosen")) + step, 0)];
    if (next) this.set("chosen", next);
  }

  resize(handle, press) {
    press.preventDefault();
    handle.setPointerCapture(press.pointerId);
    const box = handle.parentElement.getBoundingClientRect();
    const { axis } = handle.dataset;
    handle.onpointermove = ({ clientX, clientY }) => {
      const share = axis === "x" ? (clientX - box.left) / box.width : (box.bottom - clientY) / box.height;
      this.el.style.setProperty(`--split-${axis}`, `${100 * Math.min(Math.max(share, 0.1), 0.85)}%`);
    };
    handle.onlostpointercapture = () => (handle.onpointermove = null);
  }

  // Draws what differs from the last time. `isFresh` says that the panes have lost their places.
  update(isFresh = false) {
    const { model, el, panes, drawn } = this;
    const hasChanged = (name) => drawn[name] !== (drawn[name] = model.get(name));
    const isNewRun = drawn.waits !== model.get("waits");
    const hasMoved = [hasChanged("tab"), hasChanged("chosen"), isNewRun, isFresh].includes(true);
    el.dataset.layout = model.get("layouts")[drawn.tab];
    for (const tab of el.querySelectorAll("[role=tab]")) tab.ariaSelected = tab.textContent === drawn.tab;
    for (const steps of el.querySelectorAll("[data-steps]")) {
      const { label = "", count = 0 } = model.get("steps")[steps.dataset.steps] ?? {};
      steps.querySelector("output").value = label;
      steps.classList.toggle("wkx-none", !count);
    }
    const displaced = PANES.filter((name) => hasChanged(name) && !fill(panes[name], drawn[name]));
    for (const name of ["listing", "graph", "waits"]) {
      const pane = panes[name];
      for (const row of pane.querySelectorAll(".wk-chosen, .wk-producer")) row.classList.remove("wk-chosen", "wk-producer");
      for (const key of model.get("producers")) rowIn(pane, key)?.classList.add("wk-producer");
      const chosen = rowIn(pane, drawn.chosen) || null;
      chosen?.classList.add("wk-chosen");
      if (hasMoved || displaced.includes(name)) reveal(pane, chosen);
    }
    if (displaced.includes("graph") && !hasMoved) panes.graph.resumeSearch();
    if (displaced.includes("explanation")) panes.explanation.scrollTop = 0;
    for (const name of ["source", "page"]) {
      if (hasMoved || displaced.includes(name)) reveal(panes[name], panes[name].querySelector(".wk-chosen"));
    }
  }
}

function render({ model, el }) {
  const workbench = new Workbench(model, el);
  workbench.update();
  // It has no place in the page yet. JupyterLab also hides a cell that is scrolled away, and its panes lose their places.
  let wasVisible = false;
  const observer = new ResizeObserver(() => {
    const isVisible = el.offsetWidth > 0;
    if (isVisible && !wasVisible) {
      workbench.attach();
      workbench.update(true);
    }
    wasVisible = isVisible;
  });
  observer.observe(el);
  return () => observer.disconnect();
}

export default { render };
