"""Texts as TF-IDF weights of their character n-grams: any script, and nothing to download."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from steadfit.errors import warn
from steadfit.wording import counted

MAX_FEATURES = 50_000
MAX_CHARACTERS = 20_000
_LENGTHS = (2, 5)
_SAMPLE_CHARACTERS = 5_000_000  # bounds the memory that choosing the vocabulary takes
_CHUNK_ROWS = 10_000

Texts = Sequence[str] | np.ndarray


@dataclass
class NgramFeatures:
    vocabulary: list[str]
    idf: np.ndarray
    lengths: tuple[int, int] = _LENGTHS
    max_characters: int = MAX_CHARACTERS

    @classmethod
    def fit(cls, texts: Texts) -> Self:
        shuffled = [texts[i][:MAX_CHARACTERS] for i in np.random.default_rng(0).permutation(len(texts))]
        sample = shuffled[: np.searchsorted(np.cumsum([len(text) for text in shuffled]), _SAMPLE_CHARACTERS) + 1]
        counter = _vectorizer(_LENGTHS)
        frequencies = counter.fit_transform(sample).getnnz(axis=0) if any(map(str.strip, sample)) else np.zeros(0)
        kept = np.argsort(-frequencies, kind="stable")[:MAX_FEATURES]
        kept = np.sort(kept[frequencies[kept] > 1])  # the pieces of a single text would give it away
        if not len(kept):
            return cls(["  "], np.ones(1, dtype=np.float32))  # one feature that no text has
        return cls(counter.get_feature_names_out()[kept].tolist(), counter.idf_[kept])

    def transform(self, texts: Texts) -> sparse.csr_matrix:
        if long := sum(len(text) > self.max_characters for text in texts):
            warn(f"Truncated {counted(long, 'long text')} to the first {self.max_characters:,} characters.")
        vectorizer = _vectorizer(self.lengths, self.vocabulary)
        vectorizer.idf_ = self.idf
        chunks = (texts[start : start + _CHUNK_ROWS] for start in range(0, len(texts), _CHUNK_ROWS))
        blocks = [vectorizer.transform(text[: self.max_characters] for text in chunk) for chunk in chunks]
        return sparse.csr_matrix(sparse.vstack(blocks), dtype=np.float32)

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        # As an array, the vocabulary stays out of the file that people read. No n-gram holds a line break.
        vocabulary = np.frombuffer("\n".join(self.vocabulary).encode(errors="surrogatepass"), dtype=np.uint8).copy()
        config = {"lengths": list(self.lengths), "max_characters": self.max_characters}
        return config, {"vocabulary": vocabulary, "idf": self.idf}

    @classmethod
    def from_state(cls, config: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        vocabulary = arrays["vocabulary"].tobytes().decode(errors="surrogatepass").split("\n")
        return cls(vocabulary, arrays["idf"], tuple(config["lengths"]), config["max_characters"])


def _vectorizer(lengths: tuple[int, int], vocabulary: list[str] | None = None) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(
        analyzer="char_wb",
        ngram_range=lengths,
        vocabulary=vocabulary,
        preprocessor=_fold,
        sublinear_tf=True,
        dtype=np.float32,
    )


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
