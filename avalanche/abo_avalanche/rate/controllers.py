"""From readings of the cluster's CPU load to a rate of writes. Nothing here reads a clock."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

ROWS_PER_NODE = 10_000  # a second
CPU_LIMIT = 40  # percent
BLIND_SHARE = 0.1  # of the highest rate, while nothing is known of the cluster
BLIND_AFTER = 10  # periods between the newest reading and now


class CpuReading(NamedTuple):
    time: float  # the end of the period that it covers, in seconds
    cpu: float  # percent
    nodes: int


def control_insertion_rate(rate: float, cpu: float, nodes: int, workers: int) -> float:
    """Return one worker's next rate from its present one, by Algorithm 1 of the bol.com paper."""
    highest, room = nodes * ROWS_PER_NODE / workers, CPU_LIMIT - cpu
    if cpu >= 40:
        return max(1, rate + 20 * room)
    if cpu >= 35:
        return rate
    if cpu >= 30:
        return min(highest, rate + room)
    return min(highest, rate + 3 * room)


class CpuModel(BaseModel):
    """A Kalman filter on  cpu = traffic + cost * share,  where share is of the highest rate.

    A late reading is set against what was being written at its own time. So the delay does not
    make the rate swing, and the first reading already tells how much room there is.
    """

    mean: tuple[float, float] = (20, 100)  # traffic and cost, in percent
    covariance: list[list[float]] = [[30**2, 0], [0, 40**2]]
    noise: float = 1  # the variance of a reading

    def observe(self, cpu: float, share: float) -> None:
        mean, covariance = np.array(self.mean), np.array(self.covariance) + np.diag(_DRIFT)
        inputs = np.array([1, share])
        surprise = cpu - inputs @ mean
        expected = inputs @ covariance @ inputs + self.noise
        if surprise**2 > _SPIKE**2 * expected:  # traffic jumps; the cost of a row does not
            covariance[0, 0] += surprise**2
        else:
            self.noise = max(0.1, self.noise * (1 + _ADAPTING * (surprise**2 / expected - 1)))
        gain = covariance @ inputs / (inputs @ covariance @ inputs + self.noise)
        traffic, cost = mean + gain * surprise
        self.mean = float(traffic), max(float(cost), _LEAST_COST)
        self.covariance = (covariance - np.outer(gain, inputs @ covariance)).tolist()

    def rescale(self, factor: float) -> None:
        """Adjust the estimate for the same traffic on another number of nodes."""
        self.mean = self.mean[0] * factor, self.mean[1]
        self.covariance[0][0] += self.mean[0] ** 2 * (factor - 1) ** 2

    def safe_share(self, periods_ahead: float) -> float:
        """Return the highest share at which a reading is unlikely to pass the CPU limit."""
        inputs = np.stack([np.ones_like(_SHARES), _SHARES], axis=1)
        covariance = np.array(self.covariance) + periods_ahead * np.diag(_DRIFT)
        spread = np.sqrt((inputs @ covariance * inputs).sum(1) + self.noise)
        is_safe = inputs @ self.mean + _CAUTION * spread <= CPU_LIMIT
        return float(_SHARES[is_safe].max(initial=_SHARES[0]))


_DRIFT = (0.2**2, 0.3**2)  # variances that each period adds
_SPIKE, _CAUTION = 3.5, 2.0  # standard deviations
_ADAPTING = 0.1
_LEAST_COST = 5.0
_SHARES = np.linspace(0.01, 1, 991)  # never nothing, so that a load on a busy cluster still ends


class Throttle(BaseModel):
    """The rate for all loaders together, and what it was decided from."""

    controller: Literal["predictive", "paper"]
    period: float  # the seconds that a reading covers
    rate: float = BLIND_SHARE * ROWS_PER_NODE
    nodes: int | None = None
    read_up_to: float = 0
    written: list[tuple[float, float]] = []  # times, and the rows written by then
    estimate: CpuModel = CpuModel()

    def count(self, now: float, rows: float) -> None:
        total = rows + (self.written[-1][1] if self.written else 0)
        kept = [
            point for point in self.written if now - 2 * BLIND_AFTER * self.period < point[0] < now
        ]
        if len(kept) > 1 and now - kept[-2][0] < self.period / 6:
            kept.pop()
        self.written = [*kept, (now, total)]

    def adjust(self, now: float, readings: Sequence[CpuReading], workers: int) -> None:
        """Update the rate from readings, oldest first. A repeated reading counts only once."""
        if fresh := [reading for reading in readings if reading.time > self.read_up_to]:
            newest = fresh[-1]
            if self.nodes is None:
                self.rate *= newest.nodes
            if self.controller == "paper":
                worker_rate = control_insertion_rate(
                    self.rate / workers, newest.cpu, newest.nodes, workers
                )
                self.rate = worker_rate * workers
            else:
                for reading in fresh:
                    self._observe(reading)
                ahead = (now - newest.time) / self.period + 1
                self.rate = self.estimate.safe_share(ahead) * newest.nodes * ROWS_PER_NODE
            self.nodes, self.read_up_to = newest.nodes, newest.time
        if now - self.read_up_to > BLIND_AFTER * self.period:
            self.rate = min(self.rate, BLIND_SHARE * (self.nodes or 1) * ROWS_PER_NODE)

    def _observe(self, reading: CpuReading) -> None:
        if self.nodes and self.nodes != reading.nodes:
            self.estimate.rescale(self.nodes / reading.nodes)
        self.nodes = reading.nodes
        times, rows = np.array(self.written or [(0, 0)]).T
        start, end = np.interp([reading.time - self.period, reading.time], times, rows)
        share = (end - start) / self.period / (reading.nodes * ROWS_PER_NODE)
        self.estimate.observe(reading.cpu, share)
