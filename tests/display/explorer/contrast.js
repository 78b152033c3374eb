// Returns the least contrast, as WCAG 2 defines it, of each kind of text below an element. A picture counts as 21 if it
// brings its own opaque background, and as 1 if the theme shows through it.
async (root) => {
  const parsed = (colour) => {
    const [red, green, blue, alpha = 1] = colour.match(/[\d.]+(e-?\d+)?/g)?.map(Number) ?? [0, 0, 0, 0];
    const scale = colour.startsWith("color(") ? 1 : 255;
    return { channels: [red / scale, green / scale, blue / scale], alpha };
  };
  const over = (below, { channels, alpha }) => below.map((value, at) => value + alpha * (channels[at] - value));
  const luminance = (channels) => {
    const [red, green, blue] = channels.map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  };
  const parentOf = (element) => element.assignedSlot ?? element.parentElement ?? element.getRootNode().host;

  // The colour of a point that has these paints on an element, with each ancestor's background and opacity.
  function painted(element, paints) {
    const paint = (below, [layer, ...rest]) =>
      layer ? over(below, { channels: paint(over(below, layer.background), rest), alpha: layer.alpha }) : paints.reduce(over, below);
    return paint([1, 1, 1], layersOf(element));
  }

  const layers = new Map([[undefined, []]]);
  function layersOf(element) {
    if (!layers.has(element)) {
      const { backgroundColor, opacity } = getComputedStyle(element);
      layers.set(element, [...layersOf(parentOf(element)), { background: parsed(backgroundColor), alpha: Number(opacity) }]);
    }
    return layers.get(element);
  }

  function fillOf(shape) {
    const { fill, fillOpacity, opacity } = getComputedStyle(shape);
    const { channels, alpha } = parsed(fill.startsWith("url") ? "none" : fill);
    return { channels, alpha: alpha * fillOpacity * opacity };
  }

  const shapes = new Map();
  function shapesBelow(text) {
    const svg = text.ownerSVGElement;
    if (!shapes.has(svg)) {
      const all = [...svg.querySelectorAll("polygon, rect, path")].filter((shape) => !shape.closest("defs"));
      const measured = all.map((shape) => ({ shape, fill: fillOf(shape), box: shape.getBoundingClientRect() }));
      shapes.set(svg, measured.filter(({ fill }) => fill.alpha));
    }
    const box = text.getBoundingClientRect();
    const middle = new DOMPoint(box.x + box.width / 2, box.y + box.height / 2);
    const spans = ({ left, right, top, bottom }) => left <= middle.x && middle.x <= right && top <= middle.y && middle.y <= bottom;
    const covers = (shape) => shape.isPointInFill(middle.matrixTransform(shape.getScreenCTM().inverse()));
    const isEarlier = (shape) => shape.compareDocumentPosition(text) & Node.DOCUMENT_POSITION_FOLLOWING;
    return shapes
      .get(svg)
      .filter(({ shape, box }) => spans(box) && covers(shape) && isEarlier(shape))
      .map(({ fill }) => fill);
  }

  function* elements(top) {
    for (const element of top.querySelectorAll("*")) {
      yield element;
      if (element.shadowRoot) yield* elements(element.shadowRoot);
    }
  }

  const least = {};
  const note = (look, ratio) => (least[look] = Math.min(least[look] ?? 21, Math.round(100 * ratio) / 100));
  for (const element of elements(root)) {
    if (!element.checkVisibility({ visibilityProperty: true }) || element.closest(":disabled, .jp-OutputPrompt")) continue;
    if (element.localName === "img") {
      await element.decode();
      const canvas = new OffscreenCanvas(1, 1).getContext("2d");
      canvas.drawImage(element, -2, -2);
      note("img", canvas.getImageData(0, 0, 1, 1).data[3] === 255 ? 21 : 1);
    }
    // A swatch or a bullet is no text.
    const hasWords = (node) => node.nodeType === Node.TEXT_NODE && /[\p{L}\p{N}]/u.test(node.data);
    if (![...element.childNodes].some(hasWords) && !element.matches("select, input[type=text]")) continue;
    const isDrawn = element instanceof SVGElement;
    const below = isDrawn ? shapesBelow(element) : [];
    const ink = isDrawn ? fillOf(element) : parsed(getComputedStyle(element).color);
    const [dark, light] = [below, [...below, ink]].map((paints) => luminance(painted(element, paints))).sort((a, b) => a - b);
    const kind = isDrawn ? getComputedStyle(element).fill : element.className || `in ${parentOf(element).className}`;
    note(`${element.localName} ${kind}`, (light + 0.05) / (dark + 0.05));
  }
  return least;
}
