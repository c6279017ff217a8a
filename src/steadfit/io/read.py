"""Reading a data set from a file or a folder."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from steadfit.data.examples import Columns, Examples, Kind, Schema
from steadfit.data.images import has_image_suffix
from steadfit.errors import InputError, reading
from steadfit.io.array_files import idx_files, read_idx, read_npz
from steadfit.io.arrays import array_column, examples_from_column, wants_tensor
from steadfit.io.columns import examples_from_frame
from steadfit.io.folders import file_names, read_class_folders
from steadfit.io.headers import expected_names, refuse_missing_header
from steadfit.io.joined_tables import joined_table
from steadfit.io.label_forms import NO_MARKERS, with_numeric_labels
from steadfit.io.shards import is_hub_shard, is_saved_dataset, read_shards, shards_of, table_names
from steadfit.io.spellings import spelling_for
from steadfit.io.spellings.detection import target_of_array
from steadfit.io.table_files import DELIMITED, TABLE_KINDS, Table, is_table, read_plain_table, read_records, with_frame
from steadfit.io.text_files import format_of
from steadfit.io.tools import as_lines
from steadfit.io.tools.image_ids import with_image_paths
from steadfit.io.tools.label_studio import stored_annotations
from steadfit.io.tools.layout import layout_of
from steadfit.io.tools.roles import for_a_copy
from steadfit.io.vote_tables import with_own_votes
from steadfit.io.votes import with_votes
from steadfit.wording import listed

Content = tuple[Kind | Literal["table", "records"], list[str]]  # what a folder holds, and in which files


def read_data(
    path: str | Path,
    columns: Columns = Columns(),  # noqa: B008 (it is frozen)
    *,
    schema: Schema | None = None,
    split: Literal["train", "test"] = "train",
    labelled: bool = True,
    needs_inputs: bool = True,
    is_training_data: bool = False,
) -> Examples:
    """Read a table, an .npz archive, or a folder of images, texts, shards or IDX files.

    With a `schema`, exactly its inputs are read; `is_training_data` says that it describes this very data. `split`
    chooses where one source holds both. With `labelled` false, labels are returned if there are any. With
    `needs_inputs` false, a table may hold nothing but ids and labels.
    """
    path = Path(path).expanduser()
    if sum(map(bool, (columns.voters, columns.annotator, columns.votes is not None))) > 1:
        raise InputError("Votes come in one layout; use a repeated --label, --annotator or --votes, but only one.")
    columns = replace(columns, strict=schema.strict) if schema else columns
    if columns.votes is not None:
        examples = read_without_votes(path, columns, schema=schema, is_training_data=is_training_data)
        return with_votes_apart(examples, columns, schema)
    with reading(path):
        if not path.exists():
            raise InputError(f"{path} does not exist; check the path.")
        content = _content_of(path, schema)
        if table := _table_at(path, content, columns, schema, split):
            if (table.dialect or format_of(path) == ".xlsx") and not layout_of(table.frame):
                refuse_missing_header(path, table.header, table.frame, expected_names(columns, schema), schema)
            read = partial(
                examples_from_frame,
                schema=schema,
                source=path,
                labelled=labelled,
                needs_inputs=needs_inputs,
                separator=table.dialect.delimiter if table.dialect else None,
                class_names=table.class_names,
                is_training_data=is_training_data,
                # Every row gets a prediction, since a stray one does no harm there.
                skips_odd_rows=columns.strict and (labelled or split == "train"),
            )
            examples = with_own_votes(table.frame, columns, schema, labelled, str(path), read)
            return with_numeric_labels(examples) if table.dialect and columns.strict else examples
        if schema is None:
            _refuse_column_options(path, columns)
        if content is None:
            return _read_arrays(path, columns, schema, split, labelled)
        if labelled and spelling_for(columns, schema).target != "class":
            raise InputError(
                f"{path} is a folder, whose subfolders give each file one class; for tags or numbers, pass a table "
                "with a column of the files' paths."
            )
        columns = replace(columns, top_folders=True) if is_training_data else columns
        kind: Kind = "text" if content[0] == "text" else "image"
        return read_class_folders(path, content[1], kind, columns, schema, labelled=labelled, split=split)


def read_without_votes(path: Path, columns: Columns, *, schema: Schema | None, is_training_data: bool) -> Examples:
    """Read data whose labels are to come from `with_votes_apart`."""
    plain = replace(columns, votes=None, unlabelled=(NO_MARKERS,))
    return read_data(path, plain, schema=schema, labelled=False, is_training_data=is_training_data)


def with_votes_apart(examples: Examples, columns: Columns, schema: Schema | None) -> Examples:
    examples = with_votes(examples, columns.votes, columns, schema)
    is_from_text = format_of(Path(examples.schema.votes or "")) in DELIMITED
    return with_numeric_labels(examples) if is_from_text and columns.strict else examples


def source_table(examples: Examples, columns: Columns) -> Table | None:
    """Return the table that the training data was read from, if it was one, or one for all its parts."""
    if examples.parts:
        each = [
            (part.file, replace(examples, source=Path(part.file.path), schema=part.schema, parts=()))
            for part in examples.parts
        ]
        tables = [source_table(own, replace(columns, encoding=file.encoding)) for file, own in each]
        return joined_table(examples, list(filter(None, tables))) if all(tables) else None
    if (path := examples.source) is None or (
        path.is_dir() and not (examples.schema.label or examples.votes or examples.schema.tag_columns)
    ):
        return None
    table = _table_at(path, _content_of(path, examples.schema), columns, examples.schema, "train")
    return table and with_frame(table, for_a_copy(table.frame, examples.schema))


def is_part_of(data: Path, file: Path) -> bool:
    """Whether a file is among those that a folder of data is read from."""
    if not (data.is_dir() and file.is_file() and file.resolve().is_relative_to(data.resolve())):
        return False
    try:
        content = _content_of(data, None)
    except InputError:
        return False
    return content is not None and file.resolve().relative_to(data.resolve()).as_posix() in content[1]


def _table_at(path: Path, content: Content | None, columns: Columns, schema: Schema | None, split: str) -> Table | None:
    strict, expected = (schema or columns).strict, expected_names(columns, schema)
    read = partial(
        read_plain_table, encoding=columns.encoding, expected=expected, strict=strict, trusts_quotes=not strict
    )
    if path.is_file() and is_table(path):
        table = read(path)
    elif content and content[0] == "table":
        table = read_shards(path, shards_of(path, content[1], split), read, strict)
    elif content and content[0] == "records":
        table = read_records(path, content[1], columns.encoding)
    else:
        return None
    knows_tools = schema is None or schema.knows_tools
    lines = as_lines(table.frame, path, columns.encoding, knows_tools)
    if lines is None and knows_tools and path.is_file():
        lines = with_image_paths(table.frame, path, columns, schema)
    return with_frame(table, lines)


def _content_of(path: Path, schema: Schema | None) -> Content | None:
    """Return what a folder mainly holds, or a single image. None stands for any other file, and for IDX files."""
    if not path.is_dir():
        return ("image", [path.name]) if has_image_suffix(path.name) else None
    if idx_files(path):
        return None
    names = list(file_names(path))
    if annotations := stored_annotations(path, names):
        return "records", annotations
    images, tables = list(filter(has_image_suffix, names)), table_names(names)
    texts = [name for name in names if name.lower().endswith(".txt")]
    trained_on = set(schema.inputs.values()) if schema else set()
    image_folders = {name.partition("/")[0] for name in images if "/" in name}
    if is_saved_dataset(path) or any(map(is_hub_shard, tables)):
        return "table", tables
    # Captions and boxes lie beside images, and a logo or a README beside other data.
    is_wanted = bool({"image", "pixels"} & trained_on) or len(image_folders) > 1
    is_of_images = bool(images) and (is_wanted or (len(images) > len(tables) and 2 * len(images) >= len(texts)))
    if is_of_images and not (texts and trained_on == {"text"}):
        return "image", images
    is_of_texts = len(texts) > len(tables) and (not tables or any("/" in name for name in texts))
    if is_of_texts:
        return "text", texts
    if tables:
        return "table", tables
    files = sorted(name for name in names if name.lower().endswith(".npz"))
    remedy = f"pass one of its files ({listed(files)})" if files else "pass a folder with a subfolder per class"
    raise InputError(f"{path} holds no images, .txt files or tables; {remedy}.")


def _read_arrays(path: Path, columns: Columns, schema: Schema | None, split: str, labelled: bool) -> Examples:
    if path.is_dir():
        x, y = read_idx(path, split, labelled=labelled)
    elif path.suffix.lower() == ".npz":
        x, y = read_npz(path, split, labelled=labelled)
    elif {".zip", ".tar", ".tgz"} & set(map(str.lower, path.suffixes)):
        raise InputError(f"{path} is an archive; unpack it, and pass the table or the folder that it holds.")
    else:
        raise InputError(
            f"{path} is not a kind of file that can be read; pass a table ({TABLE_KINDS}), an .npz archive, "
            "or a folder of images, texts, shards or IDX files."
        )
    column = array_column(x, f"x in {path}", as_tensor=wants_tensor(schema))
    place = f"y in {path}"
    spelling = spelling_for(columns, schema, lambda: "class" if y is None else target_of_array(y, place))
    labels, spelling, votes = (None, spelling, None) if y is None else spelling.read_array(y, place)
    if y is not None and len(y) != len(x):
        raise InputError(f"{path} has {len(x):,} rows in x but {len(y):,} labels in y; give each row one label.")
    return examples_from_column(column, labels, schema, path, columns, votes=votes, spelling=spelling)


def _refuse_column_options(path: Path, columns: Columns) -> None:
    for option in ("label", "text", "image", "id", "group", "ignore", "keep", "weight", "source"):
        if getattr(columns, option) and (option, columns.label) != ("label", "y"):
            raise InputError(f"--{option} names a column, but {path} is not a table; leave the option out.")
    if columns.voters or columns.annotator:
        raise InputError(f"{path} is not a table, so it has no columns of votes; pass them as a file, with --votes.")
