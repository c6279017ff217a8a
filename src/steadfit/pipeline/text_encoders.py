"""Which encoder suits a column of text, judged from a sample of it. docs/text.md has the evidence."""

import re
from dataclasses import dataclass

import numpy as np

from steadfit.features.languages import language_shares
from steadfit.models.pretrained import Backbone

TEXT_ENCODER = "hf:intfloat/e5-small-v2"
MULTILINGUAL_ENCODER = "hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# Those of its model card besides English, and Bosnian, which Croatian and Serbian are often taken for. Its vocabulary
# is no guide, since it covers fifty more languages, on which the model was not trained.
MULTILINGUAL_LANGUAGES = (
    "ar bg bs ca cs da de el es et fa fi fr gl gu he hi hr hu hy id it ja ka ko ku lt lv mk mn mr ms my nl no pl pt ro "
    "ru sk sl sq sr sv th tr uk ur vi zh"
)
ENGLISH = ("en", "pcm")  # informal English passes for Nigerian Pidgin
MOST_PIECES_PER_WORD = 1.7  # English prose has about 1.2
MOST_UNKNOWN_PIECES = 0.05
SAMPLED_TEXTS = 500


@dataclass(frozen=True)
class TextChoice:
    backbones: tuple[Backbone | None, ...]  # one for each block of features; None stands for character n-grams
    reason: str


def choose_for(texts: np.ndarray) -> TextChoice:
    shares = language_shares(_sample(texts))
    english = sum(shares.pop(language, 0) for language in ENGLISH)
    known = [language for language in shares if language in MULTILINGUAL_LANGUAGES.split()]
    foreign = sum(shares[language] for language in known)
    if foreign > english and foreign + english > 0.5:
        backbone = Backbone.resolve(MULTILINGUAL_ENCODER)
        # Alone it loses to n-grams where keywords decide the class, and the inputs do not tell whether they do.
        reason = f"character n-grams and frozen features of the pretrained {backbone}, which knows its language"
        return TextChoice((backbone, None), f"{reason} ({known[0]})")
    if sum(shares.values()) > 0.5:
        unknown = next(language for language in shares if language not in known)
        return TextChoice((None,), f"character n-grams, since no default encoder knows its language ({unknown})")
    return choose_by_vocabulary(texts)


def choose_by_vocabulary(texts: np.ndarray) -> TextChoice:
    """Chooses the English encoder, unless its vocabulary breaks the words into many pieces."""
    backbone = Backbone.resolve(TEXT_ENCODER)
    if words := [word for text in _sample(texts) for word in re.findall(r"[^\W\d_]+", text[:1000])]:
        tokenizer = backbone.tokenizer()
        pieces = np.concatenate(tokenizer(words, add_special_tokens=False)["input_ids"])
        unknown = np.mean(pieces == tokenizer.unk_token_id)
        if len(pieces) <= MOST_PIECES_PER_WORD * len(words) and unknown <= MOST_UNKNOWN_PIECES:
            return TextChoice((backbone,), f"frozen features of the pretrained {backbone}, whose vocabulary fits")
    return TextChoice((None,), f"character n-grams, since {backbone} does not know most of its words")


def _sample(texts: np.ndarray) -> np.ndarray:
    return texts[np.random.default_rng(0).permutation(len(texts))[:SAMPLED_TEXTS]]
