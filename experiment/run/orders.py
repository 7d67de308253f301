"""What the training process has been told."""

from queue import SimpleQueue

from experiment.run.messages import Go, Order


class Orders:
    """`seed in orders` is whether that seed is to stop. Safe to use from a signal handler."""

    def __init__(self) -> None:
        self._go: SimpleQueue[Go] = SimpleQueue()
        self._stop_all = False
        self._stopped: set[int] = set()

    def take(self, order: Order) -> None:
        if isinstance(order, Go):
            self._go.put(order)
        elif order.seeds is None:
            self._stop_all = True
        else:
            self._stopped |= order.seeds

    def wait_for_go(self) -> Go:
        return self._go.get()

    def __contains__(self, seed: object) -> bool:
        return self._stop_all or seed in self._stopped
