"""Write waitkit/formats/mir/signatures.txt: `python -m tests.derive.signatures`. It needs what `opcodes` needs."""

from pathlib import Path

from tests.derive.llvm import before_encoding, descriptions
from waitkit.formats.mir import signatures
from waitkit.isa import opcodes

_HEADER = "# Each opcode's fewest explicit operands in LLVM 19, 22 and 24git. By `python -m tests.derive.signatures`."


def _may_name_a_register(opcode):
    if opcode.slots:
        return bool(opcode.results) or any(slot.register_class for slot in opcode.slots)
    return "SOPP" not in opcode.flags


def text(versions):
    """An opcode that names no register can hide none, and gets 0."""
    fewest = {}
    for table in versions:
        for name, opcode in before_encoding(table).items():
            count = opcode.operands if _may_name_a_register(opcode) else 0
            key = opcodes.table_name(name)
            fewest[key] = min(count, fewest.get(key, count))
    return "\n".join([_HEADER, *sorted(f"{name} {count}" for name, count in fewest.items()), ""])


if __name__ == "__main__":
    Path(signatures.__file__).with_suffix(".txt").write_text(text(map(descriptions, (19, 22, 24))))
