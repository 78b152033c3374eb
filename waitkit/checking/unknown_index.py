"""An instruction whose registers depend on an index that is not known."""

from waitkit.isa.registers import Units
from waitkit.program.instruction import Instruction, Operand


class UnknownIndex(Instruction):
    """Beside its operands, it touches some register of `may_read` or `may_write`."""

    __slots__ = ("may_read", "may_write")

    def __init__(self, like: Instruction, operands: tuple[Operand, ...], may_read: Units, may_write: Units) -> None:
        super().__init__(like.text, like.opcode, operands, like.accesses, like.fields, naming=like.naming)
        self.may_read, self.may_write = may_read, may_write
        self.reads |= may_read
        self.writes |= may_write
