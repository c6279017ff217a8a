"""Splitting CSV and TSV files into rows of text cells."""

import csv
import itertools
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from steadfit.data import limits
from steadfit.errors import InputError
from steadfit.files import using_temporary_files
from steadfit.io.text_files import lines_of, open_text

_TITLE_LINES = 20
_WIDE = 1000  # separators in a header. So many leave no doubt, and the sniffer would take long.
_SEPARATORS = re.compile("[,;\t|]")


@dataclass(frozen=True)
class Dialect:
    delimiter: str = ","
    quoted: bool = True
    spaced: bool = False  # "a, b" rather than "a,b"
    byte_order_mark: bool = False


def sniff_dialect(path: Path, encoding: str | None, is_header: Callable[[list[str]], bool]) -> Dialect:
    with open_text(path, encoding) as file:
        first = file.readline()
        byte_order_mark, lines = first.startswith("\ufeff"), itertools.chain([first.removeprefix("\ufeff")], file)
        limits.check_width(path, max(map(first.count, ",;\t|")) + 1)
        head = _below_title(list(itertools.islice(lines, _TITLE_LINES)), is_header)
        if not head:
            return Dialect()
        if "\0" in head[0]:  # UTF-16 without its mark decodes as UTF-8, with NULs between the letters
            raise UnicodeError
        separators = Counter(_SEPARATORS.findall(re.sub(r'"[^"]*"', "", head[0])))
        if separators.total() > _WIDE:
            delimiter, quote = separators.most_common(1)[0][0], '"'
        else:
            delimiter, quote = _sniffed(path, itertools.chain(head, lines))
    # Many TSV files quote nothing, so that a quotation mark in them is part of the text.
    quoted = delimiter != "\t" or quote == '"'
    spaced = 0 < head[0].count(delimiter) == head[0].count(delimiter + " ")
    return Dialect(delimiter, quoted, spaced, byte_order_mark)


def _sniffed(path: Path, lines: Iterator[str]) -> tuple[str, str]:
    import duckdb

    # DuckDB gets a decoded copy under a plain name: it knows few encodings, and takes [1] in a name for a pattern.
    with using_temporary_files(), tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "table.csv")
        with copy.open("w", encoding="utf-8", newline="\n") as out:
            for line in lines:
                if len(line) > limits.MAX_CELL_CHARACTERS:
                    limits.check_cell_length(str(path), max(map(len, _SEPARATORS.split(line))))
                out.write(line)
        query = (
            "SELECT Delimiter, Quote FROM sniff_csv(?, header=false, all_varchar=true, skip=0, comment='', "
            "ignore_errors=true, sample_size=-1, max_line_size=?)"
        )
        try:
            return duckdb.connect().execute(query, [str(copy), 4 * limits.MAX_CELL_CHARACTERS]).fetchall()[0]
        except duckdb.Error as error:
            raise InputError(f"{path} cannot be split into columns; save it again as CSV.") from error


def _below_title(lines: list[str], is_header: Callable[[list[str]], bool]) -> list[str]:
    """Leave out a title, because the sniffer takes the first line's cells for the table's columns."""
    lines = list(itertools.dropwhile(lambda line: not line.strip() or line.startswith("sep="), lines))
    pieces = [[piece.strip('" \n') for piece in _SEPARATORS.split(line)] for line in lines]
    if not pieces or is_header(pieces[0]):
        return lines
    split = [i for i, cells in enumerate(pieces) if len(cells) > 1]
    return lines[max(split, key=lambda i: is_header(pieces[i]), default=0) :]


def split_rows(path: Path, encoding: str | None, dialect: Dialect) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the line on which it starts. DuckDB's own reader keeps no line numbers."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_CHARACTERS))
    with open_text(path, encoding) as file:
        reader = csv.reader(
            lines_of(file),
            delimiter=dialect.delimiter,
            quoting=csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE,
            skipinitialspace=dialect.spaced,
            strict=True,
        )
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            if "field limit" in str(error):
                limits.check_cell_length(f"{path}, line {line},", limits.MAX_CELL_CHARACTERS + 1)
            raise InputError(
                f"{path}, line {line}: a quoted cell is not closed where it ends; "
                'put the whole cell in quotation marks and double those inside it ("").'
            ) from error
