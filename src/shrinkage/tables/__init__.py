"""Files and data frames to numeric blocks. Bad input raises a ValueError of one sentence.

`read_table` gives a `Table`, which yields `Batch`es as often as needed. `encoding_from` turns the `Profile` of their
columns into an `Encoding`, which maps a batch to a matrix. `rows.Rows` joins the two into a source for the models.

Names are tidied (spaces, Unicode forms) and then matched exactly, or else in any letter case.
"""

from shrinkage.tables.batch import Batch, Header
from shrinkage.tables.encoding import Encoding
from shrinkage.tables.learning import encoding_from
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
    "Profile",
    "ReadOptions",
    "Table",
    "encoding_from",
    "read_table",
]
