"""A column's categories, and finding them again in later data."""

import re
import unicodedata
import zlib
from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from steadfit.data.examples import Kind
from steadfit.data.labels import spelling_key

MOST_CATEGORIES = 256
FEWEST_ROWS = 5  # a model names its categories, and a rarer one could point to a person
_NUMBER = re.compile(r"[+-]?[0-9]{1,30}(\.[0-9]{1,30})?")
_TRUTH = dict.fromkeys(("yes", "y", "true", "t", "1"), "yes") | dict.fromkeys(("no", "n", "false", "f", "0"), "no")


@dataclass
class Categories:
    """One column of categories. A RUN stores the fields under these names."""

    kind: Kind
    columns: list[str]
    kept: np.ndarray  # [0], or empty if the column was constant and so has no features
    categories: list[str]  # the spelling keys of the common ones, which have a feature each
    # The common ones' spellings that differ from their key by more than ASCII's case.
    spellings: list[str] = field(default_factory=list)
    # Checksums of the others, which tell a rare category from an unseen one.
    rare: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    @classmethod
    def fit(cls, kind: Kind, columns: list[str], values: np.ndarray, prunes: bool) -> Self:
        codes, keys = _keyed(values)
        counts: Counter[str] = Counter()
        for key, count in zip(keys, np.bincount(codes).tolist(), strict=True):
            counts[key] += count
        ranked = sorted(counts, key=lambda key: (-counts[key], key))
        if prunes:
            common = [key for key in ranked[:MOST_CATEGORIES] if counts[key] >= FEWEST_ROWS or key.lower() in _TRUTH]
        else:
            common = [key for key in ranked[:MOST_CATEGORIES] if counts[key] > 1 or len(counts) <= 20]
        named, pairs = set(common), zip(pd.unique(values), keys, strict=True)
        spellings = sorted(text for text, key in pairs if key in named and _plain(text) != _plain(key))
        rare = np.array([_checksum(key) for key in ranked if key not in named], np.int64)
        is_constant = prunes and len(common) + bool(len(rare)) < 2
        return cls(kind, columns, np.arange(0 if is_constant else 1), common, spellings, rare)

    @property
    def feature_count(self) -> int:
        return len(self.kept) * (len(self.categories) + 1)

    def features(self, values: np.ndarray) -> np.ndarray:
        """Returns a feature for each common category, and a last one that rare and unseen categories share."""
        codes, keys = _keyed(values)
        features = np.zeros((len(values), len(self.categories) + 1), dtype=np.float32)
        features[np.arange(len(values)), np.array([self._position(key) for key in keys], int)[codes]] = 1
        return features[:, : self.feature_count]

    def unseen(self, values: np.ndarray) -> np.ndarray:
        codes, keys = _keyed(values)
        is_unseen = [bool(key) and self._position(key) < 0 and not self.has_seen(key) for key in keys]
        return values[np.array(is_unseen, bool)[codes]]

    def positions_by_spelling(self) -> dict[str, int]:
        """For programs that ignore only spaces and the case of words: the likely spellings that have a feature."""
        texts = [*self.categories, *self.spellings, *([*_TRUTH, *"YNTF"] if self._is_yes_or_no else ())]
        for number in [Decimal(key) for key in self.categories if _NUMBER.fullmatch(key)]:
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
        """Returns what survives when another program respells a category: 1067 of 01067, and yes of Y."""
        if self._is_yes_or_no:
            return _TRUTH.get(key.lower())
        return Decimal(key) if _NUMBER.fullmatch(key) else None

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {key: position for position, key in enumerate(self.categories)}

    @cached_property
    def _rare(self) -> set[int]:
        return set(self.rare.tolist())

    @cached_property
    def _is_yes_or_no(self) -> bool:
        meanings = {_TRUTH.get(key.lower()) for key in self.categories if not key.isdigit()}
        return {"yes", "no"} <= meanings and len(self.categories) <= 4

    @cached_property
    def _by_meaning(self) -> dict[object, int]:
        meanings = [self._meaning(key) for key in self.categories]
        counts = Counter(meanings)
        return {meaning: i for i, meaning in enumerate(meanings) if meaning is not None and counts[meaning] == 1}


def _keyed(values: np.ndarray) -> tuple[np.ndarray, list[str]]:
    codes, distinct = pd.factorize(values)
    return codes, [spelling_key(value) for value in distinct]


def _plain(text: str) -> bytes:
    return b" ".join(word for word in text.encode(errors="surrogatepass").lower().split(b" ") if word)


def _checksum(key: str) -> int:
    return zlib.crc32(key.encode(errors="surrogatepass"))
