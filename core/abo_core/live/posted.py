"""Events and product updates as clients post them."""

from datetime import datetime
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from abo_core.domain.names import CATEGORY_SEPARATOR, MAX_ID_BYTES, Event
from abo_core.domain.placeholders import DOUBTFUL, PLACEHOLDERS

_PLACEHOLDERS = frozenset(PLACEHOLDERS)


def _fitting(text: str) -> str:
    if len(text.encode()) > MAX_ID_BYTES:
        raise ValueError(f"is over {MAX_ID_BYTES:,} bytes long")
    return text


def _product(text: str) -> str:
    if text.strip() in ("", "(not set)"):
        raise ValueError("is blank or a placeholder")
    return text


Id = Annotated[str, AfterValidator(_fitting)]
ItemId = Annotated[Id, AfterValidator(_product)]
Text = Annotated[str, Field(max_length=5000)]
Amount = Annotated[float, Field(ge=0, le=1e15)]


class PostedEvent(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, extra="forbid")

    item_id: ItemId
    user_id: Id | None = None
    session_id: Id | None = None
    order_id: Id | None = None
    event: Event | None = None  # by default a purchase if it has an order, else a view
    timestamp: datetime | None = None
    quantity: Annotated[Amount, Field(gt=0)] | None = None
    price: Amount | None = None
    attribution_token: Annotated[str, Field(pattern="^[0-9a-f]{16}$")] | None = None

    @model_validator(mode="after")
    def _has_a_shopper(self) -> Self:
        ids = {name: own for name in DOUBTFUL if (own := getattr(self, name)) is not None}
        real = {name: own for name, own in ids.items() if own.strip() not in _PLACEHOLDERS}
        for name in DOUBTFUL:
            if real.get(name) in DOUBTFUL[name] and len(real) > 1:
                del real[name]
        if not real:
            raise ValueError("needs a user_id, session_id or order_id")
        for name in ids.keys() - real.keys():
            setattr(self, name, None)
        return self


def _levels(path: str) -> str:
    return CATEGORY_SEPARATOR.join(filter(None, map(str.strip, path.split(">"))))


class PostedItem(BaseModel):
    """What is left out stays as it is."""

    model_config = ConfigDict(coerce_numbers_to_str=True, extra="forbid")

    item_id: ItemId
    title: Text | None = None
    category: Annotated[Id, AfterValidator(_levels)] | None = None
    brand: Text | None = None
    family_id: Id | None = None
    colour: Text | None = None
    size: Text | None = None
    price: Amount | None = None
    url: Text | None = None
    image_url: Text | None = None
    available: bool | None = None
    adult: bool | None = None
