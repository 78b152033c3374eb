"""Sorting the lines of a text into instructions, labels and directives."""

import re
from typing import NamedTuple

from waitkit.errors import WaitkitError
from waitkit.formats.assembly.errors import NeedsAssembler
from waitkit.formats.assembly.operands import QUOTED, integer, is_local, unquoted

_COMMENTS = re.compile(r'"(?:\\.|[^"\\\n])*+"?|(?:[;#]|//)[^\n]*| ?/\*(?s:.*?)(?:\*/|\Z)')
_PREPROCESSOR = re.compile(
    r"^[ \t]*+#(?:if[ \t(]|[ \t]*+(?:include[ \t]*+[<\"]|define[ \t]++[A-Z_]|ifn?def[ \t]|endif\b))", re.MULTILINE
)
_COMMENT_START = re.compile(r"[;#]|//")
# Most of a compiler's lines: an instruction with no comment, or a directive for the debugger.
_PLAIN_LINE = re.compile(r"\t(?:([a-z]++_\w++ [^;/#=:\r]*+(?::[^;/#=\r]++)?+)(?<!\s)\r?|\.(?:loc\t|cfi_).*)")
_PLAIN_LABEL = re.compile(r"(\.L\w++):\r?")
_MARK = re.compile(r"(?:;|//)\s*(asyncmark|wait_asyncmark\(\d+\))", re.IGNORECASE)
_BLOCK_COMMENT = re.compile(r"; %(bb\.\d+):")

_LABEL = re.compile(rf"([\w.$]+|{QUOTED.pattern})\s*:(?!:)")
_DEMANGLED_LABEL = re.compile(r"([^(]*+\(.*\)[^:)]*+):")
_ASSIGNMENT = re.compile(r"([\w.$]+)\s*=")
# LLVM prints the name of a kernel's descriptor without quotes, whatever it holds.
_DECLARATION = re.compile(
    rf"\.(?:type\s+([\w.$]+|{QUOTED.pattern})\s*,\s*[@%]function"
    rf"|(?:amdhsa_kernel|amdgpu_hsa_kernel)\s+({QUOTED.pattern}|[^\s;#/]+))",
    re.IGNORECASE,
)

# llvm-objdump's lines, and rocgdb's. The encoding of a branch starts with BF and ends with its count.
_SYMBOL_LINE = re.compile(r"(?:[0-9a-fA-F]{8,16} )?<(.+)>:")
_ADDRESS_COMMENT = re.compile(r"\s*([0-9A-Fa-f]{8,16}):(?: BF[89A][0-9A-F]([0-9A-F]{4}))?")
_ADDRESS_PREFIX = re.compile(r"(?:=>\s*)?0x([0-9a-fA-F]+)(?:\s+<.*>)?:\s*")
_SYMBOL_ROW = re.compile(
    r"[0-9a-f]{16} [lgu! ][w ][C ][W ][Ii ][dD ]([FfO ]) \S+\s+([0-9a-f]{16})(?: \.\w+| 0x\w\w)? (.*)"
)
_NOISE = re.compile(r"SYMBOL TABLE:|[0-9a-f]{16}:\s+R_AMDGPU_.*|(?:Dump|End) of assembler .*|```\w*")

_ASSEMBLER_ONLY = re.compile(r"\.(?:macro|endm|rept?|irpc?|endr|if\w*|else\w*|endif|include|incbin|org|err|error)")
_DATA = re.compile(
    r"\.(?:[1248]?byte|short|hword|value|word|int|long|quad|octa|single|float|double|ascii|asciz|string|[us]leb128"
    r"|zero|space|skip|fill|inst|dc(?:\.\w)?)"
)
_HARMLESS = re.compile(
    r"\.(?:loc|file|cfi_\w+|local|weak|hidden|protected|internal|extern|ident|l?comm"
    r"|addrsig\w*|amd\w+|hsa_\w+|end|symver|weakref|reloc|cg_profile|no_dead_strip|loc_label|print|warning)"
)
_PADDING_WORDS = (0xBF800000, 0xBF9F0000)  # s_nop 0 and s_code_end

_LONGEST_INSTRUCTION = 12  # bytes, of those that end a function

_BLOCK_ENDS = {
    ".amdhsa_kernel": ".end_amdhsa_kernel",
    ".amdgpu_metadata": ".end_amdgpu_metadata",
    ".amdgpu_pal_metadata": ".end_amdgpu_pal_metadata",
    ".amd_amdgpu_hsa_metadata": ".end_amd_amdgpu_hsa_metadata",
    ".amd_kernel_code_t": ".end_amd_kernel_code_t",
}


class Label(NamedTuple):
    name: str
    position: int  # of the instruction that follows it
    line: int


class Code:
    """The instructions from one declared function to the next. Undeclared functions may hide in it."""

    def __init__(self, declared: bool) -> None:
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
        """It is whole if its last instruction is the last that its symbol's size covers, or a later one."""
        addresses = list(self.addresses.values())
        if addresses[-1] + _LONGEST_INSTRUCTION >= addresses[0] + size:
            self.closed_at = len(self.texts)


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
        self.processors: list[tuple[str, int]] = []  # each directive that names one, with its line
        self.functions: set[str] = set()
        self.kernels: set[str] = set()
        self.exported: set[str] = set()
        self.symbols: set[str] = set()  # those that `.set` gives a value
        self.lines: list[str] = []  # without block comments
        self.crowded: dict[int, str] = {}  # lines with more than an instruction, and the labels that it follows
        self.is_disassembly = False  # its instructions stand beside their addresses
        self.is_objdump = False  # it has llvm-objdump's heading, and so should be whole

    def add_label(self, name: str, line: int) -> None:
        if name in self.functions:
            self.code.append(Code(declared=True))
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
            text = self._without_block_comments(text)
        source.lines = text.split("\n")
        for function, kernel in _DECLARATION.findall(text):
            source.functions.add(unquoted(function or kernel))
        self.rows = enumerate(source.lines, 1)
        self.seen: dict[str, str] = {}  # lines that are one instruction wherever they stand, or "" for nothing
        self.objects: set[str] = set()
        self.sizes: dict[str, int] = {}  # of functions, from a symbol table
        self.sections = [True]  # a stack: whether each holds code
        self.previous_section = True
        self.has_sections = False

    def _without_block_comments(self, text: str) -> str:
        line, counted = 1, 0

        def blanked(match: re.Match[str]) -> str:
            nonlocal line, counted
            comment = match[0].lstrip(" ")
            if not comment.startswith("/*"):
                return comment
            breaks = comment.count("\n")
            is_closed = comment[2:].endswith("*/")
            if breaks or not is_closed:
                line += text.count("\n", counted, match.start())
                counted = match.start()
                if not is_closed:
                    raise WaitkitError("this /* comment never ends; is the file cut short?", self.source.path, line)
                self.source.crowded[line + breaks] = ""
            if breaks:
                return "\n" * breaks
            return "" if text[match.end() : match.end() + 1] in " ,|)." else " "

        return _COMMENTS.sub(blanked, text)

    def scan(self) -> Source:
        source, seen = self.source, self.seen
        code = source.code[-1]
        for line, row in self.rows:
            text = seen.get(row)
            if text is None and (plain := _PLAIN_LINE.fullmatch(row)):
                seen[row] = text = plain[1] or ""
            if text is None and (label := _PLAIN_LABEL.fullmatch(row)):
                source.add_label(label[1], line)
                code = source.code[-1]
            elif text is None:
                try:
                    self._row(row, line)
                except WaitkitError as error:
                    raise error.at(source.path, line) from None
                code = source.code[-1]
            elif text:
                code.texts.append(text)
                code.lines.append(line)
        for code in source.code:
            if code.declared and code.addresses and code.labels[0].name in self.sizes:
                code.close_after(self.sizes[code.labels[0].name])
        instruction_lines = {line for code in source.code for line in code.lines} if source.crowded else ()
        source.crowded = {line: labels for line, labels in source.crowded.items() if line in instruction_lines}
        return source

    def _row(self, row: str, line: int) -> None:
        text, address = row.strip(), None
        after_quoted_label = quoted.end() if text[:1] == '"' and (quoted := QUOTED.match(text)) else 0
        if cut := _COMMENT_START.search(text, after_quoted_label):
            comment = text[cut.start() :]
            if cut.start() == 0:
                return self._comment(comment, row, line)
            if comment[0] == "/" and (place := _ADDRESS_COMMENT.match(comment, 2)):
                address = int(place[1], 16)
                if place[2]:
                    self.source.code[-1].counts[address] = int(place[2], 16)
            text = text[: cut.start()].rstrip()
        mnemonic = text.partition(" ")[0]
        if not text:
            self.seen[row] = ""
        elif address is not None:
            if self.sections[-1]:
                self.source.add_instruction(text, line, address)
        elif "_" in mnemonic and mnemonic.isidentifier() and "=" not in text and text[-1] != ":":
            self.seen[row] = text
            self.source.add_instruction(text, line, None)
        elif not self._tool_output(text, line):
            self._statement(text, line)
        return None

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
            if self.sections[-1]:
                source.add_label(symbol[1], line)
        elif place := _ADDRESS_PREFIX.match(text):
            source.add_instruction(text[place.end() :], line, int(place[1], 16))
        elif text.startswith("Disassembly of section "):
            self.sections = [text.startswith("Disassembly of section .text")]
            if self.sections[0]:
                source.code.append(Code(declared=False))  # its addresses may start again from 0
        elif "file format elf" in text:
            source.is_objdump = source.is_disassembly = True
        elif entry := _SYMBOL_ROW.fullmatch(text):
            if entry[1] == "F":
                source.functions.add(entry[3])
                self.sizes[entry[3]] = int(entry[2], 16)
            elif entry[3].endswith(".kd"):
                source.kernels.add(entry[3].removesuffix(".kd"))
        else:
            return _NOISE.fullmatch(text) is not None
        return True

    def _statement(self, text: str, line: int) -> None:
        """Any labels, and then a directive, an assignment, an instruction or nothing."""
        start = 0
        while label := _LABEL.match(text, start) or (text[-1] == ":" and _DEMANGLED_LABEL.fullmatch(text, start)):
            self.source.add_label(unquoted(label[1]), line)
            start = label.end()
            while text[start : start + 1].isspace():
                start += 1
        rest = text[start:]
        if not rest:
            return
        if assignment := _ASSIGNMENT.match(rest):
            self.source.symbols.add(assignment[1])
        elif rest in ("...", "…", "[...]"):
            raise WaitkitError(f"{rest!r} stands for code that was left out, which may hold loads or waits")
        elif rest[0] == ".":
            name, *arguments = rest.split(None, 1)
            self._directive(name.lower(), "".join(arguments), line)
        else:
            if start:
                self.source.crowded[line] = text[:start].rstrip()
            self.source.add_instruction(rest, line, None)

    def _directive(self, name: str, arguments: str, line: int) -> None:
        source = self.source
        quoted = QUOTED.match(arguments)
        first = unquoted(quoted[0]) if quoted else arguments.partition(",")[0].strip()
        if name in (".set", ".equ", ".equiv"):
            source.symbols.add(first)
        elif _DATA.fullmatch(name):
            if self.sections[-1] and not self._is_data(name, arguments):
                raise NeedsAssembler(f"{name} among instructions may be code, which needs an assembler")
        elif name in (".text", ".data", ".rodata", ".bss", ".previous") or name.endswith("section"):
            self._section(name, first, arguments)
        elif name in _BLOCK_ENDS:
            self._passage(name, first, line)
        elif name in (".globl", ".global"):
            source.exported.add(first)
        elif "align" in name:
            if self.sections[-1]:
                source.code[-1].aligned.add(len(source.code[-1].texts))
        elif name == ".size":
            source.code[-1].closed_at = len(source.code[-1].texts)
        elif name == ".type":
            if "object" in arguments.partition(",")[2]:
                self.objects.add(first)
        elif name in (".amdgcn_target", ".amd_amdgpu_isa", ".hsa_code_object_isa"):
            source.processors.append((arguments, line))
        elif _ASSEMBLER_ONLY.fullmatch(name):
            raise NeedsAssembler(f"{name} needs an assembler")
        elif not _HARMLESS.fullmatch(name):
            raise NeedsAssembler(f"unknown directive {name[:40]!r}")

    def _section(self, directive: str, name: str, arguments: str) -> None:
        self.has_sections = True
        current = self.sections[-1]
        is_code = (
            directive == ".text" or name.startswith(".text") or bool(re.search(r',\s*"\w*x|#execinstr', arguments))
        )
        if directive == ".pushsection":
            self.sections.append(is_code)
        elif directive == ".popsection":
            self.sections = self.sections[:-1] or [True]
        elif directive == ".subsection":
            raise NeedsAssembler(".subsection needs an assembler")
        else:
            self.sections[-1] = self.previous_section if directive == ".previous" else is_code
        self.previous_section = current

    def _is_data(self, directive: str, arguments: str) -> bool:
        """Whether a data directive in a code section is padding or a variable, rather than raw instructions."""
        code = self.source.code[-1]
        follows_the_end = not code.texts or code.texts[-1].lower().startswith(
            ("s_endpgm", "s_setpc", "s_set_pc", "s_code")
        )
        if directive == ".fill" and integer(arguments.rpartition(",")[2].strip()) in _PADDING_WORDS:
            # LLVM 19 opens a kernel that preloads its arguments with a trap, and pads that to 256 bytes.
            return follows_the_end or code.closed_at == len(code.texts) or code.texts[-1].startswith("s_trap")
        if not (follows_the_end and code.labels and code.labels[-1].position == len(code.texts)):
            return False
        label = code.labels[-1].name
        # Compiler Explorer hides the section directives, but not the strings and the bytes that they introduce.
        # A compiler prints a variable in decimal, and people write a raw instruction in hex.
        is_variable = label.startswith("__") or (arguments.strip().isdecimal() and not is_local(label))
        is_hidden = not self.has_sections and (directive.startswith((".asci", ".zero")) or is_variable)
        return label in self.objects or is_hidden

    def _passage(self, directive: str, name: str, line: int) -> None:
        end = _BLOCK_ENDS[directive]
        rows: list[str] = []
        for _, row in self.rows:
            if row.lstrip()[: len(end)].lower() == end:
                if directive == ".amd_kernel_code_t" and self.source.code[-1].labels:
                    name = self.source.code[-1].labels[-1].name
                self.source.passages.append(Passage(directive, name, line, "\n".join(rows)))
                return
            rows.append(row.rstrip())
        raise WaitkitError(f"{directive} has no {end}; is the file cut short?")
