"""Spotting order lines that are not products: postage, fees and corrections.

A wrong guess hides a real product, so a name must say nothing else. "Next day carriage" is a
service; "Carriage clock", "Baby carriage" and "Fitbit Charge" are not, and neither is a blouse
called "Tax", which has a colour, or a description that mentions no service.
"""

import polars as pl

# These name a service even after one unknown word, such as a carrier's name.
_CERTAIN = (
    "postage|surcharge|verzendkosten|bezorgkosten|versandkosten|portokosten|"
    "frais de (?:port|livraison)|gastos de env[ií]o|spese di spedizione|送料|配送料|运费|"
    "(?:shipping|delivery|handling|freight|packing|package|payment|service|transaction|booking) "
    "(?:fees?|charges?|costs?|protection|insurance)"
)
# These do so only when every other word is a qualifier.
_LIKELY = (
    "shipping|delivery|carriage|freight|handling|fees?|charges?|commission|discount|adjustment|"
    "rounding|vat|tax|gratuity|p ?& ?p|versand|verzending|livraison|env[ií]o"
)
_QUALIFIER = (
    "next|same|day|express|standard|economy|priority|overnight|first|second|class|free|flat|rate|"
    "extra|additional|local|domestic|international|and|&|packing|packaging|postage|bank|card|"
    "credit|cod|cash|on|sales|manual|price|amazon|ebay|etsy|paypal|dhl|ups|fedex|usps|dpd"
)
_WORD = f"(?:{_LIKELY}|{_QUALIFIER})"
_SERVICE = (
    rf"^(?:(?:\S+ )?(?:{_WORD} )*(?:{_CERTAIN})(?: {_WORD})*(?: by \S+)?"
    rf"|(?:{_WORD} )*(?:{_LIKELY})(?: {_WORD})*|manual|tip)$"
)
_MENTION = rf"(?i)\b(?:{_CERTAIN}|{_LIKELY}|ship\w*|deliver\w*|dispatch\w*|orders?)\b"


def is_service_line() -> pl.Expr:
    """Return an expression that is true for the products that are service lines.

    It needs the column `views_over_sales`: people look at products, but never at postage.
    """
    name = pl.coalesce("title", "item_id").str.head(200).str.to_lowercase()
    words = name.str.replace_all(r"\([^)]*\)", " ").str.replace_all(r"[^\p{L}\p{N}&]+", " ")
    is_named_so = words.str.strip_chars().str.contains(_SERVICE)
    description = pl.when(is_named_so).then("description").str.contains(_MENTION)
    return (
        is_named_so
        & (words.str.contains(_CERTAIN) | description.fill_null(True))
        & pl.all_horizontal(pl.col("colour", "creator", "publisher").is_null())
        & (pl.col("views_over_sales") <= 0)
    )
