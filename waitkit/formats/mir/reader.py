"""A MIR file to a Program.

The file is a stream of YAML documents: perhaps an IR module, then one for each function. The pass needs four of
their hundred keys, and must copy the rest byte for byte, so they are searched as text and never parsed as YAML.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from waitkit.errors import WaitkitError
from waitkit.formats.mir.body import BodyReader
from waitkit.formats.mir.instructions import Decoder
from waitkit.formats.mir.memory import Accesses
from waitkit.formats.mir.syntax import MirSyntax
from waitkit.formats.mir.targets import Targets
from waitkit.isa.processors import Target
from waitkit.program.model import Function, Program, Resources

_NAME = re.compile(r"""\n[ \t]*name:[ \t]*('(?:[^'\n]|'')*'|"(?:[^"\\\n]|\\.)*"|[^\s#]+)""")
_BODY = re.compile(r"body:[ \t]*\|[-+]?[ \t]*(?:#.*)?\r?\n")
_BODY_END = re.compile(r"\n(?=[^\s#;])")
_SYMBOLIC_WAIT = re.compile(r"S_WAIT\w+ \.[A-Z]")
_FLAGS = {key: re.compile(rf"{key}: *(\w+)") for key in ("isEntryFunction", "hasCalls", "ldsSize")}


class _Document(NamedTuple):
    text: str  # from the newline before its first line
    line: int  # the number of that first line


def read_mir(text: str, path: str, mcpu: str | None = None, mattr: str | None = None) -> Program:
    """`mcpu` applies to functions that name no processor, and `mattr` is added to their features, as in llc."""
    try:
        documents = list(_documents(text.removeprefix("\ufeff")))
        module = next((document.text for document in documents if re.match(r"\n--- *\|", document.text)), "")
        reader = _FunctionReader(text, Targets(text, module, mcpu, mattr))
        if module or len(documents) > 1 or _BODY.search(text):
            functions = [f for d in documents if d.text is not module and (f := reader.read_document(d))]
            _check_whole(documents[-1], functions, reader.targets)
        else:
            functions = [reader.read_fragment(text.removeprefix("\ufeff"))]
        if not any(function.blocks for function in functions):
            raise WaitkitError("there is no MIR function here", line=1)
    except WaitkitError as error:
        raise error.at(path) from None
    symbolic = reader.targets.has_new_triple or bool(_SYMBOLIC_WAIT.search(text))
    return Program(path, "mir", text, functions, MirSyntax(symbolic))


def _documents(text: str) -> Iterator[_Document]:
    text = "\n" + text
    start, line = 0, 1
    while start >= 0:
        end = text.find("\n---", start + 1)
        document = text[start:end] if end >= 0 else text[start:]
        yield _Document(document, line)
        start, line = end, line + document.count("\n")


def _check_whole(last: _Document, functions: list[Function], targets: Targets) -> None:
    """llc closes each document with `...`. People leave that out, so its absence alone proves nothing."""
    if "\n..." in last.text:
        return
    blocks = functions[-1].blocks if functions and functions[-1].line >= last.line else []
    ends_well = blocks and blocks[-1].instructions and "no-fallthrough" in blocks[-1].instructions[-1].opcode.traits
    is_from_llc = "failedISel:" in last.text
    lacks_functions = len(functions) < len(targets.definitions)
    if (not blocks and last.text.strip("-\r\n ")) or lacks_functions or (is_from_llc and not ends_well):
        raise WaitkitError("the file is cut short", line=last.line + last.text.rstrip().count("\n") - 1)


class _FunctionReader:
    def __init__(self, file_text: str, targets: Targets) -> None:
        self.targets = targets
        self._accesses = Accesses(file_text)
        self._bodies: dict[Target, BodyReader] = {}

    def _body_reader(self, target: Target) -> BodyReader:
        if target not in self._bodies:
            self._bodies[target] = BodyReader(Decoder(target, self._accesses))
        return self._bodies[target]

    def read_fragment(self, text: str) -> Function:
        """Blocks or instructions with no document around them count as a kernel."""
        target, attributes = self.targets.of("snippet")
        blocks = self._body_reader(target).read(text.split("\n"), 1)
        return Function("snippet", 1, target, blocks, is_kernel=True, attributes=attributes)

    def read_document(self, document: _Document) -> Function | None:
        text = document.text
        body = _BODY.search(text)
        if not body:
            if key := re.search(r"\n *body:(?! *(''|\"\"))", text):
                raise WaitkitError("expected `body: |`", line=document.line + text.count("\n", 0, key.start()))
            return None
        after_body = _BODY_END.search(text, body.end() - 1)
        end = after_body.start() if after_body else len(text)
        keys = text[: body.start()] + text[end:]
        body_line = document.line + text.count("\n", 0, body.end()) - 1
        if not (named := _NAME.search(keys)):
            raise WaitkitError("this function has no name", line=body_line - 1)
        name = _unquoted(named[1])
        line = document.line + keys.count("\n", 0, named.start())
        if stray := re.search(r"\n[^\s#;]*.*(\$[sv]gpr\d.* = |bb\.\d+:|S_ENDPGM)", re.sub(r"[#;].*", "", text[end:])):
            cause = "this line is outside the body of its function, which ends at the first line with no indentation"
            raise WaitkitError(
                cause, line=document.line + text.count("\n", 0, end) + stray.string.count("\n", 0, stray.start())
            )
        try:
            target, attributes = self.targets.of(name)
        except WaitkitError as error:
            raise WaitkitError(error.cause, line=error.line or line) from None
        blocks = self._body_reader(target).read(text[body.end() : end].split("\n"), body_line)
        if not blocks:
            return None
        return Function(
            name,
            line,
            target,
            blocks,
            is_kernel=_flag(keys, "isEntryFunction") == "true",
            has_calls=_flag(keys, "hasCalls") == "true",
            attributes=attributes,
            resources=Resources(_workgroup_size(attributes), _number(_flag(keys, "ldsSize"))),
        )


def _flag(keys: str, key: str) -> str:
    for match in _FLAGS[key].finditer(keys):
        if "#" not in keys[keys.rfind("\n", 0, match.start()) + 1 : match.start()]:
            return match[1]
    return ""


def _number(text: str) -> int | None:
    return int(text[:12]) if text.isdecimal() else None


def _workgroup_size(attributes: Mapping[str, str]) -> int | None:
    return _number(attributes.get("amdgpu-flat-work-group-size", "").rpartition(",")[2].strip())


def _unquoted(scalar: str) -> str:
    if scalar[0] not in "'\"":
        return scalar
    import yaml

    try:
        return str(yaml.safe_load(scalar))
    except yaml.YAMLError:
        raise WaitkitError(f"cannot read the function name {scalar}") from None
