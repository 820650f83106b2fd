"""What stands in for a value or an id that is not there."""

# What databases, spreadsheets and data frames write for a value that is not there.
MISSING = ("", "null", "NULL", "\\N", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>")
_PLACEHOLDER_WORDS = (
    *("(not set)", "(none)", "(null)", "none", "nil", "undefined", "unknown", "-"),
    *("guest", "anonymous", "anon", "00000000-0000-0000-0000-000000000000"),
)
# Listing the usual spellings is much faster than lowering every id.
PLACEHOLDERS = sorted(
    {
        spell(word)
        for word in (*MISSING, *_PLACEHOLDER_WORDS)
        for spell in (str, str.lower, str.upper, str.title, str.capitalize)
    }
)
# Either a placeholder or a real id. The least telling column gives way first.
DOUBTFUL = {"order_id": ["NA"], "session_id": ["NA"], "user_id": ["NA", "0", "-1", "0.0", "-1.0"]}
