"""One function with all that is known of its waits: what the listing and the CFG both draw."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from waitkit.checking.findings import Finding
from waitkit.program.instruction import Instruction
from waitkit.program.model import Function
from waitkit.program.source_lines import SourceLine

# How a wait differs from the input's or, in an overlay, from the baseline's. The checker supplies `missing`.
Change = Literal["inserted", "tightened", "kept", "relaxed", "moved", "deleted", "missing"]

Site = tuple[int, int]  # a block, and a position among its rows


class Count(NamedTuple):
    counter: str
    value: int | None  # None for a hazard that no count mends, which `counter` then names
    rule: str = ""
    register: str | None = None
    producer: int | None = None  # the `line` of its row
    reason: str = ""

    @classmethod
    def of_finding(cls, finding: Finding, reason: str) -> "Count":
        needed = finding.needed if finding.counter else None
        return cls(
            finding.counter or finding.fix, needed, finding.rule, finding.register, finding.producer_line, reason
        )

    def __str__(self) -> str:
        return self.counter if self.value is None else f"{self.counter}({self.value})"


class Wait(NamedTuple):
    change: Change
    counts: tuple[Count, ...]
    was: str = ""  # of a tightened, relaxed or moved wait
    severity: str = ""  # of a missing one


class Row(NamedTuple):
    line: int  # in the text of the result; 0 for a wait that is not in it
    number: int  # in the user's own file; 0 for what is not in it
    instruction: Instruction | None
    wait: Wait | None = None
    stall: float = 0.0  # modelled cycles per wave, over all executions
    source: SourceLine | None = None
    moved: int = 0  # in an overlay, the instructions that it passed: downwards, or upwards if negative
    stall_change: float = 0.0  # in an overlay, from the baseline's stall

    @property
    def weight(self) -> float:
        """How much its stall matters to a reader."""
        return max(self.stall, abs(self.stall_change))


class SourceHeat(NamedTuple):
    """The modelled stalls of one source line, in cycles per wave."""

    source: SourceLine | None
    caused: float = 0.0  # at the waits for its memory operations
    waiting: float = 0.0  # at its own waits and barriers
    other: float = 0.0  # at its other instructions, as for a full queue

    @property
    def cycles(self) -> tuple[float, float, float]:
        return self.caused, self.waiting, self.other


class Hazard(NamedTuple):
    site: Site  # of its missing wait
    blocks: Sequence[int]  # from the producer's to the consumer's


class Heading(NamedTuple):
    title: str
    details: str


class Scene(NamedTuple):
    heading: Heading
    function: Function
    is_assembly: bool
    rows: Sequence[Sequence[Row]]  # of each block
    sites: Mapping[int, Site]  # of each line
    pending: Mapping[tuple[int, int], Sequence[tuple[str, int]]]  # on each edge: counters, and operations in flight
    hazards: Sequence[Hazard]
    executions: Mapping[int, float] | None  # of each block, where cycles were modelled
    baseline: str | None  # the name of the policy that an overlay compares with
    heat: Sequence[SourceHeat] = ()

    def producer_of(self, count: Count) -> Site | None:
        return self.sites.get(count.producer or 0)

    def row(self, site: Site) -> Row:
        return self.rows[site[0]][site[1]]

    def walk(self) -> Iterator[tuple[Site, Row]]:
        return (((block, position), row) for block, rows in enumerate(self.rows) for position, row in enumerate(rows))

    def differs(self, row: Row) -> bool:
        """Whether this is an overlay, and the baseline has something else in the row's place."""
        return bool(self.baseline and (row.moved or (row.wait and row.wait.change not in ("kept", "missing"))))

    def changes(self, among: Iterable[Site] | None = None) -> list[Site]:
        """Return the first of each run of rows that differ from the baseline, among some rows or all."""
        rows = self.walk() if among is None else ((site, self.row(site)) for site in among)
        changed = {site: None for site, row in rows if self.differs(row)}
        return [(block, position) for block, position in changed if (block, position - 1) not in changed]

    def stops(self, shown: Collection[Site]) -> set[Site]:
        """Return where a reader steps to, among the rows that are shown: the changes and the findings."""
        return {*self.changes(shown), *(hazard.site for hazard in self.hazards if hazard.site in shown)}


def key_of(site: Site) -> str:
    """Return the name by which a page refers to a row."""
    return f"{site[0]}-{site[1]}"


class Focus(NamedTuple):
    """What a bounded view must not leave out."""

    sites: Sequence[Site] = ()  # the first is marked
    blocks: Sequence[int] = ()  # if given, no others are shown
    is_linked: bool = False  # each row bears its key, and the page around it does the marking

    @property
    def marked(self) -> Site | None:
        return self.sites[0] if self.sites and not self.is_linked else None
