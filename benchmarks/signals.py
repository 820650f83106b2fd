"""What each signal adds, scored on the last days of each real shop's training file."""

from typing import Any

from abo_core.settings import Settings
from abo_training.evaluation.backtest import backtest
from abo_training.jobs.inputs import Inputs
from benchmarks.common import REAL_SHOPS, print_table, real_shop

PAPER = "The paper's nine models, default weights"
# Each step keeps those before it.
ADDED = ("together", "two_steps", "three_steps", "family_leads", "similar_leads", "category_leads")
ADDED += ("popular", "lately_together", "same_shopper", "similar_title", "same_kind")


def steps() -> dict[str, dict[str, Any]]:
    def first(count: int, **learning: bool) -> dict[str, Any]:
        off = {name: {"enabled": False} for name in ADDED[count:]}
        return {"models": off, "learning": {"reranker": False} | learning}

    return {
        PAPER: first(0, enabled=False),
        "Learnt weights": first(0),
        **{f"+ `{name}`": first(count) for count, name in enumerate(ADDED, 1)},
        "+ the reranker (the default)": {},
    }


def main() -> None:
    columns = [["NDCG@20", *steps()]]
    for files in filter(None, map(real_shop, REAL_SHOPS)):
        with backtest(Inputs.open(files.events, files.catalog), Settings(), None) as test:
            scores = (test.ndcg(Settings.model_validate(step)) for step in steps().values())
            columns.append([files.name, *(f"{score:.4f}" for score in scores)])
    print_table("What each signal adds", list(zip(*columns, strict=True)))
