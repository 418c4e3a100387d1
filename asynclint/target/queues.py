"""The queues in which a wave's transfers complete: hardware counters, and the stages of marks."""

from enum import Enum, IntEnum


class Counter(IntEnum):
    """The queues that complete in order. asynccnt is two: loads and stores do not keep order."""

    VM = 0
    DS = 1
    ASYNC_LOAD = 2
    ASYNC_STORE = 3
    TENSOR = 4


ASYNC_COUNTERS = (Counter.ASYNC_LOAD, Counter.ASYNC_STORE)


class Stage(IntEnum):
    """The mark queues, named as MLIR names them."""

    tensor = 0
    global_load_async_to_lds = 1
    global_load_async_to_lds_mcast = 2
    global_store_async_from_lds = 3
    buffer_global_load = 4


class Family(Enum):
    """The kinds of transfer. Those in vmcnt have one LDS base for each wave."""

    SYNC = ("non-async", Counter.VM, None)
    ASYNC = ("async", Counter.VM, Stage.buffer_global_load)
    ASSEMBLY = ("assembly", Counter.VM, None)  # the backend neither marks it nor waits for it
    LANE = ("per-lane", Counter.ASYNC_LOAD, Stage.global_load_async_to_lds)
    CLUSTER = ("multicast", Counter.ASYNC_LOAD, Stage.global_load_async_to_lds_mcast)
    STORE = ("per-lane store", Counter.ASYNC_STORE, Stage.global_store_async_from_lds)
    TENSOR = ("tensor", Counter.TENSOR, Stage.tensor)

    def __init__(self, label: str, counter: Counter, stage: Stage | None) -> None:
        self.label, self.counter, self.stage = label, counter, stage
