"""Files and data frames to numeric blocks. Bad input raises a ValueError of one sentence.

`reading/` gives a `Table`, which yields `Batch`es as often as needed. `encoding/` turns the `Profile` of their columns
into an `Encoding`, which maps a batch to a matrix. `rows.Rows` joins the two into a source for the models.

Names are tidied (spaces, Unicode forms) and then matched exactly, or else in any letter case.
"""

from shrinkage.tables.encoding.encoding import Encoding
from shrinkage.tables.encoding.learning import encoding_from
from shrinkage.tables.encoding.profile import Profile
from shrinkage.tables.encoding.roles import ROLES
from shrinkage.tables.output import CsvWriter
from shrinkage.tables.reading.batch import Batch
from shrinkage.tables.reading.header import Header
from shrinkage.tables.reading.options import ReadOptions
from shrinkage.tables.reading.table import Table, read_table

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
