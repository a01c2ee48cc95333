"""Conditions, subsets by hours, and weights."""

import random

import pytest

from khumbu.cuts.conditions import Sieve, parse_conditions, require_fields
from khumbu.cuts.subsets import limits_for
from khumbu.errors import UserError
from khumbu.manifests import Cut, Supervision, mono_recording
from khumbu.table.weighting import weighted


def cut(name, seconds=5.0, speaker=None, text=None, **custom):
    own = Supervision(name, name, 0.0, seconds, 0, text, speaker=speaker)
    recording = mono_recording(name, "a.wav", 16000, round(16000 * seconds))
    return Cut(id=name, start=0.0, duration=seconds, channel=0, supervisions=[own], recording=recording, custom=custom)


CUTS = [
    cut("a", 1, "anna", "Good morning", mos=3.0, age="007", clean=True, pitch={"mean": 200}),
    cut("b", 20, "19", "Don't go", mos=2.5, age=7, clean=False, pitch={"mean": 100}),
    cut("c", 21, "Ben Li", "__import__('os')"),
]


@pytest.mark.parametrize(
    ("conditions", "kept"),
    [
        ("mos>=3", "a"),
        ("mos > 2e0 and duration <= 20", "ab"),
        ("duration>1, duration<21", "b"),
        ("duration>1,duration<21", "b"),
        ("speaker!=anna,19", "c"),
        ("speaker=='Ben Li'", "c"),
        ("speaker=19", "b"),
        ("mos=3", "a"),
        ("mos!=3", "bc"),
        ("age=007", "ab"),
        ("age=7", "b"),
        ("clean=true", "a"),
        ("pitch.mean<150", "b"),
        ("text~Don't", "b"),
        ('text!~"d m",import', "b"),
        ("", "abc"),
    ],
)
def test_conditions(conditions, kept):
    sieve = Sieve(parse_conditions(conditions))
    assert "".join(each.id for each in CUTS if not sieve.why_not(each)) == kept


@pytest.mark.parametrize(
    "text",
    [
        "mos",
        "mos=>3",
        "mos>=",
        "mos>=high",
        "mos>nan",
        "mos>3,5",
        "2<mos<4",
        "mos>3 or mos<1",
        "exit(0)>1",
        "a" * 200_000,
    ],
    ids=lambda text: text[:20],
)
def test_what_is_no_condition_is_refused(text):
    with pytest.raises(UserError):
        parse_conditions(text)


def test_values_count_however_they_were_saved():
    sieve = Sieve(parse_conditions("mos>=2.2 speaker!=L\u00e9a"))
    assert [sieve.why_not(cut("a", mos=mos)) for mos in ("2,25", "2,1", "n/a")] == [None, *["not mos>=2.2"] * 2]
    assert sieve.why_not(cut("a", speaker="Le\u0301a", mos=3)) == "not speaker!=L\u00e9a"
    for unclear in ("1,250", "3.5 dB"):
        with pytest.raises(UserError, match=f"a cut's mos is '{unclear}'"):
            sieve.why_not(cut("a", mos=unclear))


def test_conditions_that_differ_are_stamped_differently():
    assert len({str(parse_conditions(text)[0]) for text in ("a!='b,c'", "a!=b,c", "a!='b c'")}) == 3


def test_an_unknown_field_is_named_even_if_no_cut_gets_that_far():
    sieve = Sieve(conditions := parse_conditions("duration>99 speeker!=anna"))
    assert all(map(sieve.why_not, CUTS))
    with pytest.raises(UserError, match=r"no cut of train has a field speeker\. Did you mean speaker"):
        require_fields(conditions, sieve.fields, "train")


@pytest.mark.parametrize("seed", range(4))
def test_a_subset_is_full_and_lies_within_every_larger_one(seed):
    draw = random.Random(seed)
    cuts = [cut(f"u{n}", draw.uniform(1, 20), draw.choice("aaaabbc")) for n in range(900)]

    def subset(hours, of_a_speaker=None, seed=seed):
        limits = limits_for(draw.sample(cuts, len(cuts)), seed, hours, of_a_speaker)
        return {each.id: each for each in cuts if not limits.why_not(each)}

    def seconds(chosen, speaker=None):
        return sum(each.duration for each in chosen.values() if speaker in (None, each.supervisions[0].speaker))

    small, large = subset(0.2), subset(1)
    assert small.keys() < large.keys() < subset(9).keys() == {each.id for each in cuts}
    assert 700 < seconds(small) <= 720 and small.keys() != subset(0.2, seed=seed + 1).keys()
    capped = subset(None, 0.3)
    assert (
        all(1060 < seconds(capped, speaker) <= 1080 for speaker in "abc") and subset(None, 0.1).keys() < capped.keys()
    )
    assert (both := subset(0.8, 0.3)).keys() < capped.keys() and 2860 < seconds(both) <= 2880


def test_a_weight_is_how_often_a_cut_comes():
    cuts = [cut(f"u{n}") for n in range(2000)]
    ids = {weight: [each.id for each in weighted(cuts, weight, 0)] for weight in (0.25, 1, 2.5)}
    assert ids[1] == [each.id for each in cuts] and len(ids[0.25]) == pytest.approx(500, abs=60)
    assert len(set(ids[2.5])) == len(ids[2.5]) == pytest.approx(5000, abs=70) and set(ids[1]) < set(ids[2.5])
