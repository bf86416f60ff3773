"""File format detection from magic bytes."""

import bz2
import gzip
import lzma
import re
from compression import zstd
from typing import Any

from covey.errors import InputError

PARQUET_MAGIC, ZIP_MAGIC, XLS_MAGIC, NPY_MAGIC = (
    b"PAR1\x15",
    b"PK\x03\x04",
    b"\xd0\xcf\x11\xe0",
    b"\x93NUMPY",
)
DECOMPRESSORS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": zstd.open,
}
ARFF_SIGNATURE = rb"(?i)(\xef\xbb\xbf)?(%.*\n|\s)*+@relation\s"
# The program that writes each format, and the function of pyreadstat that reads it.
STATISTICS_FORMATS = {
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\0": ("Stata", "read_dta"),
    rb"\$FL[23]@": ("SPSS", "read_sav"),
    rb"(?s:.{40})ASCII SPSS PORT FILE": ("SPSS", "read_por"),
    rb"HEADER RECORD\*{7}": ("SAS", "read_xport"),
    rb"\0{12}\xc2\xea\x81\x60": ("SAS", "read_sas7bdat"),
}
_UTF16_OR_JSON = rb'\xff\xfe|\xfe\xff|(\xef\xbb\xbf)?\s*[\[{]\s*["\[{]'
_CONVERSION_HINT = "Save the table as CSV or Parquet"
# Signatures of unsupported formats, which must not be parsed as delimited text.
_UNSUPPORTED_FORMATS = {
    rb"\x1f\x8b|(?s:.{257})ustar[\0 ]": "a tar archive, or compressed twice. Extract it first",
    rb"ARROW1\0|FEA1\0": f"an Arrow or Feather file. {_CONVERSION_HINT}",
    rb"(RD[XA]\d\n)?X\n\0\0\0": f"an R data file. {_CONVERSION_HINT}",
    rb"SQLite format 3\0": f"an SQLite database. {_CONVERSION_HINT}",
    rb"\x89HDF|MATLAB \d\.\d MAT-file": f"an HDF5 or MATLAB file. {_CONVERSION_HINT}",
    rb"\x80[\x04\x05]\x95": f"a pickle. {_CONVERSION_HINT}",
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)\b": f"HTML or XML. {_CONVERSION_HINT}",
    rb"(--.*\n|\s)*+(CREATE TABLE|INSERT INTO|DROP TABLE|PRAGMA \w+=|/\*!\d|SET \w+ = )": (
        f"an SQL dump. {_CONVERSION_HINT}"
    ),
}


def reject_unsupported_format(data: bytes, name: str) -> None:
    for signature, description in _UNSUPPORTED_FORMATS.items():
        if re.match(signature, data):
            raise InputError(f"{name} has an unsupported format: it is {description}.")


def is_splittable_text(head: bytes) -> bool:
    """Return whether a file that starts with `head` can be split at any line boundary."""
    patterns = (
        *DECOMPRESSORS,
        *_UNSUPPORTED_FORMATS,
        *STATISTICS_FORMATS,
        ARFF_SIGNATURE,
        _UTF16_OR_JSON,
    )
    is_binary = head.startswith((PARQUET_MAGIC, ZIP_MAGIC, XLS_MAGIC, NPY_MAGIC))
    return not is_binary and not any(re.match(signature, head) for signature in patterns)
