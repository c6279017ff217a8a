"""Arguments and flags that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from steadfit.errors import InputError

if TYPE_CHECKING:
    from steadfit.data.examples import Columns

Data = Annotated[Path, Argument(metavar="DATA", help="A table, an .npz, or a folder of images, texts or shards.")]
Run = Annotated[Path, Argument(metavar="RUN", help="The folder that fit wrote.")]
MovedData = Annotated[Path | None, Option("--data", metavar="DATA", help="The training data, if it has moved.")]
Device = Annotated[str | None, Option("--device", metavar="D", help="cpu, cuda, cuda:1, ...; by default a GPU if any.")]
Seed = Annotated[int, Option("--seed", metavar="N", min=0, help="The same seed gives the same result.")]
Epochs = Annotated[int | None, Option("--epochs", metavar="N", help="Passes over the data.")]
Checked = Annotated[Path | None, Option("--checked", metavar="FILE", help="Labels that a person has checked.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]

Label = Annotated[str | None, Option("--label", metavar="COL", help="The column of labels.")]
Text = Annotated[list[str] | None, Option("--text", metavar="COL", help="A column of text; may be repeated.")]
Image = Annotated[str | None, Option("--image", metavar="COL", help="A column of image paths.")]
Id = Annotated[str | None, Option("--id", metavar="COL", help="The column that names each row.")]
Group = Annotated[str | None, Option("--group", metavar="COL", help="Rows of one group stay in one fold.")]
Ignore = Annotated[list[str] | None, Option("--ignore", metavar="COL", help="A column to leave out; may be repeated.")]
Keep = Annotated[
    list[str] | None, Option("--keep", metavar="COL", help="A feature that looks like an id; may be repeated.")
]
Encoding = Annotated[str | None, Option("--encoding", metavar="NAME", help="Of DATA, if it is text that is not UTF-8.")]
CheckedEncoding = Annotated[
    str | None, Option("--checked-encoding", metavar="NAME", help="Of the checked labels, if they are not UTF-8.")
]
Test = Annotated[
    Path | None, Option("--test", metavar="DATA", help="Also train plainly, and report both accuracies on this.")
]
TestEncoding = Annotated[
    str | None, Option("--test-encoding", metavar="NAME", help="Of the test data, if it differs from DATA's.")
]
Empty = Annotated[str | None, Option("--empty", metavar="no-tags|no-label", help="What an empty cell of tags means.")]
Unlabelled = Annotated[
    list[str] | None,
    Option("--unlabelled", metavar="VALUE", help="A label that means \"no label\", or '' for none; may be repeated."),
]


def columns_of(
    label: Label, text: Text, image: Image, id_: Id, group: Group, ignore: Ignore, encoding: Encoding, keep: Keep = None
) -> "Columns":
    from steadfit.data.examples import Columns

    return Columns(label, tuple(text or ()), image, id_, group, tuple(ignore or ()), encoding, tuple(keep or ()))


def settings_of(assignments: list[str] | None) -> dict[str, str]:
    """Return the settings that were given as --set KEY=VALUE."""
    settings = {}
    for assignment in assignments or ():
        name, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, such as lr=0.01, not {assignment!r}.")
        settings[name.strip().replace("-", "_")] = value
    return settings
