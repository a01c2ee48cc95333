"""Numbers in words. num2words is the second opinion on ICU's, where the two follow one convention."""

import random
import re

import pytest
from num2words import num2words

from khumbu.text.languages import ENGLISH, Language, language_named
from khumbu.text.normalize import normalizer
from khumbu.text.numbers import spell_numbers, unspelt_tokens
from khumbu.text.numbers.spellout import IN_ICU, IN_NUM2WORDS
from khumbu.text.scripts import foreign_words

READINGS = {
    "en": {
        "5€": "five euros",
        "¥300": "three hundred yen",
        "add .5 of it": "add point five of it",
        "$5.50 or $.05": "five dollars fifty cents or five cents",
        "$5 dollars, $2m, $20/mo": "five dollars, two million dollars, twenty dollars per month",
        "at 9am or 9:30 p.m.": "at nine am or nine thirty p.m.",
        "July 4, 1776": "July fourth, seventeen seventy six",
        "on 4 July, the 5th May": "on the fourth of July, the fifth of May",
        "3/2/2020, 2020-03-02": "March second twenty twenty, March second twenty twenty",
        "In May 20 people died, May 1-3": "In May twenty people died, May one-three",
        "top 10 August releases": "top ten August releases",
        "$5-10 million, ₹5 crore": "five to ten million dollars, five crore rupees",
        "you may 5 times": "you may five times",
        "in May. 5 came": "in May. five came",
        "-5°C": "minus five degrees Celsius",
    },
    "en-GB": {"3/2/2020": "the third of February twenty twenty", "5%": "five percent"},
    "fr": {
        "appuyez sur 9.Pour": "appuyez sur neuf.Pour",
        "3,50 € ou 2€05": "trois euros cinquante ou deux euros cinq centimes",
        "le 1er, la 1re, le 81e": "le premier, la première, le quatre-vingt-unième",
        "14h30, 21 h 01, 1:00": "quatorze heures trente, vingt et une heures une, une heure",
        "1 200,05 et 71 %": "mille deux cents virgule zéro cinq et soixante et onze pour cent",
        "2 000 000 € et 1,5 M$": "deux millions d'euros et un virgule cinq million de dollars",
        "le 01/05/1984 ou le 1 mai": "le premier mai mille neuf cent quatre-vingt-quatre ou le premier mai",
        "le XIXe siècle, Louis XIV": "le dix-neuvième siècle, Louis quatorze",
        "0 800 123 456": "zéro huit cents cent vingt-trois quatre cent cinquante-six",
        "21 personnes": "vingt et une personnes",
    },
    "fr-BE": {"75": "septante-cinq"},
    "es": {
        "marque 1 para": "marque uno para",
        "21 días, 200 personas": "veintiún días, doscientas personas",
        "1.234,5 y 21 %": "mil doscientos treinta y cuatro coma cinco y veintiuno por ciento",
        "21,50 €, 3 millones $": "veintiún euros con cincuenta céntimos, tres millones de dólares",
        "1.º, 3.ª, 1er": "primero, tercera, primer",
        "a la 1:05 o 2.15 p.m.": "a la una y cinco o dos y quince p.m.",
        "2/5/1808": "dos de mayo de mil ochocientos ocho",
    },
    "es-MX": {
        "$1,200.50": "mil doscientos pesos con cincuenta centavos",
        "$200 pesos, $20 millones de dólares": "doscientos pesos, veinte millones de dólares",
    },
    "de": {
        "Drücken Sie die 1. Für Hilfe die 2.": "Drücken Sie die eins. Für Hilfe die zwei.",
        "der 3. Mann in der 2. Reihe": "der dritte Mann in der zweiten Reihe",
        "am 3. Okt. 1990": "am dritten Oktober neunzehnhundertneunzig",
        "Wählen Sie die 112. Hilfe kommt": "Wählen Sie die einhundertzwölf. Hilfe kommt",
        "am 1., 2. und 3. Mai": "am ersten, zweiten und dritten Mai",
        "Ende der 1. Halbzeit": "Ende der ersten Halbzeit",
        "1900 Mann": "eintausendneunhundert Mann",
        "1 € und 3 Mio. Euro": "ein Euro und drei Millionen Euro",
        "um 14.30 Uhr, um 1 Uhr": "um vierzehn Uhr dreißig, um ein Uhr",
        "2,5 %": "zwei Komma fünf Prozent",
    },
    "it": {
        "1 secondo, 23.000": "un secondo, ventitremila",
        "il 1° e la 2ª, 20°C": "il primo e la seconda, venti gradi Celsius",
        "3,23 €": "tre euro e ventitré centesimi",
        "alle 14.30 del 1 maggio": "alle quattordici e trenta del primo maggio",
        "5%": "cinque per cento",
    },
    "pt": {"16, 1 474 000 001": "dezasseis, mil quatrocentos e setenta e quatro milhões e um"},
    "pt-BR": {
        "16, 1.001.100": "dezesseis, um milhão mil e cem",
        "em 2020 R$ 1,50": "em dois mil e vinte um real e cinquenta centavos",
        "2h30, 2ª": "duas horas e trinta, segunda",
        "1/5/2025": "primeiro de maio de dois mil e vinte e cinco",
    },
    "ru": {
        "нажмите 7": "нажмите семь",
        "от 1 до 5, 2 минуты": "от одного до пяти, две минуты",
        "21 ₽, 22 руб. 5 коп. и 2,5 млн $": "двадцать один рубль, двадцать два рубля пять копеек и "
        "две целых пять десятых миллиона долларов",
        "200-й, 3-я, 90-х, 2-х": "двухсотый, третья, девяностых, двух",
        "с 9:00 до 18:00": "с девяти часов до восемнадцати часов",
        "более 21%, до 2000 ₽, около 2,5 млн": "более двадцати одного процента, до двух тысяч рублей, "
        "около двух целых пяти десятых миллиона",
        "свыше 2 миллионов, 1 минуту": "свыше двух миллионов, одну минуту",
        "в 90-е, в XX веке": "в девяностые, в двадцатом веке",
        "в 1941—1945 гг. и": "в тысяча девятьсот сорок первом — тысяча девятьсот сорок пятом годах и",
        "в 1984 году": "в тысяча девятьсот восемьдесят четвёртом году",
        "было 9 мая 1945 г. и": "было девятого мая тысяча девятьсот сорок пятого года и",
        "в 21:01, 3%": "в двадцать один час одна минута, три процента",
    },
    "zh": {
        "2个人2024年08月2日花了¥2000": "两个人二零二四年八月二日花了两千元",
        "第2000名，增长3.05%": "第二千名，增长百分之三点零五",
        "2000年前，010-1234": "两千年前，零一零-一二三四",
        "101111111": "一亿零一百一十一万一千一百一十一",
        "２：０５": "两点零五分",
    },
    "zh-TW": {"20000.5": "兩萬點五"},
    "ja": {
        "¥300と$5.50": "三百円と五ドル五十セント",
        "2024/4/1の9:05に0.5%": "二千二十四年四月一日の九時五分に零点五パーセント",
        "10,000,000人": "一千万人",
    },
    "tr": {"%5 ve 3,5": "yüzde beş ve üç virgül beş"},
    "pl": {"22 % i 5 €": "dwadzieścia dwa procent i pięć euro"},
    "hi": {"१,००,०००": "एक लाख"},
    "bn": {"২১": "একুশ"},
}


@pytest.mark.parametrize(
    ("language", "written", "spoken"), [(name, *pair) for name, pairs in READINGS.items() for pair in pairs.items()]
)
def test_readings(language, written, spoken):
    assert spell_numbers(written, language_named(language)) == spoken


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en", "5-6kg #5 5+3 $5/lb 5½ 5 ₡ 1,2"),
        ("en", "нажмите 7"),
        ("ru", "1 second of silence"),
        ("ru", "5-летний"),
        ("fr", "5.10.3 6° 3D"),
        ("de", "100. Geburtstag"),
        ("es", "10,000 personas"),
        ("it", "massime di 25°"),
        ("ru", "1000 г масла"),
        ("cs", "3. května"),
        ("ko", "3개"),
        ("lo", "0"),
        ("rw", "kanda 5"),
        ("ur", "5"),
    ],
)
def test_what_has_no_sure_reading_stays_whole_and_is_counted(language, text):
    assert spell_numbers(text, language_named(language)) == text and unspelt_tokens(text)


@pytest.mark.parametrize(("code", "limit"), [("en", 12), ("fr", 12), ("ru", 12), ("de", 5), ("es", 4), ("it", 4)])
def test_cardinals_are_those_of_num2words(code, limit):
    rng, accents = random.Random(0), str.maketrans("ёé", "еe")
    for number in (*range(102), *(rng.randrange(10 ** rng.randint(3, limit)) for _ in range(300))):
        if not 1100 <= number < 2100:  # years
            words = spell_numbers(str(number), Language(code)), num2words(number, lang=code)
            ours, theirs = (re.sub(r"\band\b|\W", "", each).translate(accents).replace("ento", "ent") for each in words)
            assert ours == theirs


def test_no_language_borrows_the_machines():
    for code in IN_ICU.union(IN_NUM2WORDS) - {"en"}:
        words = spell_numbers("47", Language(code))
        assert "seven" not in words and "4" not in words and not foreign_words(words, Language(code)), code


def test_any_text_is_spelt_by_whole_tokens_or_left():
    rng = random.Random(0)
    pieces = [*"0123456789" * 2, *" " * 6, *".,:/-%$€°º'h\0", "er", "mai", "руб", "-й", "年", "th", "9" * 40]
    for _ in range(4000):
        text = "".join(rng.choices(pieces, k=rng.randint(1, 9)))
        language = language_named(rng.choice(list(READINGS)))
        spelt = spell_numbers(text, language)
        assert all(token in text for token in unspelt_tokens(spelt)), (text, language)


def test_a_run_of_digits_past_pythons_limit_is_a_code():
    assert spell_numbers("1" * 5000, ENGLISH) == " ".join(["one"] * 5000)
    for language in map(language_named, READINGS):
        for form in ("{} €", "{}%", "{},5", "{}.5", "5,{} €", "5.{}", "{}e", "от {}", "{}th"):
            assert spell_numbers(form.format("1" * 5000), language)


@pytest.mark.parametrize(
    ("language", "written", "spoken"),
    [
        ("en", "Mr. and Mrs. Smith met Dr Who.", "Mister and Missus Smith met Doctor Who."),
        ("en", "He lives on Elm Dr. The end took 5 ms. Then", "He lives on Elm Dr. The end took 5 ms. Then"),
        ("en", "ASK DR. NO, ETC.", "ASK DOCTOR NO, ET CETERA."),
        ("en", "cats, dogs, etc. and mice", "cats, dogs, et cetera and mice"),
        ("fr", "M. le Maire et Mme de Staël", "Monsieur le Maire et Madame de Staël"),
        ("de", "sagte Frau Dr. Weber, z.B. heute", "sagte Frau Doktor Weber, zum Beispiel heute"),
        ("nl", "Dr. Smit", "Dr. Smit"),
    ],
)
def test_abbreviations_have_a_rule_of_their_own(language, written, spoken):
    assert normalizer(["abbreviations"], language_named(language))(written) == spoken
    assert normalizer(["numbers"], ENGLISH)("Mr. Smith") == "Mr. Smith"
