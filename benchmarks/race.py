"""Times rivals in turn. Timed one after the other, the later one gains from a warmer JVM."""

import statistics
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple


class Side(NamedTuple):
    run: Callable[[], Any]
    check: Callable[[Any], None]  # gets each run's result, off the clock


@dataclass(frozen=True)
class Race:
    warm_ups: int
    rounds: int

    def medians(
        self, title: str, sides: Mapping[str, Side], clock: Callable[[], float] = time.perf_counter
    ) -> dict[str, float]:
        times: dict[str, list[float]] = {name: [] for name in sides}
        for _ in range(self.warm_ups + self.rounds):
            for name, side in sides.items():
                start = clock()
                result = side.run()
                times[name].append(clock() - start)
                side.check(result)
                del result  # or the next side would pay for freeing it
        counted = {name: seconds[self.warm_ups :] for name, seconds in times.items()}
        for name, seconds in counted.items():
            listed = "  ".join(f"{one:.3f}" for one in seconds)
            print(f"{title:8}{name:24}{listed}", file=sys.stderr, flush=True)
        return {name: statistics.median(seconds) for name, seconds in counted.items()}
