"""The alphabet, patterns and the reader's decoder, against `re` and brute force."""

import itertools
import math
import re
from collections import defaultdict
from random import Random

import numpy as np
import pytest

from lenscast.core.errors import LenscastError
from lenscast.labels.records import Record
from lenscast.runtime.decoders.alphabet import Alphabet, min_ctc_steps
from lenscast.runtime.metrics.text_recognition import edit_distance
from lenscast.runtime.pattern import Pattern
from lenscast.runtime.signature import ImageInput, Signature
from support.ideal_outputs import SingleOutput

HEBREW, ARABIC = "\u05d0\u05d1\u05d2", "\u0628\u062a\u062b"


def reader(alphabet, **details):
    image = ImageInput(width=128, height=32, mean=(0, 0, 0), std=(1, 1, 1), fit="line")
    details |= {"alphabet": alphabet.characters, "right_to_left": alphabet.right_to_left}
    return SingleOutput(Signature(task="text-recognize", input=image, details=details))


def spelling(alphabet, text, steps=32):
    logits = np.zeros((1 + len(alphabet), steps), np.float32)
    logits[0] = 12
    for place, number in enumerate(alphabet.encode(text)):
        logits[number, 2 * place] = 24
    return logits


def read(decoder, logits, **options):
    return decoder.answers(logits[None], [(128, 32)], **options)[0]


def test_an_alphabet_holds_any_script_and_one_form_of_each_accent():
    alphabet = Alphabet.of(["cafe\u0301", "café ", "\u200e序号\u00a07"])
    assert alphabet.characters == [" ", "7", "a", "c", "f", "é", "号", "序"] and not alphabet.right_to_left
    again = Alphabet(alphabet.characters)
    assert again.encode("cafe\u0301") == [4, 3, 5, 6]
    assert again.decode(again.encode("序号 7")) == "序号 7"
    assert again.unknown("cab!") == {"b", "!"}


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        (HEBREW, HEBREW[::-1]),
        (f"{HEBREW} 120", f"120 {HEBREW[::-1]}"),
        (f"{HEBREW} 1.5% {HEBREW[0]}", f"{HEBREW[0]} 1.5% {HEBREW[::-1]}"),
        (f"{HEBREW} Word 12", f"Word 12 {HEBREW[::-1]}"),
        (f"{HEBREW} ({HEBREW[:2]})", f"({HEBREW[1::-1]}) {HEBREW[::-1]}"),
        (f"{HEBREW} 12-34", f"12-34 {HEBREW[::-1]}"),
        (f"{ARABIC} 12-34", f"34-12 {ARABIC[::-1]}"),
        (f"{ARABIC} \u0661\u0662", f"\u0661\u0662 {ARABIC[::-1]}"),
        ("\u0628\u064e\u062a", "\u062a\u0628\u064e"),
        ("AB-12 34", "AB-12 34"),
    ],
)
def test_right_to_left_text_is_numbered_as_it_stands_on_the_page(typed, shown):
    alphabet = Alphabet.of([typed, HEBREW * 9])
    assert alphabet.right_to_left
    assert "".join(alphabet.characters[number - 1] for number in alphabet.encode(typed)) == shown
    assert alphabet.decode(alphabet.encode(typed)) == typed


def test_repeats_need_a_blank_between_them():
    assert [min_ctc_steps(numbers) for numbers in ([], [1, 2, 1], [1, 1, 1, 2, 2])] == [0, 3, 8]


PATTERNS = [
    r"[A-Z]{2}-\d{4,6}",
    r"^(?:SN|LOT) ?[0-9A-F]+$",
    r"(?i)(?P<kind>ab|c)*x{,2}y{2,}?",
    r"[]\-^]\.\x41\u0416[А-Я]{x}",
    r"^a.b$|^[^0-9]\w\s\S$",
    r"(a|b?)+c{0}序",
]


@pytest.mark.parametrize("source", PATTERNS)
def test_samples_of_a_pattern_match_it(source):
    pattern, random = Pattern(source), Random(0)
    texts = {pattern.sample(random) for _ in range(300)}
    assert len(texts) > 20
    assert all(re.fullmatch(source, text) for text in texts)
    assert set("".join(texts)) <= set(pattern.characters)


def test_open_sets_stand_for_the_characters_of_the_labels():
    assert Pattern(r".[^7]", "7é").characters == "7é"
    assert Pattern(r"\d", "7é\u0661").characters == "0123456789\u0661"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("[A-Z", "unterminated character set"),
        ("*12", "nothing to repeat"),
        ("[[:digit:]]", "not a regular expression"),
        (r"(a)\1", r"uses '\1'"),
        ("(?=a)a", "uses '(?='"),
        ("a^b", "uses '^'"),
        ("a++", "uses '++'"),
        (r"a\n", "no character that can be printed"),
        ("(a{100}){100}", "between 1 and 2,000"),
        ("^$", "between 1 and 2,000"),
    ],
)
def test_a_bad_pattern_is_explained(source, cause):
    with pytest.raises(LenscastError, match=re.escape(cause)):
        Pattern(source)


@pytest.mark.parametrize("source", [None, "a+b", "(ab|1)*", "aa1?", "[ab]{2,3}1", "(a?b?)+1", "(a+|b1){2}", "1{4}"])
def test_the_answer_and_its_score_equal_those_from_trying_every_path(source):
    decoder, rng = reader(Alphabet("1ab"), pattern=source), np.random.default_rng(0)
    paths = np.array(list(itertools.product(range(4), repeat=6)))
    texts = ["".join("_1ab"[number] for number, _ in itertools.groupby(path) if number) for path in paths]
    allowed = np.array([source is None or bool(re.fullmatch(source, text)) for text in texts])
    for _ in range(25):
        logits = rng.normal(0, 2, (4, 6)).astype(np.float32)
        chances = (np.exp(logits) / np.exp(logits).sum(0))[paths, range(6)].prod(1)
        totals = defaultdict(float)
        for text, chance in zip(texts, chances, strict=True):
            totals[text] += chance
        best = texts[np.argmax(chances * allowed)]
        expected = (best, pytest.approx(totals[best], rel=1e-3)) if allowed.any() else ("", 0)
        assert tuple(read(decoder, logits).values()) == expected


def test_a_pattern_settles_a_doubt_and_a_forced_answer_scores_low():
    alphabet = Alphabet("018BOX")
    decoder = reader(alphabet, pattern=r"[A-Z]\d\d")
    doubtful = spelling(alphabet, "BO1")
    doubtful[1, 2] = 23.5
    assert read(reader(alphabet), doubtful)["text"] == "BO1"
    assert read(decoder, doubtful) == {"text": "B01", "score": pytest.approx(1 / (1 + math.exp(0.5)), abs=0.01)}
    forced = read(decoder, spelling(alphabet, "B0188"), threshold=0.5)
    assert re.fullmatch(r"B\d\d", forced["text"])
    assert forced["score"] < 1e-6
    assert not forced["confident"]


def test_a_pattern_is_written_in_the_order_of_typing():
    alphabet = Alphabet.of([f"{HEBREW} 0123"])
    doubtful = spelling(alphabet, f"{HEBREW} 103")
    doubtful[alphabet.encode("2")[0], 2] = 23
    assert read(reader(alphabet, pattern=rf"{HEBREW[:2]}. 12\d"), doubtful)["text"] == f"{HEBREW} 123"


@pytest.mark.parametrize(("match_case", "accuracy", "edits"), [(False, 2 / 4, 2), (True, 1 / 4, 4)])
def test_scores_ignore_case_unless_asked_and_count_unknown_characters_as_wrong(match_case, accuracy, edits):
    alphabet = Alphabet("ABab")
    pairs = [("ab", "ab"), ("AB", "ab"), ("abb", "ab"), ("aж", "ab")]
    records = [Record(f"{number}.png", text=truth, width=64, height=32) for number, (truth, _) in enumerate(pairs)]
    decoder = reader(alphabet, match_case=match_case)
    assert all(map(decoder.can_score, records))
    evaluation = decoder.evaluate(records, (spelling(alphabet, said) for _, said in pairs))
    assert evaluation.metrics == {"word_accuracy": accuracy, "cer": edits / 9}
    low, high = evaluation.intervals["word_accuracy"]
    assert low < accuracy < high
    assert [o.truth == o.answer for o in evaluation.outcomes] == [o.loss == 0 for o in evaluation.outcomes]


def test_texts_that_look_the_same_count_as_the_same():
    label = f"{HEBREW * 2} 12 ab"
    alphabet = Alphabet.of([label])
    logits = spelling(alphabet, label)
    assert read(reader(alphabet), logits)["text"] == f"{HEBREW * 2} ab 12"
    assert (
        reader(alphabet).evaluate([Record("a.png", text=label, width=64, height=32)], [logits]).metrics["word_accuracy"]
        == 1
    )


def test_edit_distances_of_known_pairs():
    pairs = [("kitten", "sitting"), ("", "abc"), ("flaw", "lawn"), ("ab", "ba"), ("intention", "execution")]
    assert [edit_distance(*pair) for pair in pairs] == [3, 3, 2, 2, 5]


def test_outputs_that_are_not_numbers_give_an_answer_and_differ_from_sound_ones():
    alphabet = Alphabet("ab")
    sound, broken = spelling(alphabet, "ab"), np.full((3, 32), np.nan, np.float32)
    assert read(reader(alphabet), broken)["score"] < 1e-6
    assert reader(alphabet).agree(np.array([sound, sound]), np.array([sound + 0.1, broken])).tolist() == [True, False]
