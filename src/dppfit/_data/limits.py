"""The largest data that is taken or made."""

MAX_ITEMS = 10**8
MAX_TABLE_ITEMS = 30
MAX_INDICATOR_CELLS = 2**31
# Sets plus their items, once every counted set is repeated.
MAX_EXPANDED_ENTRIES = 2**30
MAX_FILE_BYTES = 2**30
MAX_FILE_LINES = 10**8
# A written file lists every item, seen or not.
MAX_WRITTEN_ITEMS = 10**7


def check_table_size(n_items: int, what: str) -> None:
    """Refuse a table that is too large; `what` names the call that needs it."""
    if n_items > MAX_TABLE_ITEMS:
        raise ValueError(
            f"{what} needs a table of all 2^{n_items} subsets of {n_items} items, and the limit "
            f"is {MAX_TABLE_ITEMS} items; use fewer items, or work with the sets themselves"
        )
