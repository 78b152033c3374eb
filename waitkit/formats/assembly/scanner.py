"""Sorting the lines of a text into instructions, labels and directives."""

import re
from itertools import pairwise
from typing import NamedTuple

from waitkit.formats.assembly import directives, sections
from waitkit.formats.assembly.comments import comment_start, leaves_a_string_open, without_block_comments
from waitkit.formats.assembly.embedded_data import EmbeddedData, runs_on
from waitkit.formats.assembly.needs_assembler import NeedsAssembler
from waitkit.formats.assembly.operands import QUOTED, integer, unquoted
from waitkit.formats.assembly.sections import TEXT, Section, Sections
from waitkit.support.errors import WaitkitError

_PREPROCESSOR = re.compile(
    r"^[ \t]*+#(?:if[ \t(]|[ \t]*+(?:include[ \t]*+[<\"]|define[ \t]++[A-Z_]|ifn?def[ \t]|endif\b))", re.MULTILINE
)
_PLAIN_LABEL = re.compile(r"(\.L\w++):\r?")
_MARK = re.compile(r"(?:;|//)\s*(asyncmark|wait_asyncmark\(\d+\))", re.IGNORECASE)
_BLOCK_COMMENT = re.compile(r"; %(bb\.\d+):")

_LABEL = re.compile(rf"([\w.$]+|{QUOTED.pattern})\s*:(?!:)")
_DEMANGLED_LABEL = re.compile(r"([^(]*+\(.*\)[^:)]*+):")
_ASSIGNMENT = re.compile(r"([\w.$]+)\s*=")
# LLVM prints the name of a kernel's descriptor without quotes, whatever it holds.
_DECLARATION = re.compile(
    rf"\.(?:type\s+([\w.$]+|{QUOTED.pattern})\s*,?\s*(?:[@%#\"]?function|STT_FUNC)"
    rf"|(?:amdhsa_kernel|amdgpu_hsa_kernel)\s+({QUOTED.pattern}|[^\s;#/]+))",
    re.IGNORECASE,
)

# llvm-objdump's lines, and rocgdb's. The encoding of a branch starts with BF and ends with its count.
_SYMBOL_LINE = re.compile(r"(?:[0-9a-fA-F]{8,16} )?<(.+)>:")
# Eight digits may be a date in a remark, so those count only before an encoding or nothing.
_ADDRESS_COMMENT = re.compile(
    r"//\s*+([0-9A-Fa-f]{9,16}|[0-9A-Fa-f]{8}(?=: *(?:[0-9A-F]+\b(?! [a-z])|<|\s*$))):"
    r"(?: BF[89A][0-9A-F]([0-9A-F]{4}))?"
)
# Nearly every line: an instruction with no label or string, and then any comment; or a directive for the debugger.
# A demangled label such as `size_t f(int):` starts as an instruction does, but is not indented.
_PLAIN_LINE = re.compile(
    r"""(?:[ \t]++|(?![^(]*+\(.*:))([a-z]++_[a-z0-9_]++(?![^ \t\r])(?!\s*:)[^;/#="']*+)"""
    rf"(?:|(?:{_ADDRESS_COMMENT.pattern}|;|//).*)"
    r"|\t\.(?:loc\t|cfi_).*"
)
_ADDRESS_PREFIX = re.compile(r"(?:=>\s*)?0x([0-9a-fA-F]+)(?:\s+<.*>)?:\s*")
_SYMBOL_ROW = re.compile(
    r"[0-9a-f]{16} [lgu! ][w ][C ][W ][Ii ][dD ]([FfO ]) \S+\s+([0-9a-f]{16})(?: \.\w+| 0x\w\w)? (.*)"
)
_NOISE = re.compile(r"SYMBOL TABLE:|(?:Dump|End) of assembler .*|```\w*")
_RELOCATION = re.compile(r"([0-9a-f]{16}):\s+(R_AMDGPU_\w+|Unknown)\s*(.*)")

# `llvm-objdump -D` decodes these too. Any other section that it shows holds code.
DATA_SECTION = re.compile(
    r"\.(?:t?data|rodata|t?bss|note|debug|dyn|hash|gnu|comment|AMDGPU|got|rel|symtab|strtab|shstrtab|eh_frame|group"
    r"|llvm|init_array|fini_array)"
)
_ASSEMBLER_ONLY = re.compile(r"\.(?:macro|endm|rept?|irpc?|endr|if\w*|else\w*|endif|include|incbin|org|err|error)")

_LONGEST_INSTRUCTION = 12  # bytes, of those that end a function


class Label(NamedTuple):
    name: str
    position: int  # of the instruction that follows it
    line: int


class Code:
    """The instructions from one declared function to the next. Undeclared functions may hide in it."""

    def __init__(self, declared: bool, section: Section = TEXT) -> None:
        self.section = section  # it runs on into the next code of the same section, wherever that stands in the text
        self.declared = declared  # its first label is a function's, by `.type` or a kernel descriptor
        self.texts: list[str] = []
        self.lines: list[int] = []
        self.addresses: dict[int, int] = {}  # by position
        self.counts: dict[int, int] = {}  # the low half of a branch's encoding, by address
        self.labels: list[Label] = []
        self.block_names: dict[int, Label] = {}  # from the compiler's `; %bb.3:` comments
        self.aligned: set[int] = set()  # positions that padding may precede
        self.closed_at = -1  # the position of its `.size` or `.Lfunc_end`

    def close_after(self, size: int) -> None:
        """Mark it as whole if its instructions reach the end of its symbol's size."""
        addresses = list(self.addresses.values())
        if addresses[-1] + _LONGEST_INSTRUCTION >= addresses[0] + size:
            self.closed_at = len(self.texts)


class Relocation(NamedTuple):
    code: Code
    position: int  # of the instruction that it changes
    line: int
    address: int
    kind: str
    target: str  # a symbol, and any addend


class Passage(NamedTuple):
    """The lines between a directive such as `.amdhsa_kernel` and its end."""

    directive: str
    name: str
    line: int
    text: str


class Source:
    """What a text holds, before any instruction is decoded."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.code = [Code(declared=False)]
        self.passages: list[Passage] = []
        self.relocations: list[Relocation] = []
        self.processors: list[tuple[str, int]] = []  # each directive that names one, with its line
        self.functions: set[str] = set()
        self.kernels: set[str] = set()
        self.exported: set[str] = set()
        self.symbols: set[str] = set()  # those that `.set` gives a value
        self.values: dict[str, set[str]] = {}  # the expressions that each of those is set to
        self.text: str | None = None  # without block comments
        self.lines: list[str] = []  # of that text
        self.crowded: dict[int, str] = {}  # lines with more than an instruction, and the labels that it follows
        self.is_disassembly = False  # its instructions stand beside their addresses
        self.is_objdump = False  # it has llvm-objdump's heading, and so should be whole

    def add_label(self, name: str, line: int) -> None:
        if name in self.functions:
            self.code.append(Code(declared=True, section=self.code[-1].section))
        code = self.code[-1]
        code.labels.append(Label(name, len(code.texts), line))
        if name.startswith(".Lfunc_end"):
            code.closed_at = len(code.texts)

    def add_instruction(self, text: str, line: int, address: int | None) -> None:
        code = self.code[-1]
        if address is not None:
            code.addresses[len(code.texts)] = address
            self.is_disassembly = True
        code.texts.append(text)
        code.lines.append(line)


def refuse_preprocessor_lines(text: str, path: str) -> None:
    """Read as comments, `#if` and `#endif` would let a wait count that the build leaves out."""
    if directive := "#" in text and _PREPROCESSOR.search(text):
        cause = "an assembler would take this line for a comment; run the C preprocessor first (clang -E -P)"
        raise WaitkitError(cause, path, text.count("\n", 0, directive.start()) + 1)


def scan(text: str, path: str) -> Source:
    return _Scanner(text, path).scan()


class _Scanner:
    def __init__(self, text: str, path: str) -> None:
        self.source = source = Source(path)
        if text.startswith("\ufeff"):
            text = text[1:]
            source.crowded[1] = ""
        if "/*" in text:
            text, shared_lines = without_block_comments(text, path)
            source.crowded |= dict.fromkeys(shared_lines, "")
        source.text, source.lines = text, text.split("\n")
        for declaration in _DECLARATION.finditer(text):
            before = text[text.rfind("\n", 0, declaration.start()) + 1 : declaration.start()]
            if comment_start(before) == len(before) and not leaves_a_string_open(before):
                source.functions.add(unquoted(declaration[1] or declaration[2]))
        self.rows = enumerate(source.lines, 1)
        self.seen: dict[str, str] = {}  # lines that are one instruction wherever they stand, or "" for nothing
        self.sizes: dict[str, int] = {}  # of functions, from a symbol table
        self.sections = Sections()
        self.has_sections = False
        # While the text is scanned, `source.code` is the list of the section that is being filled.
        self.code_by_section = {TEXT: source.code}
        self.last_code_section = source.code
        self.skips_section = False  # of a disassembly
        self.data = EmbeddedData(source)

    def scan(self) -> Source:
        source, seen = self.source, self.seen
        code = source.code[-1]
        for line, row in self.rows:
            text = seen.get(row)
            if text is None and (plain := _PLAIN_LINE.fullmatch(row)):
                text, address, count = plain.groups("")
                text = text.rstrip()
                if address:
                    self._disassembled(text, address, count, line)
                    continue
                seen[row] = text
            if text:
                code.texts.append(text)
                code.lines.append(line)
            elif text is None:
                try:
                    self._row(row, line)
                except WaitkitError as error:
                    raise error.at(source.path, line) from None
                code = source.code[-1]
        self._join_sections()
        self.data.require_unreached()
        for code in source.code:
            if code.declared and code.addresses and code.labels[0].name in self.sizes:
                code.close_after(self.sizes[code.labels[0].name])
        instruction_lines = {line for code in source.code for line in code.lines} if source.crowded else ()
        source.crowded = {line: labels for line, labels in source.crowded.items() if line in instruction_lines}
        return source

    def _join_sections(self) -> None:
        """Put the code of all sections in the order of the text, after whatever has no instructions."""
        source = self.source
        source.code = [code for section in self.code_by_section.values() for code in section]
        if len(self.code_by_section) == 1:
            return
        source.code.sort(key=lambda code: code.lines[0] if code.lines else code.labels[0].line if code.declared else 0)
        for earlier, later in pairwise(code for code in source.code if code.lines):
            if earlier.lines[-1] > later.lines[0]:
                cause = "code of another section in the middle of a function needs an assembler"
                raise NeedsAssembler(cause, source.path, later.lines[0])
        # `1b` is the nearest in the text, whichever section holds it.
        numbered: dict[str, Section] = {}
        for code in source.code:
            for name, _, line in code.labels:
                if name.isdigit() and numbered.setdefault(name, code.section) != code.section:
                    raise NeedsAssembler(f"the label {name} in several sections needs an assembler", source.path, line)

    def _row(self, row: str, line: int) -> None:
        if label := _PLAIN_LABEL.fullmatch(row):
            return self.source.add_label(label[1], line)
        text = row.strip()
        cut = comment_start(text)
        text, comment = text[:cut].rstrip(), text[cut:]
        if not text:
            self._comment(comment, row, line)
        elif comment and (place := _ADDRESS_COMMENT.match(comment)):
            self._disassembled(text, place[1], place[2], line)
        elif not self._tool_output(text, line):
            self._statement(text, line)
        return None

    def _disassembled(self, text: str, address: str, count: str | None, line: int) -> None:
        """Take an instruction with the address in its comment, and the count in its encoding if it is a branch."""
        if count:
            self.source.code[-1].counts[int(address, 16)] = int(count, 16)
        if not self.skips_section:
            self.source.add_instruction(text, line, int(address, 16))

    def _comment(self, comment: str, row: str, line: int) -> None:
        if mark := _MARK.fullmatch(comment):
            self.source.add_instruction(f"; {mark[1].lower()}", line, None)
        elif block := _BLOCK_COMMENT.match(comment):
            code = self.source.code[-1]
            code.block_names[len(code.texts)] = Label(block[1], len(code.texts), line)
        else:
            self.seen[row] = ""

    def _tool_output(self, text: str, line: int) -> bool:
        """Take a line that a disassembler or a bug tracker put there."""
        source = self.source
        if text[0] == ".":
            return text == "..." and source.is_objdump  # there, a run of zeros
        if symbol := _SYMBOL_LINE.fullmatch(text):
            if not self.skips_section:
                source.add_label(symbol[1], line)
        elif place := _ADDRESS_PREFIX.match(text):
            source.add_instruction(text[place.end() :], line, int(place[1], 16))
        elif text.startswith("Disassembly of section "):
            name = text.removeprefix("Disassembly of section ").removesuffix(":")
            self.skips_section = DATA_SECTION.match(name) is not None
            if not self.skips_section:
                # Its addresses may start again from 0, and a library has a section of this name for each object.
                source.code.append(Code(declared=False, section=Section(name, str(line))))
        elif "file format elf" in text and '"' not in text:
            source.is_objdump = source.is_disassembly = True
        elif relocation := _RELOCATION.fullmatch(text):
            if not self.skips_section and relocation[2] != "R_AMDGPU_NONE":
                code, address = source.code[-1], int(relocation[1], 16)
                source.relocations.append(Relocation(code, len(code.texts) - 1, line, address, *relocation.group(2, 3)))
        elif entry := _SYMBOL_ROW.fullmatch(text):
            if text.partition(" ")[2].startswith("g"):
                source.exported.add(entry[3])
            if entry[1] == "F":
                source.functions.add(entry[3])
                self.sizes[entry[3]] = int(entry[2], 16)
            elif entry[3].endswith(".kd"):
                source.kernels.add(entry[3].removesuffix(".kd"))
        else:
            return _NOISE.fullmatch(text) is not None
        return True

    def _statement(self, text: str, line: int) -> None:
        """Read any labels, and then a directive, an assignment, an instruction or nothing."""
        start = 0
        while label := _LABEL.match(text, start) or (text[-1] == ":" and _DEMANGLED_LABEL.fullmatch(text, start)):
            if label[1][0].isdigit() and integer(label[1]) is not None and label[1] != str(integer(label[1])):
                raise NeedsAssembler(f"the label {label[1]}, which is not in decimal, needs an assembler")
            self.source.add_label(unquoted(label[1]), line)
            start = label.end()
            while text[start : start + 1].isspace():
                start += 1
        rest = text[start:]
        if not rest:
            return
        if assignment := _ASSIGNMENT.match(rest):
            self._assign(assignment[1], rest[assignment.end() :])
        elif rest in ("...", "…", "[...]"):
            raise WaitkitError(f"{rest!r} stands for code that was left out, which may hold loads or waits")
        elif rest[0] == ".":
            name, *arguments = rest.split(None, 1)
            self._directive(name.lower(), "".join(arguments), line)
        else:
            if start:
                self.source.crowded[line] = text[:start].rstrip()
            self.source.add_instruction(rest, line, None)

    def _assign(self, symbol: str, value: str) -> None:
        if symbol == ".":
            raise NeedsAssembler("moving the current address needs an assembler")
        self.source.symbols.add(symbol)
        self.source.values.setdefault(symbol, set()).add(value.strip())

    def _directive(self, name: str, arguments: str, line: int) -> None:
        source = self.source
        code = source.code[-1]
        quoted = QUOTED.match(arguments)
        first = unquoted(quoted[0]) if quoted else arguments.partition(",")[0].strip()
        holds_code = bool(code.texts) or self.sections.is_code
        if '"' in arguments and name != ".amdhsa_kernel" and leaves_a_string_open(arguments):
            raise WaitkitError("this string does not end on its line")
        if name in directives.ASSIGNMENTS:
            self._assign(first, arguments.rpartition(",")[2])
        elif directives.DATA.fullmatch(name):
            if holds_code:
                self.data.add(name, arguments, line, self.has_sections)
        elif name in sections.DIRECTIVES:
            self._section(name, arguments)
        elif name in directives.BLOCK_ENDS:
            if name in directives.DESCRIPTORS and runs_on(code) and not self.skips_section:
                raise NeedsAssembler(f"the instructions before {name} would run on into the kernel's descriptor")
            self._passage(name, first, line)
        elif name in (".globl", ".global"):
            source.exported.update([first] if quoted else map(str.strip, arguments.split(",")))
        elif directives.ALIGNMENT.fullmatch(name):
            if holds_code:
                self.data.align(name, arguments, line)
        elif name == ".size":
            code = code if holds_code else self.last_code_section[-1]
            code.closed_at = len(code.texts)
        elif name == ".type":
            if "object" in arguments.lower().removeprefix(first.lower()):
                self.data.objects.add(first)
        elif name in directives.PROCESSORS:
            source.processors.append((arguments, line))
        elif name == ".end":
            for _ in self.rows:
                pass  # the assembler reads no further
        elif _ASSEMBLER_ONLY.fullmatch(name):
            raise NeedsAssembler(f"{name} needs an assembler")
        elif not directives.HARMLESS.fullmatch(name):
            raise NeedsAssembler(f"unknown directive {name[:40]!r}")

    def _section(self, directive: str, arguments: str) -> None:
        self.has_sections = True
        self.sections.follow(directive, arguments)
        section, subsection = self.sections.place
        if subsection:
            raise NeedsAssembler("a subsection needs an assembler")
        self.source.code = self.code_by_section.setdefault(section, [Code(declared=False, section=section)])
        if self.sections.is_code:
            self.last_code_section = self.source.code

    def _passage(self, directive: str, name: str, line: int) -> None:
        end = directives.BLOCK_ENDS[directive]
        rows: list[str] = []
        for _, row in self.rows:
            if row.lstrip()[: len(end)].lower() == end:
                if row[: comment_start(row)].strip().lower() != end:
                    raise NeedsAssembler(f"a statement on the line of {end} needs an assembler")
                if directive in directives.DESCRIPTORS:
                    for setting in rows:
                        directives.require_plain_setting(setting)
                if directive == ".amd_kernel_code_t" and self.source.code[-1].labels:
                    name = self.source.code[-1].labels[-1].name
                self.source.passages.append(Passage(directive, name, line, "\n".join(rows)))
                return
            rows.append(row.rstrip())
        raise WaitkitError(f"{directive} has no {end}; is the file cut short?")
