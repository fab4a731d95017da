"""From files, folders and patterns to the parts of a table."""

import glob
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from shrinkage.tables.reading.delimited import COMPRESSED, Delimited
from shrinkage.tables.reading.options import ReadOptions
from shrinkage.tables.reading.parquet import Parquet
from shrinkage.tables.reading.parts import Part, Partition, naming_errors
from shrinkage.tables.reading.text import tidy
from shrinkage.tables.reading.workbook import read_workbook

PARQUET = (".parquet", ".pq", ".parq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
DELIMITED = (".csv", ".tsv", ".tab")
# Read as text, these would be blamed on their encoding or their header.
OTHER_FORMATS = (".zip", ".xz", ".7z", ".json", ".jsonl", ".feather", ".arrow", ".pkl", ".npy", ".dta", ".sav", ".rds")


def open_places(places: Sequence[Path], options: ReadOptions) -> tuple[dict[Path, Part], list[Path]]:
    """Each file's part, and the files in a folder that are passed over for their extension."""
    folders: dict[Path, Path] = {}  # for each file, the folders that may give it columns
    skipped: list[Path] = []
    for place in places:
        if place.is_dir():
            files = _files_in(place)
            tables = [path for path in files if _suffix(path) in PARQUET + WORKBOOKS + DELIMITED]
            if not tables:
                raise ValueError(f"The folder {str(place)!r} holds no CSV, TSV, Parquet or Excel file.")
            folders |= {path: path.parent.relative_to(place) for path in tables}
            skipped += [path for path in files if path not in folders]
        else:
            folders |= {place: Path()} if place.is_file() else {path: path.parent for path in _matches(place)}
    keys = _partition_keys(list(folders.values()))
    return {path: Partition.of(_open(path, options), each) for path, each in zip(folders, keys, strict=True)}, skipped


def _files_in(folder: Path) -> list[Path]:
    """Hidden files, lock files and the likes of _SUCCESS are not data."""
    return [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not any(part.startswith((".", "_", "~$")) for part in path.relative_to(folder).parts)
    ]


def _matches(pattern: Path) -> list[Path]:
    if pattern.exists():
        raise ValueError(f"{str(pattern)!r} is not a regular file, so it cannot be read twice; save it first.")
    matches = map(Path, sorted(glob.glob(str(pattern), recursive=True)))  # noqa: PTH207
    if not (files := [path for path in matches if path.is_file()]):
        raise ValueError(f"There is no file {str(pattern)!r}.")
    return files


def _partition_keys(folders: Sequence[Path]) -> list[dict[str, str | None]]:
    """The columns and values in folders such as city=New%20York/year=2024, as Arrow's datasets read them."""
    names = dict.fromkeys(unquote(part.partition("=")[0]) for path in folders for part in path.parts if "=" in part)
    if not names:
        return [{} for _ in folders]
    import pyarrow.dataset

    hive = pyarrow.dataset.HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    with naming_errors("A partition folder"):
        found = [pyarrow.dataset.get_partition_keys(hive.parse(path.as_posix() + "/")) for path in folders]
    return [{tidy(name): keys.get(name) for name in names} for keys in found]


def _suffix(path: Path) -> str:
    return (Path(path.stem) if path.suffix.lower() in COMPRESSED else path).suffix.lower()


def _open(path: Path, options: ReadOptions) -> Part:
    with naming_errors(repr(str(path))):
        if _suffix(path) in PARQUET:
            return Parquet.open(path)
        if _suffix(path) in WORKBOOKS:
            return read_workbook(path, options)
        if _suffix(path) in OTHER_FORMATS:
            raise ValueError(f"{str(path)!r} is a {_suffix(path)} file; give the table as CSV, TSV, Parquet or Excel.")
        return Delimited.open(path, options)
