"""What the pass did, in words."""

from __future__ import annotations

import textwrap
from dataclasses import replace
from typing import Any

from waitkit.api.run import Run
from waitkit.display.say.reading import Reading, bullets, nothing, of_function, prose, records, said
from waitkit.display.selection import Subject
from waitkit.support.text import counted, indentation
from waitkit.views.markdown import code, fenced

_WITH_WAITS_AND_LOOPS = "matmul gfx942"
_WITH_MOVES = "attention-small gfx942"
_WIDTH = 96  # On a laptop, JupyterLab breaks a longer line of code in the middle of a word.


def spelled(wait: dict[Any, Any]) -> str:
    """Return a row of `waits` as assembly has it."""
    return code(f"{wait['counter']}({wait['count']})")


def explanation(run: Run, line: int) -> str:
    """Return what `explain` says of a line, as a paragraph of its own."""
    wrapped = (
        textwrap.fill(text, _WIDTH, subsequent_indent=indentation(text) + " " * 6, break_on_hyphens=False)
        for text in run.explain(line).splitlines()
    )
    return "\n\n" + fenced("\n".join(wrapped), "text")


def _no_waits(name: str) -> Reading:
    return nothing(f"{code(name)} has no wait on a counter.", instead=_WITH_WAITS_AND_LOOPS, function=name)


def waits(run: Run, function: str | None = None) -> Reading:
    """How many waits a function has, and on assembly how many of them the pass added."""
    name = Subject(run, function).function.name
    (row,) = records(of_function(run.functions, name))
    if not row["waits"]:
        return _no_waits(name)
    changed = of_function(run.waits, name).query("origin != 'kept'")["line"].nunique()
    is_assembly, functions = run.source.format == "asm", len(run.functions)
    return said(
        f"{code(name)} has **{counted(row['waits'], 'wait')}** among its {counted(row['instructions'], 'instruction')}",
        f"on {row['mcpu']}: {row['zero_waits']:,} for zero, and {row['waits_in_loops']:,} in a loop.",
        "These are places in the code, however often each runs.",
        f"Assembly keeps its own waits, and the pass added or changed {changed:,}." if is_assembly else "",
        f"It is one of the file's {functions:,} functions." if functions > 1 else "",
        function=name,
    )


def one_wait(run: Run, function: str | None = None) -> Reading:
    """The wait of a function that leaves most in flight, and why it has its count."""
    name = Subject(run, function).function.name
    found = records(of_function(run.waits, name).dropna(subset="input_line").nlargest(1, "count"))
    if not found:
        return _no_waits(name)
    (wait,) = found
    choice = "The one that leaves most in flight" if wait["count"] else "All are for zero, and the first"
    return said(
        f"Take the waits of {code(name)}. {choice} is **{spelled(wait)}**, at line {wait['input_line']}.",
        explanation(run, wait["input_line"]),
        function=name,
    )


def density(run: Run, function: str | None = None) -> Reading:
    """The block of a function that has most waits, and the rules that ask for the function's waits."""
    name = Subject(run, function).function.name
    blocks, rules = of_function(run.blocks, name), of_function(run.waits, name)["rule"].value_counts()
    if rules.empty:
        return _no_waits(name)
    (block,) = records(blocks.nlargest(1, "waits"))
    return said(
        f"{code(name)} has a wait in {(blocks['waits'] > 0).sum():,} of its {counted(len(blocks), 'block')}.",
        f"No block has more than **{code(block['block'])}**, {'in a loop' if block['loop_depth'] else 'in no loop'},",
        f"with {counted(block['waits'], 'wait')} among {counted(block['instructions'], 'instruction')}.",
        "The rules that set the function's counts, each with its number of them:",
        ", ".join(f"{code(str(rule))} ({number:,})" for rule, number in rules.items()) + ".",
        function=name,
    )


def loops(run: Run, function: str | None = None) -> Reading:
    """What the pass made of a function's loops. The reading's line is that of the first wait in the deepest."""
    name = Subject(run, function).function.name
    blocks = of_function(run.blocks, name)
    looped = blocks[blocks["loop_depth"] > 0]
    if looped.empty:
        return nothing(f"{code(name)} has no natural loop.", instead=_WITH_WAITS_AND_LOOPS, function=name)
    own = of_function(run.waits, name)
    flushes, visits = sum(rule.startswith("preheader-flush") for rule in own["rule"]), blocks["visits"].max()
    deepest = own.query("loop_depth > 0").dropna(subset="input_line").nlargest(1, "loop_depth")
    reading = said(
        f"{code(name)} has {len(looped):,} of its {counted(len(blocks), 'block')} in a loop,",
        f"with **{counted(int(looped['waits'].sum()), 'wait')}**.",
        f"The pass visited no block more than {'once' if visits == 1 else f'{visits} times'},",
        f"and flushed {counted(flushes, 'counter') if flushes else 'no counter'} in a preheader.",
        function=name,
    )
    return replace(reading, line=next(map(int, deepest["input_line"]), None))


def moves(run: Run) -> Reading:
    """The function in which a policy moved most instructions, with the first move of each kind."""
    moved, policy = run.decisions.query("action == 'moved'"), code(run.policy.name)
    if moved.empty:
        name = Subject(run).function.name
        where = code(name) + (" or any other function" if len(run.functions) > 1 else "")
        why = "Assembly keeps its order, because its padding is already in." if run.source.format == "asm" else ""
        return nothing(f"{policy} moves no instruction in {where}.", why, instead=_WITH_MOVES, function=name)
    name = str(moved["function"].value_counts().idxmax())
    own = of_function(moved, name)
    firsts = records(own.drop_duplicates("rule"))
    return said(
        f"{policy} makes **{counted(len(own), 'move')}** in {code(name)}. The first of each kind:",
        bullets(f"Line {move['input_line']}, by {code(move['rule'])}: {prose(move['reason'])}." for move in firsts),
        function=name,
    )
