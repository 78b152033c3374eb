"""Compiler output with each block's instructions in random order: real lines, in orders that no scheduler picks."""

import re

_FIXED = re.compile(
    r"    (successors:|liveins:|\}| |BUNDLE|S_C?BRANCH|S_ENDPGM|S_SETPC|SI_(TC)?RETURN|DBG_)|.* = S_\w+_term "
)


def _shuffled_block(random, block):
    lines = block.splitlines(keepends=True)
    movable = [at for at, line in enumerate(lines) if line.startswith("    ") and not _FIXED.match(line)]
    for at, line in zip(movable, random.sample([lines[at] for at in movable], len(movable)), strict=True):
        lines[at] = line
    return "".join(lines)


def shuffled(random, mir):
    """Liveness is switched off, since llc's verifier would refuse a read before its write."""
    mir = mir.replace("tracksRegLiveness: true", "tracksRegLiveness: false")
    block = re.compile(r"^  bb\.\d+.*:\n(?:    .*\n| *\n)*", re.MULTILINE)
    return block.sub(lambda match: _shuffled_block(random, match[0]), mir)
