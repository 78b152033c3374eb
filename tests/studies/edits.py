"""Assembly with its names changed, or with its waits edited at random in known places."""

import re

_WAIT = re.compile(r"\ts_waitcnt (vmcnt|lgkmcnt)\((\d+)\)$")
_ALU = re.compile(r"\tv_")
_CLEARANCE = 12  # lines between edits, so that two of them cannot be read as one


def renamed(text):
    """Labels renumbered, and the VGPRs that are in no tuple permuted."""
    text = re.sub(r"\.LBB(\d+)_(\d+)", lambda m: f".Lother{m[1]}_{int(m[2]) + 7}", text)
    tuples = [(int(a), int(b)) for a, b in re.findall(r"\bv\[(\d+):(\d+)\]", text)]
    free = [n for n in range(1, 64) if re.search(rf"\bv{n}\b", text) and not any(a <= n <= b for a, b in tuples)]
    swap = dict(zip(free, reversed(free), strict=True))
    return re.sub(r"\bv(\d+)\b", lambda m: f"v{swap.get(int(m[1]), m[1])}", text)


def edited(text, random, attempts=30):
    """The new text, and each edit as (change, counter, old line, new line). Each wait count is edited at most once."""
    lines = text.split("\n")
    places = [n for n, line in enumerate(lines) if _WAIT.match(line)]
    quiet = [n for n in range(1, len(lines)) if _ALU.match(lines[n]) and _ALU.match(lines[n - 1])]
    chosen = []
    for _ in range(attempts if places and quiet else 0):
        place = random.choice(places if random.random() < 0.8 else quiet)
        if all(abs(place - other) > _CLEARANCE for other in chosen):
            chosen.append(place)
    output, edits, held = [], [], None
    for index, line in enumerate(lines):
        wait, here = _WAIT.match(line), len(output) + 1
        if index not in chosen:
            output.append(line)
            if held:
                output.append(held[0])
                edits.append(("moved", held[1], index, here + 1))
                held = None
        elif not wait:
            output += ["\ts_waitcnt expcnt(3)", line]
            edits.append(("added", "expcnt", None, here))
        elif (kind := random.choice(["removed", "tightened", "relaxed", "moved"])) == "removed":
            edits.append((kind, wait[1], index + 1, None))
        elif kind == "moved" and _ALU.match(lines[index + 1]) and "s_waitcnt" not in lines[index + 2]:
            held = line, wait[1]
        elif kind != "moved" and 0 <= (count := int(wait[2]) + (1 if kind == "relaxed" else -1)) < 15:
            output.append(f"\ts_waitcnt {wait[1]}({count})")
            edits.append((kind, wait[1], index + 1, here))
        else:
            output.append(line)
    return "\n".join(output), set(edits)


def found(result):
    return {(row.change, row.counter, row.line_before, row.line_after) for row in result.found.changes}
