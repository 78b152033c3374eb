"""What may be in flight at one point of a function.

For each queue, the state has a tuple of bit masks. `places[i]` is what is held by an operation that, on some path, is
the `i`-th youngest of its stream, so a wait for `n` keeps `places[: n + 1]`. Place 0 is used only by shadows, for
sources that no operation of the shadow's stream has followed yet.

The bits are register halves and, above them, tokens for what is not a register. Paths join by union, place by place.
Every step maps each bit on its own, so the join loses nothing. The sets are finite and only grow, so iteration ends.
"""

from functools import reduce
from itertools import zip_longest
from operator import or_

from waitkit.checking.queues import Queue
from waitkit.isa import registers
from waitkit.isa.counters import Counts
from waitkit.isa.ordering import ASYNC_STAGES, INTERLOCKED_STREAMS

_FIRST_TOKEN = registers.VECTOR.bit_length()
REGISTERS = (1 << _FIRST_TOKEN) - 1

(
    SHARED,  # an access that another wave could observe, which a fence covers
    INVALIDATE,  # a cache invalidation, which a fence covers and a return need not
    ATOMIC,  # an atomic that may replay, which need not hold up the next one
    WRITE_BACK,
    LDS_WRITE,
    LDS_DMA,  # towards LDS, and not left to async marks
    GDS,
    ALWAYS_GDS,
    SCALAR_ACCESS,  # where one can corrupt vccz
    SCRATCH_STORE,
    PRECISE,  # any access, where a memory fault must be reported at its instruction
    INDEXED,  # an ALU instruction of expert mode whose registers are not known
    COHERENT,  # a store that other workgroups are meant to see
    COHERENT_PAST_BARRIER,  # a barrier moves the token before up to this one
    UNMARKED,  # an async operation with no mark after it; each mark moves it up by one bit
) = (1 << (_FIRST_TOKEN + index) for index in range(15))

FENCED = SHARED | INVALIDATE | ATOMIC

MAX_MARKS = 64
MAX_REGIONS = 64
# Each async stage has its own sequence of marks, and so its own run of bits. These are the first of each run.
UNMARKED_IN = {stage: UNMARKED << (MAX_MARKS * index) for index, stage in enumerate(ASYNC_STAGES.values())}
FIRST_REGION = UNMARKED << (MAX_MARKS * len(ASYNC_STAGES))  # one bit for each part of LDS that a DMA writes
FIRST_ADDRESS = FIRST_REGION << (MAX_REGIONS + 1)  # one bit for each scalar load that a store may overtake

Places = tuple[int, ...]
State = dict[Queue, tuple[int, Places]]  # the union of the places, then the places; an empty queue has no entry

_EMPTY = (0, (0,))


def _store(state: State, queue: Queue, places: Places) -> None:
    if held := reduce(or_, places):
        state[queue] = held, places
    else:
        del state[queue]


def issue(state: State, queue: Queue, bits: int | None, steps: int) -> None:
    """An operation takes `steps` places in the queue's stream. `bits` is None if it is no member of the queue."""
    held, places = state.get(queue, _EMPTY)
    if bits:
        held |= bits
    elif not held:
        return
    gap = (0,) * steps
    places = places[:1] + gap + places[1:] if bits is None else (*gap, places[0] | bits, *places[1:])
    while len(places) > queue.depth + 1:
        places = (*places[:-2], places[-2] | places[-1])
    state[queue] = held, places


def wait(state: State, counts: Counts) -> None:
    """Retire what a wait for these counts proves to be over."""
    for queue in list(state):
        if queue.counter in counts:
            retire(state, queue, counts[queue.counter])


def retire(state: State, queue: Queue, count: int) -> None:
    """Leave only the youngest `count` operations of a queue."""
    held, places = state.get(queue, _EMPTY)
    if len(places) > count + 1:
        if not count and not queue.group and not places[0]:
            del state[queue]
            return
        _store(state, queue, places[: count + 1])
        if queue.group and (freed := held ^ state.get(queue, _EMPTY)[0]):
            for other in queue.group:
                forget(state, other, freed)


def forget(state: State, queue: Queue, bits: int) -> None:
    held, places = state.get(queue, _EMPTY)
    if kept := held & ~bits:
        if kept != held:
            state[queue] = kept, tuple([place & kept for place in places])
    elif held:
        del state[queue]


def supersede(state: State, written: int) -> None:
    """An ALU instruction writes a register only after the earlier ones are done with it, so it stands for them."""
    for queue in list(state):
        if queue.stream in INTERLOCKED_STREAMS and state[queue][0] & written:
            forget(state, queue, written)


def mark(state: State, moving: int) -> None:
    """Pass an async mark or a barrier, which moves these tokens up by one bit."""
    for queue, (held, places) in list(state.items()):
        if held & moving:
            _store(state, queue, tuple([(place & ~moving) | ((place & moving) << 1) for place in places]))


def youngest(places: Places, bits: int, first: int = 1) -> int:
    """Return the first place from `first` on that holds one of `bits`, or 0."""
    return next((index for index in range(first, len(places)) if places[index] & bits), 0)


def join(state: State, other: State, counted: int) -> bool:
    """Add what `other` has in flight, and tell whether that was anything new.

    A bit matters only at its youngest place, so it is dropped from the older ones, and loops settle in a few rounds.
    The bits in `counted` stay at every place, for fences that let some operations stay in flight.
    """
    changed = False
    for queue, theirs in other.items():
        ours = state.get(queue)
        if ours is None:
            state[queue] = theirs
            changed = True
        elif ours is not theirs and ours != theirs:
            places = []
            seen = 0
            grew = False
            for our, their in zip_longest(ours[1], theirs[1], fillvalue=0):
                both = our | their
                if both:
                    if seen:
                        both ^= both & seen
                    grew = grew or (both | our) != our
                    seen |= both ^ (both & counted) if counted else both
                places.append(both)
            if grew:
                while not places[-1]:
                    places.pop()
                state[queue] = ours[0] | theirs[0], tuple(places)
                changed = True
    return changed
