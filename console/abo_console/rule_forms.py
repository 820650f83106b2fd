"""Rules from a form, and in words."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from abo_core.domain.rules import Match, RelativeMatch, Rule
from abo_core.domain.sections import validate

_LISTS = "item_ids", "categories", "brands"
_SETTINGS_OF = {"pin": ["position"], "boost": ["factor"], "cap": ["per", "most"]}


def lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def rule_from(form: Mapping[str, str]) -> Rule:
    """Fields are named as in the settings file. Those of other actions are ignored."""
    given = {name: text for name, text in form.items() if text.strip()}
    names = "action", "name", "starts", "ends", *_SETTINGS_OF.get(given.get("action", ""), [])
    values: dict[str, Any] = {name: given[name] for name in names if name in given}
    for side, kind in (("products", RelativeMatch), ("pages", Match)):
        values[side] = {
            name: lines(text) if name in _LISTS else text
            for name in kind.model_fields
            if (text := given.get(f"{side}.{name}"))
        }
    values["placements"] = [given["placement"]] if "placement" in given else []
    return validate(Rule, values | {"from_console": True})


def describe(rule: Rule) -> str:
    what = _products(rule.products)
    said = {
        "pin": f"Pin {what} at position {rule.position}",
        "boost": f"Boost {what} by {rule.factor:g}×",
        "cap": f"At most {rule.most} per {rule.per}"
        + f" of {what}" * (rule.products != RelativeMatch()),
    }.get(rule.action, f"{rule.action.capitalize()} {what}")
    parts = [said]
    if rule.pages != Match():
        parts.append(f"on the pages of {_products(rule.pages)}")
    if rule.placements:
        parts.append(f"in {' and '.join(rule.placements)}")
    if rule.starts:
        parts.append(f"from {rule.starts:%Y-%m-%d}")
    if rule.ends:
        parts.append(f"through {rule.ends - timedelta(seconds=1):%Y-%m-%d}")
    return ", ".join(parts)


def _products(match: Match) -> str:
    def some(names: tuple[str, ...]) -> str:
        return " or ".join(names[:3]) + f" or {len(names) - 3:,} more" * (len(names) > 3)

    forms = {
        "categories": "in {}",
        "brands": "by {}",
        "min_price": "from {:g}",
        "max_price": "up to {:g}",
        "same_category": "in {} category",
        "same_brand": "by {} brand",
        "min_price_ratio": "at {:g}× the price or more",
        "max_price_ratio": "at {:g}× the price or less",
        "filter": "where {}",
    }
    parts = [some(match.item_ids) or "products"]
    for name, value in match:
        if name in forms and value not in (None, (), ""):
            shown = some(value) if isinstance(value, tuple) else value
            parts.append(
                forms[name].format(
                    ("the same" if value else "another") if isinstance(value, bool) else shown
                )
            )
    return " ".join(parts)
