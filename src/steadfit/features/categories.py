"""A column's categories, and finding them again in later data."""

import re
import unicodedata
import zlib
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from steadfit.data.labels import spelling_key

MOST_CATEGORIES = 256
FEWEST_ROWS = 5  # a model names its categories, and a rarer one could point to a person
_NUMBER = re.compile(r"[+-]?[0-9]{1,30}(\.[0-9]{1,30})?")
_TRUTH = dict.fromkeys(("yes", "y", "true", "t", "1"), "yes") | dict.fromkeys(("no", "n", "false", "f", "0"), "no")


@dataclass
class Categories:
    common: list[str]  # the spelling keys of those that have a feature
    rare: np.ndarray  # checksums of the others, which tell a rare category from an unseen one
    spellings: list[str]  # of the common ones, those that differ from their key by more than ASCII's case

    @classmethod
    def fit(cls, values: np.ndarray, prunes: bool = True) -> Self:
        codes, keys = _keyed(values)
        counts: Counter[str] = Counter()
        for key, count in zip(keys, np.bincount(codes).tolist(), strict=True):
            counts[key] += count
        ranked = sorted(counts, key=lambda key: (-counts[key], key))
        if prunes:
            common = [key for key in ranked[:MOST_CATEGORIES] if counts[key] >= FEWEST_ROWS or key.lower() in _TRUTH]
        else:
            common = [key for key in ranked[:MOST_CATEGORIES] if counts[key] > 1 or len(counts) <= 20]
        kept, pairs = set(common), zip(pd.unique(values), keys, strict=True)
        spellings = sorted(text for text, key in pairs if key in kept and _plain(text) != _plain(key))
        return cls(common, np.array([_checksum(key) for key in ranked if key not in kept], np.int64), spellings)

    def one_hot(self, values: np.ndarray) -> np.ndarray:
        """A feature for each common category, and a last one that rare and unseen categories share."""
        codes, keys = _keyed(values)
        features = np.zeros((len(values), len(self.common) + 1), dtype=np.float32)
        features[np.arange(len(values)), np.array([self._position(key) for key in keys], int)[codes]] = 1
        return features

    def unseen(self, values: np.ndarray) -> np.ndarray:
        codes, keys = _keyed(values)
        is_unseen = [bool(key) and self._position(key) < 0 and not self.has_seen(key) for key in keys]
        return values[np.array(is_unseen, bool)[codes]]

    def positions_by_spelling(self) -> dict[str, int]:
        """For programs that ignore only spaces and the case of words: the likely spellings that have a feature."""
        texts = [*self.common, *self.spellings, *([*_TRUTH, *"YNTF"] if self._is_yes_or_no else ())]
        for number in [Decimal(key) for key in self.common if _NUMBER.fullmatch(key)]:
            texts += [f"{number.normalize():f}", str(float(number))]
        spelt = (unicodedata.normalize(form, text) for text in texts for form in ("NFC", "NFD"))
        positions = {text: self._position(spelling_key(text)) for text in dict.fromkeys([*texts, *spelt])}
        return {text: position for text, position in positions.items() if position >= 0}

    def has_seen(self, key: str) -> bool:
        return key in self._positions or _checksum(key) in self._rare

    def _position(self, key: str) -> int:
        if self.has_seen(key):
            return self._positions.get(key, -1)
        return self._by_meaning.get(self._meaning(key), -1)

    def _meaning(self, key: str) -> object:
        """What another program's spelling of a category keeps: 1067 of 01067, and yes of Y."""
        if self._is_yes_or_no:
            return _TRUTH.get(key.lower())
        return Decimal(key) if _NUMBER.fullmatch(key) else None

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {key: position for position, key in enumerate(self.common)}

    @cached_property
    def _rare(self) -> set[int]:
        return set(self.rare.tolist())

    @cached_property
    def _is_yes_or_no(self) -> bool:
        return {"yes", "no"} <= {_TRUTH.get(key.lower()) for key in self.common if not key.isdigit()} and (
            len(self.common) <= 4
        )

    @cached_property
    def _by_meaning(self) -> dict[object, int]:
        meanings = [self._meaning(key) for key in self.common]
        counts = Counter(meanings)
        return {meaning: i for i, meaning in enumerate(meanings) if meaning is not None and counts[meaning] == 1}


def _keyed(values: np.ndarray) -> tuple[np.ndarray, list[str]]:
    codes, distinct = pd.factorize(values)
    return codes, [spelling_key(value) for value in distinct]


def _plain(text: str) -> bytes:
    return b" ".join(word for word in text.encode(errors="surrogatepass").lower().split(b" ") if word)


def _checksum(key: str) -> int:
    return zlib.crc32(key.encode(errors="surrogatepass"))
