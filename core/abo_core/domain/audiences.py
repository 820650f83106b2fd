"""Recognising children's products and adults' underwear, which never stand on each other's page.

The words are those of shops in the main European languages. Settings can name further categories.
"""

import polars as pl

from abo_core.domain.eligibility import in_categories
from abo_core.domain.names import CHILDREN, UNDERWEAR
from abo_core.domain.rules import RuleSettings

_CHILDREN = (
    r"bab(?:y|ies|ywear)|kids?|kidswear|child|children|childrens(?:wear)?|boys?|girls?|toddlers?"
    r"|infants?|newborns?|teens?|youth|toys"
    r"|kinder\w*|baby(?:kle|mode|kl\w)\w*|meisjes\w*|jongens\w*|peuters?|speelgoed"
    r"|mädchen\w*|jungen\w*|spielzeug|spielwaren|enfants?|bébés?|filles?|garçons?|jouets"
    r"|niñ[oa]s?|bebés?|infantil|juguetes|bambin[oaie]|neonat[oi]|giocattoli|crianças?|menin[oa]s?"
    r"|barn|barnkl\w+|barne\w+|børn\w*|dzieci\w*"
)
_GROWN_UPS = (
    r"wom[ae]ns?(?:wear)?|m[ae]ns?(?:wear)?|lad(?:y|ies|ieswear)|adults?|sexy?|maternity|lingerie"
    r"|dames\w*|heren\w*|damen\w*|herren\w*|femmes?|hommes?|mujer(?:es)?|hombres?|donna|uomo"
    r"|mulher|homem|dam|herr|kobiet\w*|damsk\w+|męsk\w+"
)
_UNDERWEAR = (
    r"underwear|lingerie|intimates|bras?|bralettes?|brassieres?|pant(?:y|ies)|knickers|briefs"
    r"|thongs?|g-strings?|boxers|boxer shorts|shapewear|corsets?|garters?"
    r"|suspender belts?|babydolls?|\w*ondergoed|bh's|\w*unterwäsche|dessous|bhs?|sous-vêtements?"
    r"|soutiens?-gorges?|ropa interior|lencería|sujetador(?:es)?|tangas?|intimo|biancheria intima"
    r"|reggisen[oi]|roupa íntima|underkläder|undertøj|undertøy|bielizna"
)
# These name a colour or a cut, and say nothing of who wears it.
_MISLEADING = (
    r"baby[ -]?(?:pink|blue|rib|tee|lock)|boy[ -]?(?:shorts?|legs?|cut)|(?:spider|iron|bat)[ -]man"
    r"|thong (?:sandals?|flip)"
)


def audience_of(rules: RuleSettings) -> pl.Expr:
    """Return CHILDREN, UNDERWEAR or 0, from the columns `category` and `title`."""
    category, title = (
        pl.col(name).fill_null("").str.to_lowercase().str.replace_all(_words(_MISLEADING), " ")
        for name in ("category", "title")
    )
    # The deepest level decides, as in Women > Maternity or Mother & Baby > Baby.
    wearer = category.str.extract_all(_words(f"{_CHILDREN}|{_GROWN_UPS}")).list.last()
    is_underwear = category.str.contains(_words(_UNDERWEAR)) | title.str.contains(
        _words(_UNDERWEAR)
    )
    is_for_children = wearer.str.contains(_words(_CHILDREN)).fill_null(
        title.str.contains(_words(_CHILDREN))
    ) & ~((is_underwear | wearer.is_null()) & title.str.contains(_words(_GROWN_UPS)))
    return (
        pl.when(in_categories(rules.children_categories))
        .then(CHILDREN)
        .when(in_categories(rules.underwear_categories))
        .then(UNDERWEAR)
        .when(is_for_children)
        .then(CHILDREN)
        .when(is_underwear)
        .then(UNDERWEAR)
        .otherwise(0)
        .cast(pl.Int32)
    )


def _words(alternatives: str) -> str:
    return rf"\b(?:{alternatives})\b"
