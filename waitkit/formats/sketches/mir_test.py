"""A MIR function as a sketch, and a sketch as a lit test that has none of the user's names."""

import re
from collections.abc import Iterator

from waitkit.formats.mir.instructions import blanked
from waitkit.formats.sketches.sketch import Node, Sketch, Statement, Text, Writer
from waitkit.formats.toolchain.llc_pass import ALONE, option_for, readable
from waitkit.isa.processors import target
from waitkit.program.instruction import MARKS, Access, Instruction
from waitkit.program.model import Block, Function, Program

NAME = "reduced"
FEATURE = "feature"

_FLAGS = re.compile(r"\b(?:killed|renamable|dead|internal|frame-setup|frame-destroy|early-clobber) ")
_ANNOTATIONS = re.compile(r",? (?:debug-location|debug-instr-number|pcsections|mmra|heap-alloc-marker|!\d+)\b.*")
_TARGET = re.compile(r"%(bb\.\d+)[^\s,]*")
_SYMBOL = re.compile(r'(?<![\w"])[@&](?:"[^"]*"|[\w.$]+)')
_INLINE_TEXT = re.compile(r'[^"]*?INLINEASM\w* &(?:"[^"]*"|[^\s,]+)')
_INLINE_COMMENT = re.compile(r'/\*[^"]*?\*/|(?:;|//)[^"]*?(?=\\0A|")')
_CHECKED_ATTRIBUTES = ("amdgpu-", "optnone", "naked")
_NEEDED_TO_PARSE = ("wavefrontsize", "true16")
_FEATURE_NAME = re.compile(r"[+-]?[\w.-]+", re.ASCII)  # llc ignores any other, and the shell of the RUN line would not
# lit and FileCheck find their directives anywhere in a file, such as RUN:, CHECK-NOT:, CHECK-COUNT-2: and END.
_END_OF_DIRECTIVE = re.compile(r"(?<=[A-Z}]):|(?<=COUNT)-|(?<=END)\.")
_START_OF_PATTERN = re.compile(r"\{(?=\{)|\[(?=\[)")


def sketch_of(function: Function) -> Sketch:
    """Return a function without its bundles, liveness and debug information, none of which a test should need."""
    features = list(filter(_FEATURE_NAME.fullmatch, function.target.mattr.split(",")))
    fixed = [feature for feature in features if any(word in feature for word in _NEEDED_TO_PARSE)]
    settings = [(FEATURE, feature) for feature in features if feature not in fixed]
    settings += [pair for pair in function.attributes.items() if pair[0].startswith(_CHECKED_ATTRIBUTES)]
    numbers = {block.name: index for index, block in enumerate(function.blocks)}
    nodes = {index: _node(block, index, numbers) for index, block in enumerate(function.blocks)}
    return Sketch(nodes, target(function.target.mcpu, ",".join(fixed)), function.is_kernel, tuple(settings))


def _node(block: Block, index: int, numbers: dict[str, int]) -> Node:
    body: list[Statement] = []
    branches: list[tuple[Statement, int]] = []
    following = index + 1 if index + 1 in block.successors else None
    for line, instruction in zip(block.lines, block.instructions, strict=True):
        traits = instruction.opcode.traits
        if instruction.is_meta(True) and instruction.opcode.name not in MARKS:
            continue
        statement = Statement(line, _plain(instruction), instruction.accesses, instruction.opcode.family == "image")
        if "branch" in traits and (named := _TARGET.search(statement.text)):
            if "no-fallthrough" in traits:
                return Node(tuple(body), tuple(branches), numbers[named[1]])
            branches.append((statement, numbers[named[1]]))
        elif "no-fallthrough" in traits:
            return Node(tuple(body), tuple(branches), None, statement)
        else:
            body.append(statement)
    return Node(tuple(body), tuple(branches), following)


def _plain(instruction: Instruction) -> str:
    text = instruction.text
    cut = blanked(text).find(" :: ")
    inline, rest = _after_inline_text(text if cut < 0 else text[:cut])
    return _in_a_string(_INLINE_COMMENT.sub("", inline)) + _ANNOTATIONS.sub("", _FLAGS.sub("", rest))


def _in_a_string(text: str) -> str:
    """Return the user's text, for a string of MIR or IR, so that it holds no directive."""
    return _END_OF_DIRECTIVE.sub(lambda end: f"\\{ord(end[0]):02X}", text)


def _in_a_check(row: str) -> str:
    """Return a pattern that matches a row, in whose strings the user's text stands, and holds no directive."""
    if '"' not in row:
        return row
    special = re.compile(f"{_END_OF_DIRECTIVE.pattern}|{_START_OF_PATTERN.pattern}")
    return special.sub(lambda sign: f"{{{{[{sign[0]}]}}}}", row)


def _after_inline_text(text: str) -> tuple[str, str]:
    """Cut a statement after the text of its inline assembly, in which no word is MIR's."""
    inline = _INLINE_TEXT.match(text)
    return (inline[0], text[inline.end() :]) if inline else ("", text)


class _Module:
    """The IR that a sketch's statements refer to, under names of its own."""

    def __init__(self) -> None:
        self.pointers: dict[tuple[str, int], str] = {}
        self.symbols: dict[str, str] = {}
        self.metadata: dict[object, str] = {}  # the text of each node, in the order of their numbers

    def statement(self, statement: Statement) -> str:
        inline, rest = _after_inline_text(statement.text)
        text = inline + _SYMBOL.sub(lambda name: self.symbols.setdefault(name[0], f"@g{len(self.symbols)}"), rest)
        accesses = ", ".join(map(self._access, statement.accesses))
        return f"{text} :: {accesses}" if accesses else text

    def _access(self, access: Access) -> str:
        flags = {"volatile": access.volatile, "invariant": access.invariant, "load": access.loads}
        flags |= {"store": access.stores, "monotonic": access.atomic}
        words = [word for word, is_set in flags.items() if is_set]
        words.append(f"(s{8 * access.size})" if access.size else "unknown-size")
        if access.base and access.is_ir_value:
            name = self.pointers.setdefault((access.base, access.space), f"p{len(self.pointers)}")
            words += ["on" if access.loads and access.stores else "from" if access.loads else "into", f"%ir.{name}"]
            words += [f"{'+' if access.offset > 0 else '-'} {abs(access.offset)}"] if access.offset else []
        parts = [" ".join(words)]
        if not access.size or access.size & (access.size - 1):
            parts.append("align 4")
        for key, scopes in (("alias.scope", access.scopes), ("noalias", access.noalias)):
            if scopes:
                members = ", ".join(map(self._scope, sorted(scopes)))
                parts.append(f"!{key} {self._node(scopes, f'!{{{{{members}}}}}')}")
        return f"({', '.join([*parts, *([f'addrspace {access.space}'] if access.space else [])])})"

    def _scope(self, scope: str) -> str:
        domain = self._node(scope.partition("/")[0] + "/", "distinct !{{{own}}}")
        return self._node(scope, f"distinct !{{{{{{own}}, {domain}}}}}")

    def _node(self, key: object, template: str) -> str:
        self.metadata.setdefault(key, template.format(own=f"!{len(self.metadata)}"))
        return f"!{list(self.metadata).index(key)}"

    def lines(self, is_kernel: bool, attributes: list[str]) -> list[str]:
        if not (self.pointers or self.symbols or self.metadata or attributes):
            return []
        parameters = ", ".join(f"ptr addrspace({space}) %{name}" for (_, space), name in self.pointers.items())
        heading = " ".join([f"define {'amdgpu_kernel ' if is_kernel else ''}void @{NAME}({parameters})", *attributes])
        declarations = [f"declare void {name}()" for name in self.symbols.values()]
        metadata = [f"!{number} = {text}" for number, text in enumerate(self.metadata.values())]
        return ["--- |", *(f"  {line}" for line in (f"{heading} {{ ret void }}", *declarations, *metadata)), "..."]


def written(sketch: Sketch, selection: str = ALONE) -> Text:
    """Return a sketch as a lit test with a RUN line and no checks yet."""
    module, numbers = _Module(), {number: index for index, number in enumerate(sketch.nodes)}
    body = [row for number in sketch.nodes for row in _block(sketch, number, numbers, module)]
    features = [*filter(None, [sketch.target.mattr]), *(value for name, value in sketch.settings if name == FEATURE)]
    attributes = [pair for pair in sketch.settings if pair[0] != FEATURE]
    options = [f"-mcpu={sketch.target.mcpu}", *([f"-mattr={','.join(features)}"] if features else [])]
    options += filter(None, (option_for(*pair) for pair in attributes))
    options.append(selection if selection == ALONE else f"'{selection}'")
    writer = Writer()
    command = ["llc -mtriple=amdgcn-amd-amdhsa", *options, "-verify-machineinstrs -o - %s | FileCheck %s"]
    writer.add(f"# RUN: {' '.join(command)}\n")
    for line in module.lines(sketch.is_kernel, [_attribute(*pair) for pair in attributes if not option_for(*pair)]):
        writer.add(line)
    writer.add(f"---\nname: {NAME}")
    if sketch.is_kernel:
        writer.add("machineFunctionInfo:\n  isEntryFunction: true")
    writer.add("body: |")
    for text, statement in body[:-1]:
        writer.add(readable(text), statement)
    writer.add("...")
    return writer.finish()


def _attribute(name: str, value: str) -> str:
    return _in_a_string(f'"{name}"="{value}"' if value else f'"{name}"' if "-" in name else name)


def _block(
    sketch: Sketch, number: int, numbers: dict[int, int], module: _Module
) -> Iterator[tuple[str, Statement | None]]:
    node = sketch.nodes[number]
    yield f"  bb.{numbers[number]}:", None
    if node.successors:
        successors = (f"%bb.{numbers[successor]}" for successor in dict.fromkeys(node.successors))
        yield f"    successors: {', '.join(successors)}", None
        if node.body or node.branches:
            yield "", None
    for statement in node.body:
        yield f"    {module.statement(statement)}", statement
    for branch, destination in node.branches:
        yield f"    {_TARGET.sub(f'%bb.{numbers[destination]}', branch.text)}", branch
    if node.end:
        yield f"    {module.statement(node.end)}", node.end
    elif node.next is None:
        yield "    S_ENDPGM 0", None
    elif numbers[node.next] != numbers[number] + 1:
        yield f"    S_BRANCH %bb.{numbers[node.next]}", None
    yield "", None


def _spaced(end: re.Match[str]) -> str:
    return f" {end[0]}"


def with_checks(test: str, output: Program, remarks: list[str]) -> str:
    """Return a test with comments on top, and with the body of `output` as update_mir_test_checks.py would check it."""
    (function,) = output.functions
    last = max(line for block in function.blocks for line in (block.line, *block.lines))
    rows = [line.rstrip().removeprefix("  ") for line in output.lines[function.blocks[0].line - 1 : last]]
    if len(function.blocks) == 1:
        rows = [row.strip() for row in rows[1:]]
    checks = [f"  ; CHECK-LABEL: name: {NAME}"]
    checks += [
        f"  ; CHECK{'-NEXT' if index else ''}: {_in_a_check(row) or '{{  $}}'}" for index, row in enumerate(rows)
    ]
    heading = "".join(f"# {_END_OF_DIRECTIVE.sub(_spaced, ' '.join(remark.split()))}\n" for remark in remarks)
    return heading + test.replace("\nbody: |\n", "\nbody: |\n" + "\n".join(checks) + "\n", 1)
