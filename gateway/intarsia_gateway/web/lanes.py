"""Each kind of request waits only for its own kind, and visitors' never hold up the owner's."""

import asyncio
import contextlib
import enum
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from intarsia.compute import cores
from intarsia.rpc.admission import Admission

_LIGHT_CAPACITY = 1024
_BODIES_AT_ONCE = 256


class Load(enum.Enum):
    """What a route costs."""

    # Cheap calls, of which one page makes dozens.
    LIGHT = enum.auto()
    ORDINARY = enum.auto()
    # Work on the whole collection.
    SLOW = enum.auto()


class Lanes(contextlib.ExitStack):
    """The threads and queues of one class of callers."""

    def __init__(self, capacity: int) -> None:
        super().__init__()
        # A body that is still arriving holds one of these places, and no thread.
        self.arriving = Admission(max(_BODIES_AT_ONCE, capacity))
        shapes = {
            Load.LIGHT: (_LIGHT_CAPACITY, 4),
            Load.ORDINARY: (capacity, max(4, 2 * cores.available())),
            Load.SLOW: (capacity, 2),
        }
        self._lanes = {
            load: (Admission(places), self.enter_context(ThreadPoolExecutor(threads, load.name)))
            for load, (places, threads) in shapes.items()
        }

    async def run[Result](self, load: Load, work: Callable[[], Result]) -> Result:
        """Overloaded if the queue is full. Work that is cancelled while it waits never starts."""
        admission, threads = self._lanes[load]
        with admission.admit():
            return await asyncio.get_running_loop().run_in_executor(threads, work)
