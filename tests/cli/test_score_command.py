import json

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from cascade_env.cli import main
from cascade_env.display.text import columns
from cascade_env.errors import InputError
from cascade_env.game.cards import CARD_NAMES, SUIT_SYMBOLS, parse_card
from cascade_env.game.piles import MAX_PILE_BYTES, read_piles

CLEAN = "Ann: 10H 2H 3D\nBob: JC KC AC\nCy: 2S 3S 4D\n"
CARDS = [[parse_card(word) for word in line.split()[1:]] for line in CLEAN.splitlines()]
NAMES, SEATS = ["Ann", "Bob", "Cy"], ["player_0", "player_1", "player_2"]


def score(content, *args, **options):
    return CliRunner(**options).invoke(main, ["score", *args], input=content)


def test_the_breakdown_and_winner(tmp_path):
    (tmp_path / "piles.txt").write_text(CLEAN)
    result = score("", str(tmp_path / "piles.txt"))
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout == (
        "     hearts  clubs  spades  diamonds  faces  score\n"
        "Ann       5      0       0        10      0     15\n"
        "Bob       0      0       0        -5     12      7\n"
        "Cy        0      0       4        10      0     14\n"
        "\n"
        "Winner: Ann with 15 points.\n"
    )
    assert score(CLEAN).stdout == score(CLEAN, "-").stdout == result.stdout


def test_a_shared_win_as_json():
    result = json.loads(score("2D\n3d\nks\n", "--json").stdout)
    assert result["winners"] == ["player_0", "player_1"]
    assert result["players"][2] == {
        "name": "player_2",
        "cards": ["KS"],
        "points": {"hearts": 0, "clubs": 0, "spades": 0, "diamonds": -5, "faces": 3},
        "score": -2,
        "win_share": 0,
    }
    assert "Shared win: player_0, player_1 with 10 points each." in score("2D\n3d\nks\n").stdout


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("th 2h 3d\njc,kc,ac\n2♠; 3♠\ufe0f;\xa04♦", SEATS),
        ('"10H 2H 3D"\n"JC, KC, AC"\n"2S" "3S" "4D"', SEATS),
        ("Card 1,Card 2,Card 3\n10H,2H,3D\nJC,KC,AC\n2S,3S,4D\n,,\n", SEATS),
        ("# Friday\n\n" + CLEAN + "  \n\x1a", NAMES),
        ("name,cards,more,score\nAnn,10H 2H,3D,15\nBob,JC KC AC,,7\nCy,2S 3S,4D", NAMES),
        ("Name: cards\n" + CLEAN, NAMES),
        ('"Ann: 10H, 2H, 3D",\nBob:,JC,KC,AC\nCy :2S;3S;4D', NAMES),
        ("Ann 10H 2H 3D\nBob JC, KC, AC\nCy\t2S\t3S\t4D", NAMES),
        ('sep=;\nFriday;;\n\nPlayer;Cards\nAnn;10H, 2H, 3D\nBob;"JC;KC;AC"\nCy;2S 3S 4D', NAMES),
        ('cards,name\n"10H,2H,3D",Ann\nJC KC AC,Bob\n2S 3S 4D, Cy', NAMES),
        ("name,1,2,3\nJD,10H,2H,3D\nb:c,JC,KC,AC\n,2S,3S,4D", ["JD", "b:c", "player_2"]),
        ('"Lee, A",10H,2H,3D\nB B;JC;KC;AC\n,3,2S,3S,4D', ["Lee, A", "B B", "3"]),
        (
            "JD: 10H 2H 3D\nsearch:samples=8: JC KC AC\n2S 3S 4D",
            ["JD", "search:samples=8", SEATS[2]],
        ),
        ("Player 1: 10H 2H 3D\nA, B: JC KC AC\n#3: 2S 3S 4D", ["Player 1", "A, B", "#3"]),
    ],
)
def test_piles_as_people_and_spreadsheets_write_them(text, names):
    assert read_piles(text) == list(zip(names, CARDS, strict=True))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_encodings_and_line_endings(encoding, ending):
    text = CLEAN.replace("Ann", "Zoë")
    result = score(text.replace("\n", ending).encode(encoding))
    assert "Winner: Zoë" in result.stdout
    assert result.stdout == score(text).stdout


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.permutations(range(52)), st.integers(3, 6), st.booleans(), st.randoms())
def test_any_spelling_of_any_piles_reads_back(deck, players, named, random):
    def spell(card):
        rank, suit = CARD_NAMES[card][:-1], CARD_NAMES[card][-1]
        word = random.choice([rank, rank.replace("10", "T")])
        word += random.choice([suit, SUIT_SYMBOLS[card // 13]])
        return random.choice([word, word.lower()]) + random.choice([" ", ",", ", ", ";", "\t"])

    piles = [deck[seat::players] for seat in range(players)]
    text = "\n".join("A name: " * named + "".join(map(spell, pile)) for pile in piles)
    assert [pile.cards for pile in read_piles(text)] == piles


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2C\n\n3C 1H\n4C", "Line 3: '1H' is not a card"),
        ("2C\nXX 3C\n4C", "Line 2: 'XX' is not a card.*colon"),
        ("1H 2C\n1S 3C\n11D 4C", "Line 1: '1H' is not a card"),
        ("Ann: 2C\nXX 3C\nCy: 4C", "Line 2: 'XX' is not a card"),
        ("name,cards\nAnn,2C\nBob,3C\nCy,4C\nThanks!", "Line 5: 'Thanks!' has no cards"),
        ("name,card 1,card 2\nAnn,2C,XX\nBob,3C\nCy,4C", "Line 2: 'XX' is not a card"),
        ("Friday\n2C\n3C\n4C", "Line 1: 'Friday' is not a card.*#"),
        ("Ann,2C\nJD,3C\nCy,4C", "Line 1: 'Ann' is not a card.*colon"),
        ("Ann,2C\nBob,XX,3C\nCy,4C", "Line 2: 'XX' is not a card"),
        ("2C: 3C\n4C\n5C", "Line 1: '2C:' is not a card"),
        ("Ann: 2C 3C Bob: 4C\n5C\n6C", "Line 1: '(Ann|Bob):' is not a card"),
        ("10? 2C\n3C\n4C", "Line 1: .*UTF-8"),
        ("2C 34\n3C\n4C", "Line 1: '34' is not a card"),
        ("10H\n2C\nth", "Line 3: 10H is repeated; it is already on line 1"),
        ("2C\n3C 3c\n4C", "Line 2: 3C is repeated; it is already on this line"),
        ("", "Found 0 piles"),
        ("2C", "Found 1 pile"),
        ("\n".join(CARD_NAMES[:7]), "Found 7 piles"),
    ],
)
def test_a_fault_is_named_with_its_line(text, message):
    with pytest.raises(InputError, match=message):
        read_piles(text)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([*'\n\n\n,;:"\t #\x00', "2C", "3C", "4C", "JD", "name", "x"])))
def test_no_text_crashes_the_reader(parts):
    try:
        piles = read_piles("".join(parts))
    except InputError:
        return
    assert 2 <= len(piles) <= 6


def test_uneven_piles_are_scored_with_a_warning():
    result = score("Ann: 2C 3C\nBob:\nCy: 2D")
    assert (result.exit_code, "(2, 0, 1 cards)" in result.stderr) == (0, True)


def test_failures_are_one_line_and_print_no_scores(tmp_path):
    for result, message in [
        (score("2C\n3C\nZZ 4C"), "Line 3"),
        (score("", str(tmp_path / "none.txt")), "No such file"),
        (score(CLEAN + " " * MAX_PILE_BYTES), "limit of 100,000 bytes"),
    ]:
        assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
        assert message in result.stderr


@pytest.mark.parametrize("charset", ["utf-8", "latin-1"])
def test_names_stay_text_and_fit_the_terminal(charset):
    text = f"\x1b[2J\x07: 2D\n{'李' * 99}: 3D\n{'x' * 999}: 4D"
    result = score(text.encode(), charset=charset)
    assert r"\x1b[2J\x07" in result.stdout
    assert all(line.isprintable() and columns(line) <= 80 for line in result.stdout.split("\n"))
