"""Checkpoints for tests, held in memory."""


class StopError(Exception):
    pass


class MemoryCheckpoints:
    """Every `every`th offer is due, and each state is kept. With `stops`, each save ends the work."""

    def __init__(self, *states, every=1, stops=False):
        self.states = list(states)
        self.offers = 0
        self._every = every
        self._stops = stops

    def load(self):
        return self.states[-1] if self.states else None

    def due(self):
        self.offers += 1
        return self.offers % self._every == 0

    def save(self, state):
        self.states.append(state)
        if self._stops:
            raise StopError


def with_stops(work, *, every=1):
    """Calls `work(checkpoints)` until it gets through. It gives the result and the number of stops."""
    checkpoints = MemoryCheckpoints(every=every, stops=True)
    for stops in range(500):
        try:
            return work(checkpoints), stops
        except StopError:
            continue
    raise AssertionError("The work never gets through.")
