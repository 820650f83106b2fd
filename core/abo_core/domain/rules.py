"""What a shop's rules and its own placements say."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from abo_core.domain.filters import parse_filter
from abo_core.domain.names import MAX_LIST_LENGTH, MAX_SUPPORT
from abo_core.domain.sections import Labels, Names, Section
from abo_core.errors import InputError

MAX_RULES = 1000
BURIED = 1e-6
LEAST_PAGES = 30  # that any product may stand on, as a small catalog has little else to show

Amount = Annotated[float, Field(ge=0)]
Listed = Annotated[Names, Field(max_length=10_000)]
ListedLabels = Annotated[Labels, Field(max_length=10_000)]


def _moment(days_later: int) -> Any:
    """Return a validator that reads a plain date as midnight UTC, `days_later` days on."""

    def of_date(value: object) -> object:
        day = date.fromisoformat(value) if isinstance(value, str) and len(value) == 10 else value
        if isinstance(day, date) and not isinstance(day, datetime):
            later = min(day, date.max - timedelta(1)) + timedelta(days_later)
            return datetime.combine(later, time())
        return value

    return BeforeValidator(of_date)


_IN_UTC = AfterValidator(lambda moment: moment.replace(tzinfo=moment.tzinfo or UTC))


def _parsable(text: str) -> str:
    try:
        parse_filter(text)
    except InputError as error:
        raise ValueError(str(error).removeprefix("filter: ")) from None
    return text


Filter = Annotated[str, AfterValidator(_parsable)]


class RuleSettings(Section):
    block_items: Names = ()
    block_brands: Labels = ()
    block_categories: Labels = ()
    drop_service_lines: bool = True
    keep_items: Names = ()
    children_categories: Labels = ()
    underwear_categories: Labels = ()
    cross_category_shoppers: int = Field(2, ge=1, le=MAX_SUPPORT)
    max_page_share: float = Field(0.1, ge=0.01, le=1)  # of a placement's top tens, for one product


def most_pages(share: float, pages: int) -> int:
    """Return on how many of a placement's pages one product may stand in the top places."""
    return max(LEAST_PAGES, int(share * pages))


class CustomPlacement(Section):
    base: str = "also_viewed"
    filter: Filter = ""


PlacementName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$")]
CustomPlacements = Annotated[dict[PlacementName, CustomPlacement], Field(max_length=100)]


class Match(Section):
    """Conditions on products. All that are given must hold; in a list, any one value matches."""

    item_ids: Listed = ()  # of products or families
    categories: ListedLabels = ()
    brands: ListedLabels = ()
    min_price: Amount | None = None
    max_price: Amount | None = None
    filter: Filter = ""


class RelativeMatch(Match):
    same_category: bool | None = None
    same_brand: bool | None = None
    min_price_ratio: float | None = Field(None, gt=0)
    max_price_ratio: float | None = Field(None, gt=0)


class Rule(Section):
    action: Literal["pin", "boost", "bury", "block", "cap"]
    name: str = Field("", max_length=200)
    products: RelativeMatch = RelativeMatch()
    pages: Match = Match()
    placements: tuple[PlacementName, ...] = ()  # all, by default
    starts: Annotated[datetime, _moment(0), _IN_UTC] | None = None
    ends: Annotated[datetime, _moment(1), _IN_UTC] | None = None
    position: int = Field(1, ge=1, le=MAX_LIST_LENGTH)  # of a pin
    factor: float = Field(2, gt=0, le=1000)  # of a boost
    per: Literal["family", "brand"] = "family"  # a cap's group
    most: int = Field(1, ge=1, le=MAX_LIST_LENGTH)
    from_console: bool = False

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if self.action == "pin" and not 0 < len(self.products.item_ids) <= MAX_LIST_LENGTH:
            raise ValueError(f"a pin needs 1 to {MAX_LIST_LENGTH} products.item_ids")
        if self.action != "cap" and self.products == RelativeMatch():
            raise ValueError(f"say which products to {self.action}")
        if self.starts and self.ends and self.ends <= self.starts:
            raise ValueError("it ends before it starts")
        return self

    @property
    def reorders(self) -> bool:
        """Say whether it is a boost, a bury or a cap, which a server takes from the build."""
        return self.action not in ("pin", "block")

    @property
    def caps_every_family(self) -> bool:
        given = self.model_dump(exclude={"name", "most", "from_console"}, exclude_defaults=True)
        return given == {"action": "cap"}

    @property
    def multiplier(self) -> float:
        return {"boost": self.factor, "bury": BURIED}.get(self.action, 1)

    def is_on(self, moment: datetime) -> bool:
        return (self.starts or moment) <= moment and not (self.ends and self.ends <= moment)

    def covers(self, *placements: str) -> bool:
        return not self.placements or not set(placements).isdisjoint(self.placements)


Rules = Annotated[tuple[Rule, ...], Field(max_length=MAX_RULES)]


PAGE_CAP = Rule(action="cap", name="One variant of each product, as they share a page")
