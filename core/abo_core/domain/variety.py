"""The limits that keep lists varied: on a best seller's pages, and on a family's places."""

TOP_PLACES = 10  # the places of a list that `rules.max_page_share` is about
LEAST_PAGES = 30  # that any product may stand on, as a small catalog has little else to show


def most_pages(share: float, pages: int) -> int:
    """Return on how many of a placement's pages one product may stand in the top places."""
    return max(LEAST_PAGES, int(share * pages))
