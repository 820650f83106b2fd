"""Converts HTML to the text that a reader would see."""

import html

import polars as pl

_ENTITY = r"&(?:[A-Za-z][A-Za-z0-9]{1,30}|#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6});"
_MARKUP = r"(?is)<!--.*?-->|<script\b.*?</script>|<style\b.*?</style>|</?[a-z][^<>]*>"


def as_plain_text(texts: pl.Series) -> pl.Series:
    if not texts.str.contains_any(["<", "&"]).any():
        return texts
    # Feeds often escape their HTML once more, so tags can appear where entities were.
    once = unescaped(texts.str.replace_all(_MARKUP, " "))
    return unescaped(once.str.replace_all(_MARKUP, " ")).str.strip_chars()


def unescaped(texts: pl.Series) -> pl.Series:
    entities = (
        texts.str.extract_all(_ENTITY)
        .explode(empty_as_null=False, keep_nulls=False)
        .unique()
        .to_list()
    )
    return (
        texts.str.replace_many(entities, list(map(html.unescape, entities))) if entities else texts
    )
