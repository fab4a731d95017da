"""What a fit says of its table: the rows left out, the cells taken as missing and the levels merged."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from shrinkage.display.sheet import counted
from shrinkage.tables.encoding.columns import Category, Numeric
from shrinkage.tables.encoding.encoding import Encoding
from shrinkage.tables.reading.numbers import number_text
from shrinkage.tables.reading.spelling import ABSENCES, is_missing_code
from shrinkage.tables.reading.table import Table
from shrinkage.tables.reading.text import abridged, caseless, listed, quoted
from shrinkage.tables.reading.times import date_text
from shrinkage.tables.survey import Findings, SomeRows, SpecialColumns

NAMED = 5  # columns, files or groups of levels in one sentence


def notes_on(
    table: Table, special: SpecialColumns, found: Findings, guessed: Mapping[str, Sequence[float]], encoding: Encoding
) -> tuple[str, ...]:
    """Sentences. `guessed` has each column's numbers that were taken for codes without being declared."""
    targets = " or ".join(map(quoted, (special.target, *special.other_targets)))
    return (
        *_on_files(table),
        *_on_rows(found.without_target, f"no value for {targets}", table),
        *_on_rows(found.without_weight, "a weight of 0", table),
        *_on_guesses(guessed),
        *_on_blanks(found, encoding, table),
        *_on_years(encoding, table),
        *_on_levels(encoding, special.classes.levels if special.classes else None),
    )


def leak_caution(names: Sequence[str], target: str) -> str:
    return (
        f"{'Each of ' * (len(names) > 1)}{listed(names)} all but equals the target {quoted(target)}, perhaps on "
        "another scale; unless it is known before the target is, the held-out error is too good to be true, so leave "
        "it out with --drop."
    )


def _on_files(table: Table) -> Iterator[str]:
    if table.skipped:
        yield f"Files left out for their extension: {listed([path.name for path in table.skipped])}."
    titled = [(header.origin, header.row - 1) for header in table.file_headers if header.row and header.row > 1]
    if titled:
        first = [f"{counted(count, 'row')} of {origin}" for origin, count in titled[:NAMED]]
        yield f"Left out above the header: {abridged(first, len(titled))}."


def _on_rows(rows: SomeRows, cause: str, table: Table) -> Iterator[str]:
    if rows.count:
        one_file = len(table.file_headers) == 1
        first = [f"row {row}" if one_file else f"row {row} of {origin}" for origin, row in rows.first]
        yield f"Left out for having {cause}: {counted(rows.count, 'row')} ({abridged(first, rows.count)})."


def _on_guesses(guessed: Mapping[str, Sequence[float]]) -> Iterator[str]:
    for code in sorted({code for codes in guessed.values() for code in codes}):
        names = [name for name, codes in guessed.items() if code in codes]
        yield (
            f"{number_text(code)} lies far from the other values of {listed(names)}, so it is taken as a code for a "
            "missing cell; give --missing none if it is real."
        )


def _on_blanks(found: Findings, encoding: Encoding, table: Table) -> Iterator[str]:
    cells: dict[str, Counter[str]] = {}  # for each text, its missing cells in each column
    for column in encoding.used:
        levels = {*column.levels, *column.baseline, *column.rare} if isinstance(column, Category) else None
        for text, count in found.profile.blanks.get(column.name, {}).items():
            declared = is_missing_code(text, table.spellings[column.name])
            if text and (levels is None or declared or not (text in levels or caseless(text) in ABSENCES)):
                cells.setdefault(text, Counter())[column.name] = count
    for text, counts in sorted(cells.items()):
        yield f"{quoted(text)} is read as missing in {counted(counts.total(), 'cell')} of {listed(list(counts))}."


def _on_years(encoding: Encoding, table: Table) -> Iterator[str]:
    for column in encoding.used:
        if isinstance(column, Numeric) and column.role == "date" and table.spellings[column.name].first_year:
            span = f"{date_text(column.low)[:4]} to {date_text(column.high)[:4]}"
            yield f"{quoted(column.name)} has two-digit years, and is read as running from {span}."


def _on_levels(encoding: Encoding, target: Category | None) -> Iterator[str]:
    categories = [column for column in (target, *encoding.used) if isinstance(column, Category)]
    for column in categories:
        if column.merged:
            first = [" = ".join(map(quoted, texts[:NAMED])) for texts in column.merged[:NAMED]]
            yield (
                f"Levels of {quoted(column.name)} are merged: {abridged(first, len(column.merged))}; make the column a "
                "category with --role to keep them apart."
            )
    if pooled := [column for column in categories if column.rare]:
        first = [f"{quoted(column.name)} ({listed(column.rare, 3)})" for column in pooled[:NAMED]]
        yield f"Rare levels share one indicator in {abridged(first, len(pooled))}."
