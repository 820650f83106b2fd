"""What a rule says."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from abo_core.domain.names import MAX_LIST_LENGTH, Placement
from abo_core.domain.sections import Labels, Names, Section

MAX_RULES = 1000
BURIED = 1e-6

Amount = Annotated[float, Field(ge=0)]
Listed = Annotated[Names, Field(max_length=10_000)]
ListedLabels = Annotated[Labels, Field(max_length=10_000)]


def _moment(days_later: int) -> Any:
    """A plain date is a whole day, in UTC."""

    def of_date(value: object) -> object:
        day = date.fromisoformat(value) if isinstance(value, str) and len(value) == 10 else value
        if isinstance(day, date) and not isinstance(day, datetime):
            later = min(day, date.max - timedelta(1)) + timedelta(days_later)
            return datetime.combine(later, time())
        return value

    return BeforeValidator(of_date)


_IN_UTC = AfterValidator(lambda moment: moment.replace(tzinfo=moment.tzinfo or UTC))


class Match(Section):
    """All that is given must hold, and in a list any one."""

    item_ids: Listed = ()  # of products or families
    categories: ListedLabels = ()
    brands: ListedLabels = ()
    min_price: Amount | None = None
    max_price: Amount | None = None


class RelativeMatch(Match):
    same_category: bool | None = None
    same_brand: bool | None = None
    min_price_ratio: float | None = Field(None, gt=0)
    max_price_ratio: float | None = Field(None, gt=0)

    @property
    def is_relative(self) -> bool:
        own = self.same_category, self.same_brand, self.min_price_ratio, self.max_price_ratio
        return any(value is not None for value in own)

    def relates(self, viewed: Any, other: Any) -> Any:
        """For two products, or two arrays of them. A value that either lacks is 0, and fails."""
        holds: Any = True
        if self.same_category is not None:
            holds &= _alike(viewed.category, other.category, self.same_category)
        if self.same_brand is not None:
            holds &= _alike(viewed.brand, other.brand, self.same_brand)
        if self.min_price_ratio is not None:
            holds &= _ordered(self.min_price_ratio * viewed.price, other.price)
        if self.max_price_ratio is not None:
            holds &= _ordered(other.price, self.max_price_ratio * viewed.price)
        return holds


def _alike(ours: Any, theirs: Any, wanted: bool) -> Any:
    return (ours != 0) & (theirs != 0) & ((ours == theirs) == wanted)


def _ordered(low: Any, high: Any) -> Any:
    return (low > 0) & (low <= high * 1.000001)  # with room for prices that were stored in 32 bits


class Rule(Section):
    action: Literal["pin", "boost", "bury", "block", "cap"]
    name: str = Field("", max_length=200)
    products: RelativeMatch = RelativeMatch()
    pages: Match = Match()
    placements: tuple[Placement, ...] = ()  # all, by default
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
        """Such a rule is part of a generation's lists."""
        return self.action not in ("pin", "block")

    @property
    def multiplier(self) -> float:
        return {"boost": self.factor, "bury": BURIED}.get(self.action, 1)

    def is_on(self, moment: datetime) -> bool:
        return (self.starts or moment) <= moment and not (self.ends and self.ends <= moment)

    def covers(self, placement: str) -> bool:
        return not self.placements or placement in self.placements


Rules = Annotated[tuple[Rule, ...], Field(max_length=MAX_RULES)]


PAGE_CAP = Rule(action="cap", name="One variant of each product, as they share a page")
