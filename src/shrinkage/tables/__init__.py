"""Files and data frames to numeric blocks. Bad input raises a ValueError of one sentence.

    table = read_table("sales.csv", ReadOptions(decimal=","))    # or a folder, a pattern, a data frame
    encoding = learn_encoding(table, target="price", roles={"zip": "category"}, expansions={"age": "log"})
    for batch in table:                                          # as often as needed
        rows, y = batch.with_target("price")                     # len(batch) - len(rows) had no target
        X = encoding.transform(rows) / encoding.outputs.scales   # to fit without standardizing

Table      `columns`, `resolve(name)`, `estimated_rows`, `estimated_bytes`, `paths` (the files read).
Batch      `with_target`, `numbers`, `weights`, `groups`, `times` and `text`, each by column name;
           `filter(mask)`; `rows` (their numbers in the file); `cell(name, i)` to begin a message.
Encoding   A frozen msgspec Struct. `columns`, each with `name`, `role` and `reason`; `used` (those that a
           batch must have); `outputs` (`names`, `sources`, `blocks`, `scales`); `transform(batch)`,
           `transform_all(batches)`, `sparse`; `flags(batch)`; `skewed` and `with_logs()`.
Profile    For rows that live elsewhere: `Profile.of(batches, names, counted)` on each partition, `merge`,
           and `encoding_from(Header(names, source), survey)`.
CsvWriter  Output in which no text can run as a formula.

Names are tidied (spaces, Unicode forms) and then matched exactly, or else in any letter case.
"""

from shrinkage.tables.batch import Batch, Header
from shrinkage.tables.encoding import Encoding, Outputs
from shrinkage.tables.learning import encoding_from, learn_encoding
from shrinkage.tables.options import ReadOptions
from shrinkage.tables.output import CsvWriter
from shrinkage.tables.profile import Profile
from shrinkage.tables.roles import ROLES
from shrinkage.tables.table import Table, read_table

__all__ = [
    "ROLES",
    "Batch",
    "CsvWriter",
    "Encoding",
    "Header",
    "Outputs",
    "Profile",
    "ReadOptions",
    "Table",
    "encoding_from",
    "learn_encoding",
    "read_table",
]
