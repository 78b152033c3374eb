"""One colour for each meaning, in every picture. The hues are from Okabe and Ito's and Paul Tol's colour-blind sets."""

from functools import cache

from waitkit.isa import counters

# The counters that meet most often in one kernel are the furthest apart.
_OF_COUNTER = {
    counters.LOAD: "#0072B2",
    counters.DS: "#E69F00",
    counters.KM: "#009E73",
    counters.STORE: "#CC79A7",
    counters.X: "#88CCEE",
    counters.ASYNC: "#882255",
    counters.TENSOR: "#332288",
    counters.EXP: "#DDCC77",
    counters.SAMPLE: "#AA4499",
    counters.BVH: "#117733",
    counters.VA_VDST: "#664400",
    counters.VM_VSRC: "#999933",
}

# A counter keeps its colour when gfx12 renames it: vmcnt and loadcnt, lgkmcnt and dscnt, vscnt and storecnt.
COUNTERS = {name: _OF_COUNTER[counter] for name, counter in counters.BY_NAME.items()}

INK = "#1F2328"
MUTED = "#57606A"
RULE = "#D0D7DE"
PAPER = "#FFFFFF"
LOOP = "#F0F2F5"
BARRIER = "#3D444D"
HAZARD = "#C8102E"
HEAT = "#D55E00"
BETTER = "#1B7837"
WORSE = "#762A83"
MENDED = "#0072B2"
SERIES = (INK, WORSE, "#5AAE61", "#8C510A", "#8C959F", "#C2A5CF")  # for lines that stand for no counter


def of_counter(name: str | None) -> str:
    return COUNTERS.get(name or "", MUTED)


def in_order(names: set[str]) -> list[str]:
    """Counters as the hardware manuals list them."""
    return sorted(names, key=lambda name: (counters.BY_NAME.get(name, len(counters.COUNTERS)), name))


def _channels(colour: str) -> list[int]:
    return list(bytes.fromhex(colour[1:]))


def mixed(colour: str, share: float, base: str = PAPER) -> str:
    """`share` of a colour over `base`."""
    pairs = zip(_channels(colour), _channels(base), strict=True)
    return "#" + bytes(round(top * share + below * (1 - share)) for top, below in pairs).hex().upper()


def _luminance(colour: str) -> float:
    """As the WCAG define it."""
    shares = (channel / 255 for channel in _channels(colour))
    red, green, blue = (share / 12.92 if share <= 0.04045 else ((share + 0.055) / 1.055) ** 2.4 for share in shares)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def contrast(first: str, second: str) -> float:
    darker, lighter = sorted(map(_luminance, (first, second)))
    return (lighter + 0.05) / (darker + 0.05)


@cache
def text_on(colour: str) -> str:
    """Black or white, whichever reads better."""
    return max(INK, PAPER, key=lambda text: contrast(text, colour))
