import codecs
import copy
import io
import json
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cascade_env import BatchEnv
from cascade_env.errors import IllegalPickError, InputError
from cascade_env.records import MAX_RECORD_BYTES, Record
from recorded import HOSTILE_NAMES, SMALL_DECK, random_batch, random_record

FIXTURE = Path(__file__).parent / "fixtures" / "record-v1.json"
DATA = json.loads(FIXTURE.read_text())


def load(content):
    return Record.load(io.BytesIO(content if isinstance(content, bytes) else content.encode()))


def test_the_first_format_still_reads_and_is_what_we_write():
    record = Record.load(FIXTURE)
    # Round one: KS AS is 9 - 5; 3H 2H is 5 - 5; 2S 2D is 1 + 10. Round two: 11, 10 and 3 - 5.
    assert record.replay(2).scores.tolist() == [[4, 0, 11]]
    assert (record.scores, record.done, record.turns) == ([15, 10, 9], True, 4)
    assert record.to_dict() == DATA


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(3, 6), st.integers(1, 3), st.sampled_from([None, SMALL_DECK]), st.data())
def test_a_game_replays_exactly_from_any_turn(players, rounds, deck, data):
    options = {"rounds": rounds, "deck": deck, "seed": data.draw(st.integers(0, 99)), "games": 3}
    turns = data.draw(st.integers(0, random_batch(players, 0, **options).rules.length))
    batch = random_batch(players, turns, **options)
    record = load(json.dumps(Record.from_batch(batch, 2).to_dict()))
    assert (record.turns, record.done) == (turns, batch.done)
    for stop in turns // 2, turns:
        original, replayed = random_batch(players, stop, **options), record.replay(stop)
        assert (replayed.state()[0] == original.state()[2]).all()
        assert all(replayed.view(seat) == original.view(seat, [2]) for seat in range(players))


def test_names_survive_saving(tmp_path):
    record = random_record(4, names=[*HOSTILE_NAMES, "Zoë 李"])
    record.save(tmp_path / "new" / "game.json")
    assert Record.load(tmp_path / "new" / "game.json") == record


def test_the_longest_match_is_far_below_the_limit(tmp_path):
    random_record(6, rounds=100).save(tmp_path / "long.json")
    assert (tmp_path / "long.json").stat().st_size < MAX_RECORD_BYTES / 20
    assert Record.load(tmp_path / "long.json").done


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_record_saved_on_windows_reads_the_same(encoding):
    text = FIXTURE.read_text().replace("Ann", "Zoë").replace("KS 3H 2S", "ks, 3h; 2s")
    record = load(text.replace("\n", "\r\n").encode(encoding))
    assert (record.picks, record.players[0]) == (Record.load(FIXTURE).picks, "Zoë")


def test_cards_may_be_lists_of_names_or_ids():
    picks = [[["KS", "3H", 39], "AS 2H 2D"], DATA["picks"][1]]
    assert Record.from_dict(DATA | {"picks": picks}) == Record.load(FIXTURE)


def test_an_impossible_pick_is_named_by_round_turn_and_seat(tmp_path):
    data = copy.deepcopy(DATA)
    data["picks"][1][0] = "2D 2H 3H"
    (tmp_path / "bad.json").write_text(json.dumps(data))
    with pytest.raises(IllegalPickError, match=r"bad\.json.*round 1, turn 0, seat 2.*3H.*2S KS"):
        Record.load(tmp_path / "bad.json")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": "other"}, "not a Cascade record"),
        ({"format_version": 3}, "Upgrade"),
        ({"format_version": True}, "format_version must be"),
        ({"rules": {"num_players": 3, "jokers": 2}}, "may hold rounds"),
        ({"rules": {"num_players": 7}}, "from 2 to 6"),
        ({"rules": DATA["rules"] | {"rounds": 1}}, "2 rounds, but the rules allow 1"),
        ({"rules": DATA["rules"] | {"version": 1}}, "no game version 1"),
        ({"players": ["a", "b"]}, "3 names"),
        ({"players": ["a", "b", 3]}, "3 names"),
        ({"deals": [], "picks": []}, "Round 0 .* no deal"),
        ({"deals": DATA["deals"][:1]}, "Round 1 .* no deal"),
        ({"deals": [DATA["deals"][0], ["2D 3D", "2D 3H", "2S KS"]]}, "round 1.*2D is repeated"),
        ({"picks": [["KS 3H 2S"], []]}, "Round 0 .* 1 of its 2 turns"),
        ({"picks": [["KS 3H"]]}, "round 0, turn 0 .* 2 seats, but the rules need 3"),
        ({"picks": [["KS 3H 2S", "AS 1H 2D"]]}, "round 0, turn 1, seat 1.*'1H' is not a card"),
        ({"picks": [[[50, 27, 64]]]}, "round 0, turn 0, seat 2.*not a card"),
        ({"picks": [["KS 3H 2S"] * 3]}, "3 turns, but the rules allow 2"),
    ],
)
def test_a_faulty_record_is_refused_with_its_cause(change, message):
    with pytest.raises(InputError, match=message):
        Record.from_dict(DATA | change)


@pytest.mark.parametrize(
    "content",
    [b"", FIXTURE.read_bytes()[:100], b"[" * 100_000, b"9" * 5000, codecs.BOM_UTF16_LE + b"\x00"],
    ids=["empty", "cut", "deep", "huge number", "odd bytes"],
)
def test_broken_json_is_refused(content):
    with pytest.raises(InputError, match="not valid JSON"):
        load(content)


def test_an_oversized_record_is_refused_without_being_read():
    stream = io.BytesIO(b" " * (3 * MAX_RECORD_BYTES))
    with pytest.raises(InputError, match="limit of 2,000,000 bytes"):
        Record.load(stream)
    assert stream.tell() < 1.5 * MAX_RECORD_BYTES


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "2H", "small"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("2H"), inner),
    max_leaves=6,
)
SPOTS = [(key,) for key in DATA] + [("rules", key) for key in DATA["rules"]]
SPOTS += [(key, *rest) for key in ("deals", "picks") for rest in ((0,), (1, 0))]


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.sampled_from(SPOTS), JUNK)
def test_junk_anywhere_is_refused_clearly_or_is_a_legal_game(spot, junk):
    data = holder = copy.deepcopy(DATA)
    for key in spot[:-1]:
        holder = holder[key]
    holder[spot[-1]] = junk
    try:
        record = Record.from_dict(data)
    except InputError:
        return
    assert Record.from_dict(record.to_dict()) == record


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
def test_a_private_file_stays_private_when_it_is_replaced(tmp_path):
    (batch := BatchEnv(1)).start(0)
    (path := tmp_path / "game.json").touch(0o600)
    Record.from_batch(batch).save(path)
    assert path.stat().st_mode & 0o777 == 0o600
