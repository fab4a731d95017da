"""The largest tables accepted. Rows have no limit, because they stream."""

MAX_COLUMNS = 100_000  # every column has a role, a name and an entry in the model file
MAX_LEVELS = 100_000  # per category: above the number of postcodes in most countries
MAX_OUTPUTS = 1_000_000  # columns of the encoded matrix
MAX_EXPANSION = 1_000  # the degree of a basis, or a number of bins


def check_width(columns: int, source: str) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(f"{source} has {columns:,} columns, above the limit of {MAX_COLUMNS:,}.")
