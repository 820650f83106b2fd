"""Spotting order lines that are not products: postage, fees, insurance, tips and corrections.

A wrong guess hides a real product, so the less a title proves, the more the other evidence counts.
"Route Package Protection - $0.98" needs little. "Overnight Delivery" may be a film, which its
category, its description or being bought on its own gives away.
"""

import polars as pl

from abo_training.preparation import service_words as words

_SERVICE = f"{words.CERTAIN}|{words.LIKELY}|{words.DOUBTFUL}"
_KNOWN = f"(?:{words.LIKELY}|{words.DOUBTFUL}|{words.QUALIFIER}|-)"
_VENDOR = "(?:[^ -]+ ){1,3}"
_CREDIT = f"(?:(?:{words.BY}) {_VENDOR})?"
_MOST_ALONE = 0.25  # of the sales; a service is now and then invoiced afterwards


def service_line_ids(products: pl.DataFrame) -> pl.Series:
    """Return the ids of the service lines.

    Besides the catalog's columns it reads the counts `view`, `purchase` and `bought_alone`.
    """
    # People look at products, but never at postage.
    is_possible = pl.all_horizontal(pl.col("colour", "creator", "publisher").is_null()) & (
        pl.col("view") <= pl.col("purchase")
    )
    name = pl.coalesce("title", "item_id").str.head(200)
    suspects = (
        products.lazy()
        .filter(is_possible)
        .select("item_id", "description", "category", "purchase", "bought_alone", name=name)
        .filter(_has(_plain(pl.col("name")), f"{_SERVICE}|{words.OPENING}|manual"))
        .collect()
    )
    if suspects.is_empty():
        return suspects["item_id"]
    suspects = suspects.with_columns(
        title=_plain(pl.col("name")),
        name=_bare(pl.col("name")),
        description=_plain(pl.col("description").str.head(1000)),
        category=_plain(pl.col("category")),
        leaf=_plain(pl.col("category").str.split(">").list.last()),
    )
    return suspects.filter(_is_service())["item_id"]


def _is_service() -> pl.Expr:
    """Weigh each form of name against the evidence. The forms go from certain to doubtful."""
    title, description, category = pl.col("title"), pl.col("description"), pl.col("category")
    known, certain = f"(?:{_KNOWN} )*", f"(?:{words.CERTAIN}) "
    before, variant = f"(?:{_VENDOR})?{known}", "(?:- .*)?"

    filed_as_service = _has(pl.col("leaf"), f"^{known}(?:{words.SERVICE_CATEGORY})$")
    filed_as_goods = category.is_not_null() & ~filed_as_service
    filed_as_goods &= ~_has(category, f"^(?:{words.NO_CATEGORY})$")
    is_media = _has(title, words.MEDIA) | (_has(category, words.MEDIA) & ~filed_as_service)
    mention = f"(?:{_SERVICE}|(?:ship|deliver|dispatch)[a-z]*|orders?|donat[a-z]*)"
    talk = f"{words.CERTAIN}|{words.SERVICE_TALK}"
    may_be_service = _has(description, f"{talk}|{mention}") & ~_has(description, words.MEDIA)
    # A film's plot mentions a delivery too, but neither opens with it nor speaks of "your order".
    described_as_service = may_be_service & _has(description, f"{talk}|^{known}{mention}")
    described_as_goods = description.is_not_null() & ~may_be_service & ~filed_as_service
    sells_alone = pl.col("bought_alone") > _MOST_ALONE * pl.col("purchase")
    names_goods = _has(title.str.replace_all(rf"\b(?:{words.CERTAIN})\b", ""), words.GOODS)
    seems_goods = names_goods | (sells_alone & ~filed_as_service & ~described_as_service)
    is_plain_add_on = description.is_null() & (pl.col("purchase") > 0)

    exact = _is_named(f"{known}{certain}{known}|postage ")
    with_vendor = _is_named(
        f"{before}{certain}{known}{_CREDIT}{variant}|(?:[^ -]+ )?{known}postage {known}"
    ) & ~(seems_goods | (described_as_goods & filed_as_goods))
    with_words_after = _is_named(
        f"{before}{certain}{known}{_VENDOR}{known}{variant}|{known}(?:{words.OPENING}) .*"
    ) & ~(seems_goods | described_as_goods | filed_as_goods)
    by_category = _is_named(f"{before}(?:{_SERVICE}) {known}{variant}") & filed_as_service
    likely = _is_named(f"{known}(?:{words.LIKELY}) {known}{_CREDIT}|manual ") & ~(
        described_as_goods | (_is_named("[^ ]+ ") & filed_as_goods & ~may_be_service)
    )
    doubtful = (
        _is_named(f"{known}(?:{words.DOUBTFUL}) {known}")
        & ~(filed_as_goods | sells_alone)
        & (described_as_service | is_plain_add_on)
    )
    is_proper_name = _is_named("(?:the|a|an|my|our) .*|charge ")  # "The Commission", "Charge 5"
    is_weakly_named = ((by_category & ~names_goods) | likely | doubtful) & ~is_proper_name
    return ~is_media & (exact | with_vendor | with_words_after | is_weakly_named)


def _is_named(pattern: str) -> pl.Expr:
    """Say whether the pattern, in which a space ends each word, matches the whole name."""
    return (pl.col("name") + " ").str.contains(f"^(?:{pattern})$")


def _has(text: pl.Expr, pattern: str) -> pl.Expr:
    return text.str.contains(f"(?:^| )(?:{pattern})(?: |$)").fill_null(False)


def _plain(text: pl.Expr, kept: str = "") -> pl.Expr:
    """Return the text's words in lower case and without accents, one space apart."""
    letters = text.str.normalize("NFKD").str.to_lowercase().str.replace_all(r"\p{M}", "")
    return letters.str.replace_all(rf"[^\p{{L}}\p{{N}}&{kept}]+", " ").str.strip_chars()


def _bare(title: pl.Expr) -> pl.Expr:
    """Return the title without brackets, prices and numbers, and with a dash between its parts."""
    text = title.str.replace_all(r"\([^)]*\)|\[[^\]]*\]|[™®]|\b[A-Z]{1,2}\$", " ")
    parts = _plain(text.str.replace_all(r"\s-|-\s|[–—/|:]", " ~ "), kept="~")
    currency = f"(?:{words.CURRENCY})"
    number = rf"\b(?:{currency} ?|[a-z])?[0-9]+(?: ?{currency})?\b"
    tokens = parts.str.replace_all(number, " ").str.replace_all("~", "-", literal=True)
    return tokens.str.replace_all(" +", " ").str.strip_chars(" -")
