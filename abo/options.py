"""The options that commands share."""

from enum import StrEnum
from typing import Annotated

from typer import Option

from abo.where import Where
from abo_core.errors import InputError


class EngineName(StrEnum):
    local = "local"
    spark = "spark"


Home = Annotated[str | None, Option(help="Folder or gs:// place for runs.  [default: .abo]")]
Store = Annotated[
    str | None, Option(help="bigtable://project/instance/table  [default: in the home]")
]
Config = Annotated[str | None, Option(help="Settings file.  [default: abo.toml, if there]")]
Retailer = Annotated[str | None, Option(help="Which shop, if the home holds several.")]
_EVENTS = Option(metavar="PATH", help="A file, folder, glob or bq:// table.")
Events = Annotated[list[str], _EVENTS]
OptionalEvents = Annotated[list[str] | None, _EVENTS]
Catalog = Annotated[list[str] | None, Option(metavar="PATH", help="The same, of products.")]
Offers = Annotated[list[str] | None, Option(metavar="PATH", help="The same, of prices and stock.")]
Engine = Annotated[EngineName | None, Option(help="Where the stages run.  [default: local]")]
Runner = Annotated[str | None, Option(help="Load with this Beam runner, such as DataflowRunner.")]
Now = Annotated[str | None, Option(help="Ignore later events.  [default: the end of the data]")]
Force = Annotated[bool, Option("--force", help="Publish even a run that would be held back.")]
MaxAge = Annotated[str | None, Option(help="Fail if the newest event is older, such as 36h.")]
Host = Annotated[str | None, Option(help="Address to listen on.  [default: 127.0.0.1]")]
Port = Annotated[int | None, Option(help="[default: 8000]")]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="SETTING=VALUE", help="Such as input.event_columns.item_id=SKU."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def where_from(
    home: str | None,
    config: str | None,
    retailer: str | None,
    store: str | None,
    overrides: list[str] | None = None,
) -> Where:
    pairs = [given.partition("=") for given in overrides or []]
    if incomplete := [name for name, sign, _ in pairs if not sign]:
        raise InputError(f"--set {incomplete[0]}: expected SETTING=VALUE")
    where: Where = {"home": home, "config": config, "retailer": retailer, "store": store}
    return where | {"overrides": {name: value for name, _, value in pairs}}
