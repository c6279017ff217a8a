import sys

import numpy as np
import pytest
from PIL import Image

from steadfit.data import limits
from steadfit.data.examples import Schema, Skipped
from steadfit.data.images import load_pixels, open_image, survey_images
from steadfit.data.pixels import PixelFormat
from steadfit.errors import DataWarning, InputError
from steadfit.io.objects import as_examples
from steadfit.io.read import read_data

pytestmark = pytest.mark.filterwarnings("error::steadfit.errors.DataWarning", "ignore:The classes are the top")

NAMES = ["cat/0.png", "cat/1.JPG", "cat/2.png", "dog/0.jpg", "dog/1.png", "dog/old/2.png"]


@pytest.mark.parametrize(
    ("image", "name", "colour"),
    [
        (Image.new("L", (8, 8), 90), "grey.png", (90, 90, 90)),
        (Image.new("RGBA", (8, 8), (0, 0, 0, 0)), "clear.png", (255, 255, 255)),
        (Image.new("RGB", (8, 8), (200, 0, 9)).quantize(), "palette.gif", (200, 0, 9)),
        (Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "print.jpg", (255, 0, 0)),
        (Image.new("I;16", (8, 8), 100 * 257), "deep.png", (100, 100, 100)),
        (Image.new("F", (8, 8), 0.4), "float.tif", (102, 102, 102)),
    ],
)
def test_colours_are_what_a_person_sees(tmp_path, image, name, colour):
    image.save(tmp_path / name)
    assert open_image(tmp_path / name).getpixel((4, 4)) == pytest.approx(colour, abs=1)


@pytest.mark.parametrize(
    ("white", "dtype", "suffix"),
    [(1023, np.uint16, "png"), (4095, np.uint16, "tif"), (1, np.float32, "tif"), (40, np.float32, "tif")],
)
def test_deep_images_share_one_white(tmp_path, white, dtype, suffix):
    ramp = np.linspace(0, white, 256).reshape(16, 16)
    arrays = {"bright": ramp.astype(dtype), "dark": (ramp / 51).astype(dtype)}
    for name, array in arrays.items():
        (tmp_path / name).mkdir()
        Image.fromarray(array).save(tmp_path / name / f"0.{suffix}")

    def greys(examples, form):
        return form.inputs(examples.inputs[0]).store[np.arange(len(examples))].reshape(-1, 256)

    examples = read_data(tmp_path)
    form = PixelFormat.fit(examples.inputs[0], (16, 16, 1))
    bright, dark = greys(examples, form)
    assert bright.tolist() == list(range(256)) and dark.max() == 5
    assert greys(read_data(tmp_path / "dark", schema=examples.schema, labelled=False), form).max() == 5
    images = list(map(Image.fromarray, arrays.values()))
    in_memory = as_examples(images)
    assert in_memory.inputs[0].values.max(axis=(1, 2, 3)).tolist() == [255, 5]
    assert as_examples(images[1:], schema=in_memory.schema).inputs[0].values.max() == 5


def test_a_photo_is_turned_upright(tmp_path):
    image, exif = Image.new("L", (64, 32)), Image.Exif()
    image.paste(255, (0, 0, 32, 32))
    exif[0x0112] = 6
    image.save(tmp_path / "turned.jpg", exif=exif)
    assert survey_images([tmp_path / "turned.jpg"]) == (64, 32, 1)
    pixels = load_pixels([tmp_path / "turned.jpg"], (8, 4), 1)
    assert pixels[0, [0, -1], :, 0].tolist() == [[255] * 4, [0] * 4]


def test_mixed_sizes_and_modes_become_one_array(tmp_path):
    paths = [tmp_path / f"{i}.png" for i in range(3)]
    for path, mode, size, colour in zip(paths, ["L", "RGB", "L"], [4, 10, 90], [7, (1, 50, 3), 9], strict=True):
        Image.new(mode, (2 * size, size), colour).save(path)
    assert survey_images(paths) == (10, 20, 3)
    assert load_pixels(paths, (5, 6), 3)[:, 4, 5].tolist() == [[7, 7, 7], [1, 50, 3], [9, 9, 9]]


def test_clutter_is_ignored(pets):
    picture = (pets / "cat/0.png").read_bytes()
    for name in (".DS_Store", "cat/Thumbs.db", "cat/._0.png", "__MACOSX/0.png", ".ipynb_checkpoints/0.png", "a/b.txt"):
        (pets / name).parent.mkdir(exist_ok=True)
        (pets / name).write_bytes(picture)
    (pets / "dog/loop").symlink_to(pets)
    with pytest.warns(DataWarning, match="No image could be read in the folder 'a'"):
        examples = read_data(pets)
    assert examples.ids.tolist() == NAMES
    assert examples.labels.tolist() == ["cat"] * 3 + ["dog"] * 3


def test_truncated_images_are_skipped_and_the_others_keep_their_row(pets):
    for name in NAMES[:2]:
        (pets / name).write_bytes((pets / name).read_bytes()[:-200])
    with pytest.warns(DataWarning, match=r"0\.png.*1\.JPG"):
        examples = read_data(pets)
    assert (examples.rows.tolist(), examples.ids.tolist()) == ([2, 3, 4, 5], NAMES[2:])
    assert examples.skipped == tuple(Skipped(row, NAMES[row], "truncated or damaged") for row in (0, 1))


def test_paths_in_a_table_start_from_its_folder(pets, write):
    path = write("photo,age,label\npets/gone.png,1.5,cat\npets\\dog\\1.png,2.5,dog\n")
    with pytest.warns(DataWarning, match="gone.png"):
        examples = read_data(path)
    assert [column.values.tolist() for column in examples.inputs] == [[str(pets / "dog/1.png")], [2.5]]
    assert examples.skipped == (Skipped(0, "pets/gone.png", "the file is missing"),)


def test_image_addresses_do_not_displace_the_files_beside_them(pets, write):
    lines = "".join(f"https://example.org/{name},pets/{name},{name[:3]}\n" for name in NAMES)
    with pytest.warns(DataWarning, match="'url' was left out"):
        assert read_data(write(f"url,file,label\n{lines}")).schema.inputs == {"file": "image"}


def test_a_table_whose_images_are_all_missing_gets_a_message(write):
    with pytest.raises(InputError, match="table's folder"):
        read_data(write("photo,label\na.png,cat\nb.png,dog\n"))


def test_splits_above_the_classes_get_a_message(pets):
    (pets / "cat").rename(pets / "train")
    assert set(read_data(pets).labels) == {"train", "dog"}
    (pets / "dog").rename(pets / "test")
    for split in ("train", "test"):
        with pytest.raises(InputError, match=f"pass .*{split} instead"):
            read_data(pets, split=split)


def test_phone_photographs_are_read(pets):
    import pillow_heif

    (pets / "owl").mkdir()
    for name in ("0.HEIC", "1.heif"):
        pillow_heif.from_pillow(Image.new("RGB", (32, 16), (200, 40, 40))).save(pets / "owl" / name, quality=95)
    examples = read_data(pets)
    assert examples.labels.tolist()[-3:] == ["dog", "owl", "owl"]
    assert open_image(examples.inputs[0].values[-1]).getpixel((4, 4)) == pytest.approx((200, 40, 40), abs=4)


def test_only_heic_needs_its_extra(pets, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    Image.new("RGB", (8, 8)).save(pets / "dog/3.avif")
    assert len(read_data(pets)) == 7
    (pets / "dog/4.heic").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(40))
    with pytest.raises(InputError, match=r"4\.heic is HEIC, which needs the extra heic"):
        read_data(pets)


def test_pictures_of_a_format_that_cannot_be_read_are_not_left_out(pets):
    (pets / "dog/0.CR2").touch()
    assert len(read_data(pets)) == 6  # it lies beside its JPEG
    (pets / "dog/7.CR2").touch()
    with pytest.raises(InputError, match=r"1 picture of a format that cannot be read \('dog/7.CR2'\)"):
        read_data(pets)


def test_a_class_folder_that_yields_nothing_is_named(pets):
    for name in ("emu/0.heic", "owl/0.doc"):
        (pets / name).parent.mkdir()
        (pets / name).write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(40))
    with pytest.warns(DataWarning) as caught:
        assert set(read_data(pets).labels) == {"cat", "dog"}
    told = " ".join(str(each.message) for each in caught)
    assert "in the folder 'emu', 'owl'" in told


def test_prediction_needs_no_class_folders(pets):
    assert read_data(pets / "cat", labelled=False).ids.tolist() == ["0.png", "1.JPG", "2.png"]
    assert read_data(pets / "cat/0.png", labelled=False).inputs[0].values.tolist() == [str(pets / "cat/0.png")]
    with pytest.raises(InputError, match="no class subfolders"):
        read_data(pets / "cat")


@pytest.mark.parametrize("inputs", [{"image": "image"}, {"photo": "image"}, {"x": "pixels"}])
def test_images_are_accepted_in_any_container(pets, write, tmp_path, inputs):
    np.savez(tmp_path / "data.npz", x=np.zeros((2, 8, 8), dtype=np.uint8))
    sources = (pets, write("file,age\npets/cat/0.png,3\n"), tmp_path / "data.npz")
    kinds = [read_data(source, schema=Schema(inputs), labelled=False).schema.inputs for source in sources]
    assert kinds == [dict.fromkeys(inputs, kind) for kind in ("image", "image", "pixels")]


def test_an_enormous_image_is_refused(pets, monkeypatch):
    monkeypatch.setattr(limits, "MAX_IMAGE_PIXELS", 2000)
    with pytest.raises(InputError, match="more than 2,000 pixels"):
        read_data(pets)
