"""How a feed's ids and numbers are read. The job, Python and `init` all use these rules."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trajlib.core.arrays import Bools, Floats
from trajlib.core.columns import Column, encoded, to_numpy, whole

NO_ID_WORDS = ("", "NULL", "null", "\\N")
# The decimal comma, and the minus sign of Nordic spreadsheets.
PLAIN_NUMBER = {",": ".", "\N{MINUS SIGN}": "-"}
NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
ROUNDED = r"^\d([.,]\d+)?[Ee]\+\d+$"  # As a spreadsheet shortens a long number: 1.37E+18.
BROKEN_LETTER = "\ufffd"
# Degrees never reach a thousand, but in metres 532,100 can be read in two ways.
THOUSANDS_OR_DECIMALS = r"^-?[1-9]\d{0,2},\d{3}$"


class Ids(NamedTuple):
    """A column of ids."""

    texts: pa.DictionaryArray  # Null where there is none.
    is_garbled: Bools  # It has lost what told it from others, to an encoding or to rounding.


def is_numeric(column: Column) -> bool:
    """Tell a column of numbers from one of text."""
    kind = column.type
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def as_text(column: Column) -> pa.Array:
    """Give any column as text with no spaces at its ends."""
    return pc.utf8_trim_whitespace(_spelt(whole(column)))


def _spelt(column: pa.Array) -> pa.Array:
    """Give text. A whole float is the integer that it was before a NaN stood beside it."""
    texts = column.cast(pa.string())
    if not pa.types.is_floating(column.type):
        return texts
    numbers = to_numpy(column)
    is_whole = (numbers == np.rint(numbers)) & ~_has_lost_digits(numbers)
    digits = pa.array(np.where(is_whole, numbers, 0).astype(np.int64)).cast(pa.string())
    return pc.if_else(np.isnan(numbers), None, pc.if_else(is_whole, digits, texts))


def _has_lost_digits(numbers: Floats) -> Bools:
    return abs(numbers) >= 2.0 ** (np.finfo(numbers.dtype).nmant + 1)


def read_ids(column: Column) -> Ids:
    """Read ids as text."""
    coded = encoded(column)
    texts = pc.utf8_trim(_spelt(coded.dictionary), " ")  # As Spark trims the key of its shuffle.
    if pa.types.is_floating(coded.dictionary.type):
        is_garbled = _has_lost_digits(to_numpy(coded.dictionary))
    else:
        is_spoilt = pc.match_substring_regex(texts, f"{BROKEN_LETTER}|{ROUNDED}")
        is_garbled = to_numpy(is_spoilt.fill_null(False))
    texts = encoded(pc.if_else(pc.is_in(texts, pa.array(NO_ID_WORDS)), None, texts))
    garbled = pa.array(is_garbled).take(coded.indices).fill_null(False)
    return Ids(texts.take(coded.indices), to_numpy(garbled))


def read_numbers(column: Column) -> Floats:
    """Read numbers with a decimal point or comma; NaN where there is none."""
    try:
        return to_numpy(column.cast(pa.float64(), safe=False))
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        texts = as_text(column)
    for written, meant in PLAIN_NUMBER.items():
        texts = pc.replace_substring(texts, written, meant)
    texts = pc.if_else(pc.match_substring_regex(texts, NUMBER), texts, None)
    return to_numpy(texts.cast(pa.float64()))


def read_metres(column: Column) -> Floats:
    """Read projected coordinates, in which a comma is never guessed at."""
    if is_numeric(column):
        return read_numbers(column)
    texts = as_text(column)
    return read_numbers(
        pc.if_else(pc.match_substring_regex(texts, THOUSANDS_OR_DECIMALS), None, texts)
    )
