import pytest

from geocap.errors import ModelError
from geocap.model.lexicon import Lexicon

LEXICON = Lexicon.read()


@pytest.mark.parametrize(
    ("phrase", "noun"),
    [
        ("Rivers", "water"),
        ("factories", "building"),
        ("bushes", "shrub"),
        ("parking_lot", "parking lot"),
        ("freeways", "road"),
        ("green", None),
    ],
)
def test_a_word_selects_its_noun(phrase, noun):
    assert LEXICON.noun_of(phrase) == noun


def test_the_longest_phrase_wins():
    assert LEXICON.tag(["a", "car", "park", "car"]) == (None, "parking lot", "parking lot", "car")


def test_a_denied_noun_is_not_named():
    assert LEXICON.nouns_in("An intersection with no cars.") == {"road"}


def test_misspellings_are_mended():
    assert LEXICON.mend("Storagetanks, surounded.") == ("storage", "tanks", "surrounded")
    assert (
        " ".join(LEXICON.mend("A old road go by; roads go on")) == "an old road goes by roads go on"
    )


def test_an_added_noun_takes_over_its_words():
    extended = LEXICON.extended(Lexicon({"church": ["chapel"], "forest": ["wood"]}))
    assert extended.nouns == (*LEXICON.nouns, "church", "forest")
    found = [extended.noun_of(word) for word in ("churches", "wood", "house")]
    assert found == ["church", "forest", "building"]


@pytest.mark.parametrize("text", ["tree = ['wood']", "[nouns]\ntree = 'wood'", "[nouns]", "[nouns"])
def test_a_bad_lexicon_is_refused_by_name(tmp_path, text):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(ModelError, match=r"mine\.toml"):
        Lexicon.read(tmp_path / "mine.toml")
