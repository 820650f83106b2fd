"""The two rate controllers on a simulated cluster, minute by minute.

Lookups follow a daily curve, with noise and spikes. A reading arrives four minutes late; one in ten
never does, and now and then none does for a quarter of an hour.
"""

import math
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from abo_avalanche.rate.controllers import CPU_LIMIT, ROWS_PER_NODE, CpuReading, Throttle

ROWS = 70_000_000
MINUTES, BEFORE, DELAY = 3 * 24 * 60, 30, 4
CLUSTERS = (3, 2), (3, 10), (10, 5), (10, 20), (30, 20)  # nodes and workers
STARTS = 0.1, 0.5
COSTS = 70, 100, 140  # percent of CPU at the highest rate; the controllers expect 100


class Day(NamedTuple):
    traffic: np.ndarray  # percent of CPU, by minute
    is_reported: np.ndarray


@dataclass
class Outcome:
    minutes: float = 0
    cpu: list[float] = field(default_factory=list)

    @property
    def minutes_over(self) -> int:
        return sum(cpu > CPU_LIMIT for cpu in self.cpu)


def make_day(seed: int) -> Day:
    rng = np.random.default_rng(seed)
    hours = rng.uniform(0, 24) + np.arange(MINUTES) / 60
    traffic = 15 + 8 * np.sin(2 * np.pi * hours / 24) + rng.normal(0, 0.7, MINUTES)
    for start in np.flatnonzero(rng.random(MINUTES) < 1 / 180):
        traffic[start : start + rng.integers(3, 13)] += rng.uniform(8, 25)
    is_reported = rng.random(MINUTES) > 0.1
    for start in np.flatnonzero(rng.random(MINUTES) < 1 / 360):
        is_reported[start : start + 15] = False
    return Day(traffic, is_reported)


def shortest_load(day: Day, nodes: int, cost: float) -> float:
    """Return the minutes a load takes if it knows the future and keeps the CPU at the limit."""
    shares = ((CPU_LIMIT - day.traffic[BEFORE:]) / cost).clip(0, 1)
    written = np.append(0, np.cumsum(shares * nodes * ROWS_PER_NODE * 60))
    return float(np.interp(ROWS, written, np.arange(len(written))))


def simulate(
    controller: str, day: Day, nodes: int, workers: int, start: float, cost: float
) -> Outcome:
    """Simulate a load. Its first minute runs at the starting rate, before any reading is used."""
    highest = nodes * ROWS_PER_NODE
    throttle = Throttle(controller=controller, period=60, rate=start * highest, nodes=nodes)
    cpu, left = list(day.traffic[:BEFORE]), float(ROWS)
    throttle.count(60 * BEFORE, 0)
    for minute in range(BEFORE, MINUTES):
        rows = 60 * throttle.rate
        cpu.append(day.traffic[minute] + cost * throttle.rate / highest)
        if rows >= left:
            return Outcome(minute - BEFORE + left / rows, cpu[BEFORE:])
        left, now = left - rows, 60 * (minute + 1)
        throttle.count(now, rows)
        visible = range(minute - DELAY - 10, minute - DELAY + 1)
        readings = [
            CpuReading(60 * (at + 1), cpu[at], nodes) for at in visible if day.is_reported[at]
        ]
        throttle.adjust(now, readings, workers)
    return Outcome(math.inf, cpu[BEFORE:])


def compare(nodes: int, workers: int, start: float, seeds: range) -> dict[str, float]:
    """Compare the controllers, and return the means over the days and costs."""
    cases = list(product(map(make_day, seeds), COSTS))
    figures = {"shortest": fmean(shortest_load(day, nodes, cost) for day, cost in cases)}
    for name in ("paper", "predictive"):
        outcomes = [simulate(name, day, nodes, workers, start, cost) for day, cost in cases]
        figures[name] = fmean(outcome.minutes for outcome in outcomes)
        figures[f"{name} over"] = fmean(outcome.minutes_over for outcome in outcomes)
    return figures


def plot(path: Path, seed: int) -> None:
    import matplotlib.pyplot as plt

    (nodes, workers), day = CLUSTERS[0], make_day(seed)
    figure, panels = plt.subplots(len(STARTS), sharex=True, figsize=(9, 5.5), layout="constrained")
    for panel, start in zip(panels, STARTS, strict=True):
        longest = 0
        for name, label in (("paper", "Algorithm 1"), ("predictive", "abo's default")):
            outcome = simulate(name, day, nodes, workers, start, 100)
            (line,) = panel.plot(outcome.cpu, linewidth=1.2, label=label)
            panel.plot(len(outcome.cpu) - 1, outcome.cpu[-1], "o", color=line.get_color())
            longest = max(longest, len(outcome.cpu))
        traffic = day.traffic[BEFORE : BEFORE + longest]
        panel.fill_between(range(longest), traffic, color="0.85", label="Lookups alone")
        panel.axhline(CPU_LIMIT, color="0.3", linestyle=":")
        panel.set(
            ylabel="CPU, %", ylim=(0, 80), title=f"Starting at {start:.0%} of the highest rate"
        )
    panels[0].legend(ncols=3, loc="upper right", frameon=False)
    panels[-1].set(xlabel=f"Minutes into a load of 70M rows on {nodes} nodes; a dot marks its end")
    figure.savefig(path, dpi=100)


def main(seeds: range = range(1000, 1030)) -> None:
    from benchmarks.common import WORK, print_table

    rows = [["Nodes, workers", "Start", "Shortest", "Algorithm 1", "Default"]]
    rows[0] += ["Over 40%: Algorithm 1", "Over 40%: default"]
    for (nodes, workers), start in product(CLUSTERS, STARTS):
        found = compare(nodes, workers, start, seeds)
        times = (f"{found[name]:.0f}" for name in ("shortest", "paper", "predictive"))
        over = (f"{found[name]:.1f}" for name in ("paper over", "predictive over"))
        rows.append([f"{nodes}, {workers}", f"{start:.0%}", *times, *over])
    print_table("Minutes to load 70M rows", rows)
    plot(WORK / "rate-control.png", seeds[0])
