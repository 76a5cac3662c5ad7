"""Words, and the nouns that they mean."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from geocap.errors import ModelError

DEFAULT_LEXICON = Path(__file__).parent / "data" / "lexicon.toml"
# Noun rasters hold a byte for each pixel, and keep a few values for unmapped and missing ground.
MAX_NOUNS = 200


def split_words(text: str) -> tuple[str, ...]:
    """The lower-case runs of letters and digits in a text."""
    return tuple(re.findall(r"[^\W_]+", text.lower()))


@dataclass(frozen=True)
class Lexicon:
    phrases: Mapping[str, Sequence[str]]  # for each noun, the other words and phrases for it
    often_unnamed: Sequence[str] = ()
    small: Sequence[str] = ()
    spelling: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path = DEFAULT_LEXICON) -> "Lexicon":
        try:
            return cls.from_table(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except (OSError, ValueError) as error:
            raise ModelError(f"Cannot use the lexicon {path}: {error}.") from error

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> "Lexicon":
        nouns, spelling = table.get("nouns"), table.get("spelling", {})
        unnamed, small = table.get("often_unnamed", []), table.get("small", [])
        if isinstance(nouns, dict) and isinstance(spelling, dict):
            lists = [*nouns.values(), unnamed, small, list(spelling.values())]
            if all(isinstance(x, list) and all(isinstance(w, str) for w in x) for x in lists):
                phrases = {" ".join(split_words(noun)): words for noun, words in nouns.items()}
                return cls(phrases, unnamed, small, spelling)
        raise ValueError('it needs a [nouns] table with lines such as tree = ["wood", "forest"]')

    def __post_init__(self) -> None:
        if not 0 < len(self.phrases) <= MAX_NOUNS or "" in self.phrases:
            raise ValueError(f"a lexicon has from 1 to {MAX_NOUNS} nouns, each with a name")

    def to_table(self) -> dict[str, Any]:
        return {
            "nouns": {noun: list(words) for noun, words in self.phrases.items()},
            "often_unnamed": list(self.often_unnamed),
            "small": list(self.small),
            "spelling": dict(self.spelling),
        }

    def extended(self, other: "Lexicon") -> "Lexicon":
        """This lexicon with another's nouns after its own. A word in both follows the other."""
        taken = {phrase for words in other.phrases.values() for phrase in words}
        phrases = {n: [w for w in words if w not in taken] for n, words in self.phrases.items()}
        for noun, words in other.phrases.items():
            phrases[noun] = [*phrases.get(noun, ()), *words]
        unnamed = sorted({*self.often_unnamed, *other.often_unnamed})
        small = sorted({*self.small, *other.small})
        return Lexicon(phrases, unnamed, small, {**self.spelling, **other.spelling})

    @cached_property
    def nouns(self) -> tuple[str, ...]:
        return tuple(self.phrases)

    @cached_property
    def is_small(self) -> tuple[bool, ...]:
        """For each of `nouns`."""
        return tuple(noun in self.small for noun in self.nouns)

    @cached_property
    def _meanings(self) -> dict[tuple[str, ...], str]:
        pairs = [(phrase, noun) for noun, words in self.phrases.items() for phrase in words]
        pairs += [(noun, noun) for noun in self.phrases]
        plurals = {split_words(_plural(phrase)): noun for phrase, noun in pairs}
        return plurals | {split_words(phrase): noun for phrase, noun in pairs}

    def noun_of(self, phrase: str) -> str | None:
        """The noun that a word or phrase means: "Rivers" is `water`."""
        return self._meanings.get(split_words(phrase))

    def tag(self, words: Sequence[str]) -> tuple[str | None, ...]:
        """For each word of a caption, the noun that it means. "No cars" names no noun."""
        tags: list[str | None] = []
        while (start := len(tags)) < len(words):
            ends = range(len(words), start, -1)
            end = next((e for e in ends if tuple(words[start:e]) in self._meanings), start + 1)
            denied = start > 0 and words[start - 1] in ("no", "without")
            noun = None if denied else self._meanings.get(tuple(words[start:end]))
            tags += [noun] * (end - start)
        return tuple(tags)

    def mend(self, text: str) -> tuple[str, ...]:
        """The words of a training caption, with its known slips put right."""
        line = f" {' '.join(split_words(text))} "
        for wrong, right in self.spelling.items():
            line = line.replace(f" {wrong} ", f" {right} ")
        return split_words(line)

    def nouns_in(self, text: str) -> frozenset[str]:
        return frozenset(noun for noun in self.tag(self.mend(text)) if noun)


def _plural(phrase: str) -> str:
    if phrase.endswith(("s", "x", "ch", "sh")):
        return phrase + "es"
    return re.sub(r"(?<=[^aeiou])y$", "ie", phrase) + "s"
