"""Refusing rules and placements that name what the shop does not have."""

from collections.abc import Iterable, Mapping

from abo_core.domain.attributes import STANDARD_ATTRIBUTES, Kind
from abo_core.domain.rules import CustomPlacement, Rule
from abo_core.errors import InputError
from abo_core.settings import Settings
from abo_recommend.placements import BUILT_IN, find_placement
from abo_recommend.plans import checked_filter


def check_settings(settings: Settings, declared: Mapping[str, Kind]) -> None:
    attributes = {**STANDARD_ATTRIBUTES, **declared}
    variants = settings.experiment.variants.values() if settings.experiment else ()
    for name, placement in settings.placements.items():
        try:
            if name in BUILT_IN:
                raise InputError("that name is a built-in placement's")
            find_placement(name, settings.placements)
            checked_filter(placement.filter, attributes)
        except InputError as error:
            raise InputError(f"setting placements.{name}: {error}") from None
    try:
        for variant in variants:
            find_placement(variant.placement or "also_viewed", settings.placements)
            check_rules(variant.merchandising, settings.placements, attributes)
    except InputError as error:
        raise InputError(f"setting experiment: {error}") from None
    try:
        check_rules(settings.merchandising, settings.placements, attributes)
    except InputError as error:
        raise InputError(f"setting merchandising: {error}") from None


def check_rules(
    rules: Iterable[Rule], placements: Mapping[str, CustomPlacement], attributes: Mapping[str, Kind]
) -> None:
    for rule in rules:
        for name in rule.placements:
            find_placement(name, placements)
        for match in (rule.pages, rule.products):
            checked_filter(match.filter, attributes)
