"""Which languages some texts are in. Nothing is downloaded."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import Any

MOST_CHARACTERS = 300
LEAST_CONFIDENCE = 0.5  # names, codes and made-up words resemble some language, but seldom this closely
NO_LANGUAGE = "zxx"


def language_shares(texts: Iterable[str]) -> dict[str, float]:
    """Returns each language's share of the characters, by ISO 639 code, the largest first. Unclear texts add none."""
    characters = Counter[str]()
    for text in texts:
        if opening := text.strip()[:MOST_CHARACTERS]:
            language, confidence = _identifier().classify(opening)
            characters[language if confidence > LEAST_CONFIDENCE else NO_LANGUAGE] += len(opening)
    total = characters.total()
    return {language: count / total for language, count in characters.most_common() if language != NO_LANGUAGE}


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
