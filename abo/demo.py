"""`abo demo`: the sample shop, from files to a running server."""

import shlex
import sys
from pathlib import Path
from urllib.parse import urlencode

from abo import api, terminal
from abo.sample import SHOWCASE_ITEM, write_sample_shop
from abo_core.errors import InputError


def run_demo(
    home: Path,
    config: Path | None,
    retailer: str | None,
    address: tuple[str | None, int | None] | None,
) -> None:
    # A real shop's abo.toml in this folder is not meant for the sample.
    where: api.Where = {"home": home, "config": config or {}, "retailer": retailer}
    where["store"] = str(home / "store.sqlite")  # nor is its ABO_STORE
    sample, live = home / "sample", api.status(**where).live
    marker = sample / "generation.txt"
    if live and not (marker.exists() and live.generation in marker.read_text().split()):
        raise InputError(
            f"{home} serves another shop; give the demo a folder of its own with --home"
        )
    events, catalog = write_sample_shop(sample)
    terminal.say(f"Wrote a sample shop: {events} and {catalog}")
    terminal.say("The first build after installing also compiles kernels, which takes a while.")
    with terminal.progress() as progress:
        built = api.build(
            events, catalog, force=True, progress=progress, on_trained=terminal.print_build, **where
        )
    with marker.open("a") as file:
        print(built.generation, file=file)
    terminal.say()
    answer = api.show(SHOWCASE_ITEM, limit=8, fields=["title"], **where)
    terminal.print_list(SHOWCASE_ITEM, "also_viewed", answer)

    def suggest(url: str | None) -> None:
        command = sys.argv[0] if Path(sys.argv[0]).name == "abo" else "abo"
        shop = {"retailer": retailer} if retailer else {}
        place = ["--home", str(home), *(["--retailer", retailer] if retailer else [])]
        terminal.say()
        terminal.say("Try:")
        if url:
            for query in ({"fields": "title,price"}, {"placement": "bought_together"}):
                asked = urlencode({"item_id": SHOWCASE_ITEM, "limit": 5} | query | shop, safe=",")
                terminal.say(f"  curl '{url}/v1/recommendations?{asked}'")
        for words in (
            ["show", SHOWCASE_ITEM, "--placement", "alternatives", *place],
            ["status", *place],
            ["evaluate", "--events", str(events), "--catalog", str(catalog), *place],
        ):
            terminal.say("  " + shlex.join([command, *words]))
        if url:
            terminal.say(f"Serving on {url}. Stop with Ctrl-C.")

    if address is None:
        suggest(None)
    else:
        api.serve(*address, on_ready=suggest, **where)
