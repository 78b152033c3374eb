// <wk-steps> in a listing gives it buttons that go from one change or finding to the next. It opens on the first.
if (!customElements.get("wk-steps")) {
  class ListingSteps extends HTMLElement {
    #current = -1;

    connectedCallback() {
      this.innerHTML = `<button aria-label="Previous">&lsaquo;</button> <button aria-label="Next">&rsaquo;</button>
        <output></output>`;
      const [previous, next] = this.querySelectorAll("button");
      previous.onclick = () => this.#goTo(Math.max(this.#current, 0) - 1);
      next.onclick = () => this.#goTo(this.#current + 1);
      // Nothing can be scrolled until the listing is laid out.
      const observer = new ResizeObserver(() => {
        if (!this.offsetWidth) return;
        observer.disconnect();
        if (!this.closest(".wk").querySelector(".wk-focus")) this.#goTo(0);
      });
      observer.observe(this);
    }

    #goTo(index) {
      const stops = [...this.closest(".wk").querySelectorAll(".wk-stop")];
      this.#current = (index + stops.length) % stops.length;
      const row = stops[this.#current];
      for (const stop of stops) stop.classList.toggle("wk-chosen", stop === row);
      const pane = row.closest(".wk-code");
      pane.scrollTop += row.getBoundingClientRect().top - pane.getBoundingClientRect().top - pane.clientHeight / 3;
      this.querySelector("output").value = `${this.#current + 1} of ${stops.length} marked`;
    }
  }

  customElements.define("wk-steps", ListingSteps);
}
