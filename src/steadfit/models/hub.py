"""A model's files, in a local folder or on the Hugging Face hub. The hub is asked only for what its cache lacks."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from steadfit.errors import InputError, cause_of


def model_file(name: str, file: str, revision: str | None = None) -> Path:
    """Returns the file's path. Without a `revision`, it is of the revision that was last downloaded."""
    if Path(name).is_dir():
        return Path(name, file)
    from huggingface_hub import hf_hub_download

    return cached_file(name, file, revision) or Path(hf_hub_download(name, file, revision=revision))


def cached_file(name: str, file: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(name, file, revision=revision)
    return Path(found) if isinstance(found, str) else None


def optional_json(name: str, file: str, revision: str) -> Any:
    """Returns None if the model has no such file, and raises ConnectionError if the hub cannot say."""
    if Path(name).is_dir():
        return json.loads(Path(name, file).read_bytes()) if Path(name, file).is_file() else None
    from huggingface_hub import _CACHED_NO_EXIST, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    if try_to_load_from_cache(name, file, revision=revision) is _CACHED_NO_EXIST:
        return None
    try:
        return json.loads(model_file(name, file, revision).read_bytes())
    except EntryNotFoundError as error:
        # The client takes a mirror's bare 404 for a failed connection.
        answer = getattr(error.__cause__, "response", None)
        if isinstance(error, LocalEntryNotFoundError) and getattr(answer, "status_code", None) != 404:
            raise ConnectionError(f"{file} is not in the cache, and the hub is out of reach") from error
        # The client notes a missing file in its cache only if the answer names the commit, which a mirror's may not.
        note = model_file(name, "config.json", revision).parents[2] / ".no_exist" / revision / file
        with suppress(OSError):
            note.parent.mkdir(parents=True, exist_ok=True)
            note.touch()
        return None


def from_pretrained(
    load: Callable[..., Any], name: str, revision: str | None, is_whole: Callable[[Any], bool] = lambda _: True
) -> Any:
    """`load` is a `from_pretrained` of transformers. Code that comes with a model is never run."""
    if Path(name).is_absolute():
        return load(name, trust_remote_code=False)
    # The cache is read as a folder, since the client makes a request of its own even with local_files_only.
    if config := cached_file(name, "config.json", revision):
        with suppress(Exception):  # a missing file shows as one of many errors, and any other fault comes again below
            if is_whole(loaded := load(str(config.parent), trust_remote_code=False)):
                return loaded
    return load(name, revision=revision, trust_remote_code=False)


def folder_hash(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.glob("*")):
        if path.suffix in (".safetensors", ".bin", ".pth", ".json") and path.is_file():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]


def mismatch(model: object, cause: str) -> InputError:
    return InputError(
        f"The weights of {model} do not match the architecture in its config.json ({cause}); "
        "save the model again, or choose another --model."
    )


@contextmanager
def loading(model: str) -> Iterator[None]:
    """Keeps the libraries' chatter off the terminal, and turns their many errors into one message."""
    from transformers.utils import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise InputError(
                f"The model {model} needs code of its own, which steadfit never runs; choose another --model."
            ) from error
        if "ignore_mismatched_sizes" in str(error) or "in loading state_dict" in str(error):
            raise mismatch(model, "they have other shapes or names") from error
        raise InputError(
            f"The model {model} could not be downloaded or loaded ({cause_of(error)}); check the name and the "
            "connection, give a local folder as --model, or work offline with --no-pretrained."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
