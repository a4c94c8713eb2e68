"""Parsing, printing, and what the operators mean."""

import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lenscast import LenscastError
from lenscast.aug import Chain, ChainError
from lenscast.aug.catalog import Catalog
from lenscast.aug.language.syntax import OR, THEN, Group, Step, parse, unparse
from lenscast.config import new, parse_assignments, resolve

names = st.from_regex(r"[A-Za-zé_][A-Za-z0-9_]{0,5}", fullmatch=True)
plain = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
values = st.recursive(plain, lambda inner: st.lists(inner, max_size=3).map(tuple), max_leaves=4)
marks = {"p": st.just(1.0) | st.floats(0, 1), "off": st.booleans()}
nodes = st.recursive(
    st.builds(Step, names, st.dictionaries(names, values, max_size=2), **marks),
    lambda inner: (
        st.builds(Group, st.just(THEN), st.lists(inner, min_size=1, max_size=3).map(tuple), **marks)
        | st.builds(Group, st.just(OR), st.lists(inner, min_size=2, max_size=3).map(tuple), **marks)
    ),
    max_leaves=6,
)
steady = settings(deadline=None, derandomize=True, database=None, suppress_health_check=[HealthCheck.too_slow])


def shares(text, draws=4000):
    """How often each list of ops is planned."""
    chain, rng = Chain(text), np.random.default_rng(0)
    counts = Counter(" ".join(op.title for op in chain.plan(rng)) for _ in range(draws))
    return {plan: count / draws for plan, count in counts.items()}


def only_op(text, config=None):
    (op,) = Chain(text, config).ops.values()
    return op


@steady
@given(st.lists(nodes, max_size=3).map(tuple))
def test_printing_and_parsing_gives_the_same_chain(steps):
    assert parse(unparse(steps)) == steps


@steady
@given(st.lists(st.sampled_from([*"()[],=@!'\"#\\\n -.|>", "=>", "||", "Flip", "degrees", "0.5", "1e999", "٣"])))
def test_any_text_is_a_chain_or_an_error_with_a_place(pieces):
    text = "".join(pieces)
    try:
        steps = parse(text)
    except ChainError as error:
        assert 0 <= error.offset <= len(text)
    else:
        assert parse(unparse(steps)) == steps


@pytest.mark.parametrize(
    "text",
    [
        "Flip@0.5=>(Motion||Gaussian)@.3",
        "\ufeffFlip @ 0.50\r\n  => ( Motion || Gaussian ) @ 3e-1\r\n",
        "Flip@0.5 \\\n => (Motion || Gaussian)@0.3",
        "# mirrors\nFlip()@0.5 => (Motion@1 || Gaussian)@0.3  # blurs",
        "Flip@0.5\u00a0=>\t(Motion || Gaussian)@0.3",
    ],
)
def test_layout_does_not_matter(text):
    assert str(Chain(text)) == "Flip@0.5 => (Motion || Gaussian)@0.3"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", {"": 1}),
        ("Flip => Grey", {"Flip Grey": 1}),
        ("Flip || Grey || Noise", {"Flip": 1 / 3, "Grey": 1 / 3, "Noise": 1 / 3}),
        ("Flip@0.2 => Grey@0", {"Flip": 0.2, "": 0.8}),
        ("Flip@0.5 || Grey", {"Flip": 0.25, "": 0.25, "Grey": 0.5}),
        ("(Flip => Grey)@0.3", {"Flip Grey": 0.3, "": 0.7}),
        ("Flip => (Motion || Gaussian)@0.3", {"Flip": 0.7, "Flip Motion": 0.15, "Flip Gaussian": 0.15}),
        ("!Flip || Grey", {"Grey": 1}),
        ("!(Flip || Grey) => Noise", {"Noise": 1}),
    ],
)
def test_operators_apply_steps_as_often_as_they_say(text, expected):
    assert shares(text) == pytest.approx(expected, abs=0.025)


@pytest.mark.parametrize(
    ("text", "column", "words"),
    [
        ("Flip => Motion || Gaussian", 16, "cannot be mixed without brackets"),
        ("Flip || Motion => Gaussian", 16, "cannot be mixed without brackets"),
        ("Flip => Gausian", 9, "Did you mean 'Gaussian'?"),
        ("Flip => SpekleAug@0.5", 9, "Did you mean 'Speckle'?"),
        ("flip", 1, "Did you mean 'Flip'?"),
        ("RandomAutocontrst", 1, "Did you mean '"),
        ("!Rotat", 2, "Did you mean 'Rotate'?"),
        ("Rotate(degree=15)", 8, "Did you mean 'degrees'?"),
        ("Rotate(expand=true, degrees=900)", 21, "less than or equal to 180"),
        ("Rotate(fill=pink)", 8, "'edge', 'black', 'grey' or 'white'"),
        ("Rotate(15)", 8, "name=value"),
        ("Rotate(degrees=1, degrees=2)", 19, "given twice"),
        ("Rotate(degrees=1e999)", 16, "too large"),
        ("Rotate(degrees=5", 7, "never closed"),
        ("(Flip => Grey", 1, "never closed"),
        ("Flip)", 5, "closes nothing"),
        ("Flip@1.5", 6, "from 0 to 1"),
        ("Flip@50%", 6, "from 0 to 1"),
        ("Flip@0,5", 7, "Decimals take a point"),
        ("Flip -> Grey", 6, "Write '=>'"),
        ("Flip | Grey", 6, "Write '||'"),
        ("Flip =>", 8, "the chain ends"),
        ("Flip Grey", 6, "expected '=>' or '||'"),
        ("(" * 99 + "Flip" + ")" * 99, 34, "nested too deeply"),
        ("Flip => YoloNormalizeAug", 9, "no counterpart"),
    ],
)
def test_an_error_points_at_its_column(text, column, words):
    with pytest.raises(ChainError) as caught:
        Chain(text)
    assert (caught.value.column, words in caught.value.reason) == (column, True), caught.value
    assert f"column {column}" in str(caught.value)


def test_an_error_shows_its_line_with_a_caret_and_crosses_between_processes():
    with pytest.raises(ChainError) as caught:
        Chain("Flip\n=> Gausian")
    assert str(pickle.loads(pickle.dumps(caught.value))).splitlines() == [
        "In the chain at line 2, column 4: there is no op named 'Gausian'. Did you mean 'Gaussian'?",
        "  => Gausian",
        "     ^",
    ]


def test_python_in_a_chain_is_never_run(tmp_path):
    mark = tmp_path / "ran"
    for text in (f"open({str(mark)!r}, 'w')", f"Rotate(degrees=open({str(mark)!r}, 'w'))", "Rotate(degrees=2*3)"):
        with pytest.raises(ChainError):
            Chain(text)
    assert not mark.exists()


def test_the_suffix_is_optional():
    assert only_op("RotateAug(degrees=3)") == only_op("Rotate(degrees=3)")
    assert only_op("HalfDarkAug") == only_op("HalfDark")


@pytest.mark.parametrize("key", ["Rotate", "RotateAug"])
def test_parameters_come_from_the_config_and_brackets_win(key):
    config = new()
    getattr(config.aug, key).degrees = 33
    getattr(config.aug, key).expand = True
    assert only_op("Rotate", config) == only_op("Rotate(degrees=33, expand=true)")
    assert only_op("RotateAug(degrees=4)", config) == only_op("Rotate(degrees=4, expand=true)")


def test_parameters_come_from_the_command_line():
    config = resolve(parse_assignments(["aug.Rotate.degrees=33", "aug.Rotate.fill=black"]))
    assert only_op("Rotate", config) == only_op("Rotate(degrees=33, fill=black)")


def test_a_mistake_in_the_config_is_named():
    with pytest.raises(ChainError, match=r"Did you mean 'degrees'\? It is set in aug.Rotate"):
        Chain("Rotate", resolve({"aug": {"Rotate": {"degres": 3}}}))
    with pytest.raises(LenscastError, match=r"aug.Rotat names no op. Did you mean 'Rotate'"):
        Catalog(resolve({"aug": {"Rotat": {"degrees": 3}}})).check_options(set())


def test_a_chain_pickles_for_a_data_loader_s_processes():
    chain = Chain("PhotoComposer => RandAugment => IPCFace")
    image = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
    results = [each(image, np.random.default_rng(1)) for each in (chain, pickle.loads(pickle.dumps(chain)))]
    assert np.array_equal(*results)
