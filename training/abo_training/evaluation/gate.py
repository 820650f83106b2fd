"""Holding back a run that scores far below the live one.

Each run's score is that of its own ranker, on candidates that were built without the days they are
scored on. The live run's lists cannot be scored on the new run's last days: they have seen most.
"""

from abo_core.storage.run import Quality, Verdict

LEAST_SHARE = 0.5
LEAST_VISITS = 150  # with fewer, a score can halve by chance
LEAST_GAIN = 10  # likewise if few of the live run's visits were hits


def judge(new: Quality | None, live: Quality | None) -> Verdict:
    if new is None or live is None:
        return Verdict()
    visits = min(new.visits, live.visits)
    if (
        visits < LEAST_VISITS
        or visits * live.ndcg < LEAST_GAIN
        or new.ndcg >= LEAST_SHARE * live.ndcg
    ):
        return Verdict()
    return Verdict(
        passed=False,
        reason=f"it scores NDCG {new.ndcg:.3f} on days that it was not trained on, "
        f"less than half of the live run's {live.ndcg:.3f}",
    )
