import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from canfield_env import Deal, Games, read_deals
from tests.helpers import DECK

ONE, TWO = Deal.from_number(1), Deal.from_number(2)
CLEAN = f"{ONE}\n{TWO}\n17\n"
EXPECTED = [ONE, TWO, Deal.from_number(17)]


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "deals.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_deals(path))

    return read


def documented_shuffle(state):
    deck = list(DECK)
    for last in range(51, 0, -1):
        state = z = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        other = ((z ^ z >> 31) >> 32) * (last + 1) >> 32
        deck[last], deck[other] = deck[other], deck[last]
    return tuple(deck)


@given(st.integers(0, 2**63 - 1))
def test_shuffle_is_the_documented_one(number):
    assert Deal.from_number(number).cards == documented_shuffle(number)


@pytest.mark.parametrize("number", [-1, 2**63, 1.0, "1", None, True])
def test_number_out_of_range_is_refused(number):
    with pytest.raises(ValueError, match="deal number"):
        Deal.from_number(number)


def signs(suits):
    return CLEAN.translate(dict(zip(map(ord, "CSDH"), suits, strict=True)))


def as_cells(form):
    return "\n".join(form(line.split()) for line in CLEAN.splitlines())


VARIANTS = {
    "lower case": CLEAN.lower(),
    "whole float": CLEAN.replace("17", "17.0"),
    "tens": CLEAN.replace("T", "10"),
    "signs": signs("♣♠♦♥"),
    "white signs": signs("♧♤♢♡"),
    "emoji": signs(["♣\ufe0f", "♠\ufe0f", "♦\ufe0f", "❤\ufe0f"]),
    **{
        f"separator {each!r}": CLEAN.replace(" ", each)
        for each in (",", "; ", "\t", "\u00a0", "\u2009", "\u3000", ",,")
    },
    "quoted cells": as_cells(lambda cells: ",".join(f'"{cell}"' for cell in ["", *cells, ""])),
    "quoted line": as_cells(lambda cells: f'"{" ".join(cells)}"'),
    **{
        encoding: signs("♣♠♦♥").encode(encoding)
        for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
    },
    "windows spaces and quotes": as_cells(lambda c: "“" + "\u00a0".join(c) + "”").encode("cp1252"),
    "windows title": f"Données\n{CLEAN}".encode("cp1252"),
    **{
        f"line end {each!r}": CLEAN.replace("\n", each)
        for each in ("\r\n", "\r", "\u2028", "\n\n,,,\n")
    },
    "comments": "# AS KD QH JC TS 9D\n" + CLEAN.replace("\n", " # easy\n"),
    "banner": f"########\n# my deals\n########\n{CLEAN}",
    "dated title": f"Saved on December 25, 2026 at 10:30\n{CLEAN}",
    "title with the word": f"Canfield, deal, list\n{CLEAN}",
    "cards as cells under a title": "Deal, easy ones\n" + CLEAN.replace(" ", ","),
    "column": f'id,Deal,note\n1,{ONE},#1\n#N/A,{TWO},\n\n# end\n3,17,"a, b"\n',
    "column by semicolons": f"my list\nplayer;deal\nA;{ONE}\n;{TWO}\n;17\n",
    "column beside an index": f",deal\n0,{ONE}\n1,{TWO}\n2,17\n",
    "title": f"My 3 deals as of 2026, with AS on top\n2026-01-05\n\ndeal\n{CLEAN}",
    "short titles": f"200 random deals\n25-12-2026\nV2\n#HARD!\n{CLEAN}",
    "header": ",".join(f"card{n}" for n in range(1, 53)) + f"\n{CLEAN}",
    "short header": ",".join(f"c{n}" for n in range(1, 53)) + f"\n{CLEAN}",
    "numbered header": "," + ",".join(map(str, range(52))) + f"\n{CLEAN}",
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.filterwarnings("ignore:.*skipped as a title")
def test_file_as_people_save_it_reads_like_a_clean_one(read, variant):
    assert read(VARIANTS[variant]) == EXPECTED


def solvitaire(deal):
    cards = [card.replace("T", "10") for card in deal.cards]
    return {
        "tableau piles": [[card] for card in cards[14:18]],
        "reserve": [cards[:13]],
        "foundations": ["", [cards[13]], "", ""],
        "stock": cards[18:][::-1],
        "waste": "",
    }


def test_solvitaires_json_is_read(read):
    assert read("# mine\n" + json.dumps(solvitaire(ONE), indent=2)) == [ONE]
    assert read(json.dumps([solvitaire(ONE), solvitaire(TWO)])) == [ONE, TWO]
    assert read(json.dumps(solvitaire(ONE)) + "\n" + json.dumps(solvitaire(TWO))) == [ONE, TWO]


@pytest.mark.parametrize("above", ["", "title\n", f"{TWO}\n"])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (" ".join([*DECK[:51], "AC"]), "doubled: AC; missing: KH"),
        (" ".join(DECK[1:]), "52 cards, not 51; missing: AC"),
        (" ".join([*DECK, "5D"]), "52 cards, not 53; doubled: 5D"),
        (" ".join(["1X", *DECK[1:]]), "card 1, '1X', is unreadable"),
        (" ".join(card[::-1] for card in DECK), "card 1, 'CA', is unreadable"),
        ("".join(DECK), "card 1, 'ACAS.*unreadable"),
        ("-".join(DECK), "unreadable"),
        ("AC 2C", "52 cards, not 2"),
        ("-5", "deal number"),
        (str(2**63), "deal number"),
        ("9" * 5000, "deal number"),
        ("1.23E+15", "not a deal number"),
        ("1,234", "not a deal number"),
        ("12O4", "not a deal number"),
        ("#REF!", "spreadsheet"),
        ("NaN", "spreadsheet"),
        ("17,hard", "not a deal number"),
        ("17 easy", "not a deal number"),
        ("1OO", "not a deal number"),
        (f"Deal #1: {ONE}", "'Deal', is unreadable"),
        (" ".join("".join(DECK)), "unreadable"),
        ("1234567890123456789.0", "not a deal number"),
        ("x" * 10_001, "limit of 10,000 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_wrong_line_is_never_skipped(read, above, line, cause):
    with pytest.raises(ValueError, match=rf"deals\.txt, line {2 if above else 1}: .*{cause}"):
        read(f"{above}{line}\n{ONE}\n")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no deal in this file"),
        ("title\n# comment\n", "no deal in this file"),
        (f"{ONE}\nthe end\n", "line 2: card 1, 'the', is unreadable"),
        (b"PK\x03\x04\x00\x00\x00\x00\xff", "not a text file"),
        ('{"stock": [', "line 1: broken JSON"),
        (json.dumps(solvitaire(ONE) | {"stock": ["AS"]}), '"stock" must hold 34 cards'),
        (json.dumps([solvitaire(ONE), {}]), "line 1, deal 2 of the list"),
        ("# canfield deals, format 2\n1\n", "newer"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_bad_file_is_refused_with_the_cause(read, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(content)


def test_dirty_first_number_under_a_heading_is_no_title(read):
    with pytest.raises(ValueError, match="line 2: 'about 17' is not a deal number"):
        read("deal\nabout 17\n18\n")


def test_huge_file_is_refused_unread(tmp_path):
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(256 * 2**20 + 1)
    with pytest.raises(ValueError, match="limit of 256 MiB"):
        read_deals(tmp_path / "huge")


def spliced(text):
    pieces = st.one_of(st.text(max_size=4), st.sampled_from([*DECK, "\n", " ", "[", "{", '"', "0"]))
    return st.builds(
        lambda at, cut, piece: (text[:at] + piece + text[at + cut :]).encode(),
        st.integers(0, len(text)), st.integers(0, 6), pieces,
    )  # fmt: skip


@pytest.mark.filterwarnings("ignore:.*deals.txt")
@settings(max_examples=400)
@given(st.one_of(st.binary(), spliced(CLEAN), spliced(json.dumps(solvitaire(ONE)))))
def test_any_file_gives_deals_or_a_clear_error(read, content):
    try:
        deals = read(content)
    except ValueError as error:
        assert type(error) is ValueError
        assert "deals.txt" in str(error)
        assert "\n" not in str(error)
    else:
        assert deals
        assert all(sorted(deal.cards) == sorted(DECK) for deal in deals)


@pytest.mark.filterwarnings("ignore:.*deals.txt")
@settings(max_examples=300)
@given(spliced(str(ONE)).filter(lambda line: b"#" not in line))
def test_damaged_first_deal_is_never_taken_for_a_title(read, line):
    try:
        deals = read(line + f"\n{TWO}".encode())
    except ValueError:
        return
    assert deals[-2:] == [ONE, TWO]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("deal\n1.000\n2.000\n500\n", "line 2: 1.000 is ambiguous: write 1 or 1000"),
        ("deal\n########\n13\n", "line 2: ######## is a cell that a spreadsheet could not show"),
        ("id,deal\n1,12\n2,####\n", "line 3: #### is a cell"),
        ("who,deal\nA,12\nB,13\nTotal,25\n", "line 4: it may be a row of totals"),
        ("who,deal\nA,12\nB,14\nAverage,13\n", "line 4: it may be a row of totals"),
        ('deal,note\n5,"oops\n6,b\n7,c\n', "line 2: a cell begins with a quote that is not closed"),
        ('deal,note\n4,a\n5,"oops\n6,b\n7,"c"\n', "line 3: a cell begins with a quote"),
        ("id,deal\n1,12\n2,\n", "line 3: its cell in the column deal is empty"),
        ("id,deal\n1,12\n2,1,234\n", "line 3: it has more cells"),
        ("12 (hard deal)\n13\n14\n", "line 1: .* is not a deal number"),
        ("Deals: 12, 13, 14\n15\n", "line 1: .* may be a title or a list of deals"),
        (f"2\n{ONE}\n{TWO}\n", "line 1: 2 may be a count"),
        (json.dumps({"deal": str(ONE), "deal_number": 2}), "not those of deal number 2"),
    ],
)
def test_ambiguous_line_is_named(read, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("content", "notice", "numbers"),
    [
        ("Best is 12\n13\n", "line 1 was skipped as a title: 'Best is 12'", [13]),
        ("With KH on top\n13\n", "line 1 was skipped as a title", [13]),
        ("deal\ntwelve\n13\n", "line 2 was skipped as a title", [13]),
        ("rank,deal\n#1,5\n#2,6\nc,7\n", "line 2 was skipped as a comment.*line 3 was", [7]),
        ("deal,note\n#5,a\n6,b\n", "line 2 was skipped as a comment", [6]),
        ("#12\n13\n", "line 1 was skipped as a comment", [13]),
        ("2\n13\n14\n", "line 1 was read as a deal number, but 2 may be a count", [2, 13, 14]),
    ],
)
def test_no_line_with_digits_or_cards_is_dropped_in_silence(read, content, notice, numbers):
    with pytest.warns(UserWarning, match=notice):
        assert [deal.number for deal in read(content)] == numbers


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("heading", ["deal", "# canfield deals, format 1"])
def test_number_under_a_heading_is_no_count(read, heading):
    assert read(f"{heading}\n1\n{TWO}\n") == [ONE, TWO]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("content", "numbers"),
    [
        ('deal,note\n5,"see also\n12"\n7,c\n', [5, 7]),
        ('note;deal\r\n"one\r\n\r\n# two";5\r\nc;7\r\n', [5, 7]),
        ('"my\nnote",deal\na,5\nb,7\n', [5, 7]),
        ('rank,deal\n"#1",5\n"#2",6\nc,7\n', [5, 6, 7]),
        ("a,b,deal\nx,y,5\n,#2,6\n", [5, 6]),
        ('deal,note\n5,a\n# a "comment, with a quote\n7,c\n', [5, 7]),
        ("agent,deal,won\ngreedy,0,False\ngreedy,1,False\nrandom,0,False\nrandom,1,True\n", [0, 1]),
        ("level,deal\neasy,4\naverage,5\nhard,6\n", [4, 5, 6]),
        ("level,deal\neasy,4\naverage,5\naverage,6\n", [4, 5, 6]),
    ],
)
def test_table_gives_the_deal_of_each_of_its_rows(read, content, numbers):
    assert [deal.number for deal in read(content)] == numbers


def test_solvitaires_numeric_ranks_are_read(read):
    text = json.dumps(solvitaire(ONE))
    for letter, number in {"A": 1, "J": 11, "Q": 12, "K": 13}.items():
        text = text.replace(f'"{letter}', f'"{number}')
    assert read(text) == [ONE]


def test_our_own_output_gives_its_deals_each_once(canfield):
    Path("in.txt").write_text(CLEAN)
    flags = ("--deal-file", "in.txt", "--max-nodes", 100)
    summary = canfield("evaluate", "random", "greedy", *flags, "--csv", "a.csv", "--json").out
    Path("a.json").write_text(canfield("solve", *flags, "--json").out)
    for name in ("a.csv", "a.json"):
        assert read_deals(name) == EXPECTED
        assert [deal.number for deal in read_deals(name)] == [None, None, 17]
    Path("a.json").write_text(summary)
    with pytest.raises(ValueError, match="lists no deals; use its --csv"):
        read_deals("a.json")


def test_array_of_numbers_gives_the_deals_that_a_list_does():
    numbers = np.array([5, 0, 2**40], np.uint64)
    assert [game.key() for game in Games(numbers)] == [
        game.key() for game in Games(numbers.tolist())
    ]
    with pytest.raises(ValueError, match="row 1: a deal number"):
        Games(np.array([3, -1]))
