"""Postage, insurance and tips are left out, and products that sound like them are not."""

import polars as pl
import pytest

import abo
from abo_training.preparation.service_lines import service_line_ids
from tests.support.shops import CASES, catalog_of, exported, visits_of

pytestmark = pytest.mark.quick

CERTAIN = """Royal postage; Delivery fee (EU); Verzendkosten; Frais de port; Shipping Protection
Shipping Protection by Route; Route Package Protection; Parcelsafe Package Protection - $0.98
Shipping Protection - 1.00; Safe Ship Co Shipping Insurance / Tier 3; Order Protection 2,49 €
Navidium | Shipping Protection: USD 1.50; Shipping Protection - Gold; Versandschutz - 1,95 EUR
Free Returns + Package Protection; Assurance livraison 2,50€; Protección de envío - Nivel 2
Assicurazione spedizione; EcoCart Carbon Neutral Order - CA$1.20; Carbon Offset; CO₂-Ausgleich
Gift Wrap Fee; Bottle Deposit 0.25; Flaschenpfand; Statiegeld € 0,15; Small Order Surcharge
Package Protection powered by Order Guard Inc - V12; Worry-Free Purchase; 送料; Bank Charges"""
LIKELY = """Shipping; Next Day Carriage; Sales tax; Manual; P&P; Tip; Tip - 15%; Add a tip
Tip for the team; Donation - £5; Donation to Ocean Cleanup; Trinkgeld 2 €; Gift wrapping; Deposit
Overnight Delivery; Shipping Protection Navidium; Express Shipping - Australia; Pfand 0,25"""
GOODS = """Carriage clock; Baby carriage; Fitbit Charge; Kleine Fee; Coffee; Tax Guide; Express
Postage stamp album; Shipping Boxes; Manual grinder; Gift card; Felt tip; Screen Protection
Sun Protection SPF 50; Kiki's Delivery Service; Special Delivery; Postage Scale; Donation Box
Package Protection Foam; Blue Mug - Free Postage; Mug with shipping insurance; Safe Deposit Box
Overnight Delivery [DVD]; Gift wrapping paper; Tip - Fine 0.5 mm; Tasse ohne Versandkosten
The Shipping News; Carbon Offset Seatpost Kit; Witness Protection; Don Quixote; Charge 5
The Commission; French Tips; Discount - Blue Mug; Special Delivery Baby Hamper; Tip Top"""


def titles(*texts):
    return [title for text in texts for title in text.replace("\n", "; ").split("; ")]


def found(**known):
    texts = ("description", "category", "colour", "creator", "publisher")
    counts = {"view": 0, "purchase": 8, "bought_alone": 0}
    table = pl.DataFrame({"title": titles(CERTAIN, LIKELY, GOODS)}).with_columns(
        item_id="title",
        **{name: pl.lit(known.get(name), pl.String) for name in texts},
        **{name: known.get(name, count) for name, count in counts.items()},
    )
    return service_line_ids(table).to_list()


@pytest.mark.parametrize("known", [{}, {"description": "Added to your order at checkout."}])
def test_titles_tell_services_from_goods(known):
    assert found(**known) == titles(CERTAIN, LIKELY)


@pytest.mark.parametrize(
    "known", [{"view": 9}, {"creator": "Ida"}, {"colour": "red"}, {"category": "Movies > Comedy"}]
)
def test_some_evidence_outweighs_any_title(known):
    assert found(**known) == []


def test_only_certain_titles_outweigh_a_description_of_goods():
    assert found(description="A cotton jacket") == titles(CERTAIN)


@pytest.mark.parametrize(
    "known",
    [
        {"category": "Classics"},
        {"description": "A student races to stop the delivery of a lost letter."},
        {"description": "A comedy about a lost delivery."},
        {"bought_alone": 3},
        {"purchase": 0},
    ],
)
def test_a_doubtful_title_yields_to_any_sign_of_a_product(known):
    services = found(**known)
    assert "Overnight Delivery" not in services
    assert {"Shipping Protection - 1.00", "Bank Charges"} <= set(services)


def test_what_is_bought_on_its_own_is_no_delivery(tmp_path):
    catalog = catalog_of(a={"title": "Mug"}, b={"title": "Delivery"}, c={"title": "Freight"})
    events = visits_of("a b", "a b", "a c", "c", event="purchase")
    assert abo.train(events, catalog, home=tmp_path).summary.service_lines == {"b": "Delivery"}


@pytest.mark.parametrize("catalog", ["products_export.csv", None])
def test_every_variant_of_a_protection_is_left_out(tmp_path, catalog):
    case = CASES / "protection-variants"
    built = abo.train(case / "orders_export.csv", catalog and case / catalog, home=tmp_path)
    assert built.summary.service_lines.keys() == {"PS1", "PS2", "SP1", "SP2", "SI"}
    assert exported(tmp_path, placement="bought_together")["MUG"].keys() == {"00123", "CUP"}
