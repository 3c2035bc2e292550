"""What the arena plays, and that its figures are those of the games."""

import csv
import hashlib
import io
import json
import random
import tracemalloc
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cascade_env
from arena_helpers import SMALL_DECK, Named, highest, lowest, save_checkpoint
from cascade_env import arena
from cascade_env._support.seeding import derive_seed
from cascade_env.arena import benchmarks, blocks
from cascade_env.errors import InputError, PolicyError
from cascade_env.game.rules import Rules
from cascade_env.records import Record
from places import FIXTURES


def with_rows(contest, entrants, **options):
    stream = io.BytesIO()
    result = contest(entrants, workers=1, csv=stream, **options)
    return result, list(csv.DictReader(io.StringIO(stream.getvalue().decode())))


def first_hands(rules, seed=0, deals=10, block_size=blocks.BLOCK_SIZE):
    """Every deal of a table, as (rounds, seats) card tuples."""
    seats = (0,) * rules.num_players
    table = blocks.Matchup("", rules, seed, deals, block_size, (0,), seats)
    return [
        record.deals
        for first in range(0, deals, block_size)
        for (_, rotation), record in blocks.play_block(
            blocks.Block(table, first), [lowest], ["lowest"], deals
        ).records.items()
        if rotation == 0
    ]


@pytest.mark.parametrize("players", [3, 4, 5, 6])
@pytest.mark.parametrize("policy", [lowest, "greedy", "random"])
def test_a_policy_against_itself_gets_exactly_par(policy, players):
    result = arena.play_table([policy] * players, deals=37, seed=players, workers=1)
    for entrant in result.entrants:
        assert entrant.win_share.mean == 1 / players
        assert entrant.win_share.low < 1 / players < entrant.win_share.high
        assert entrant.margin == arena.Estimate(0, 0, 0)
    assert all(pair.win_share.mean == 0 for pair in result.differences)


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(
    lineup=st.lists(st.sampled_from(["random", "greedy", lowest]), min_size=3, max_size=6),
    rounds=st.integers(1, 3),
    deck=st.sampled_from([None, SMALL_DECK, "2C 2D 2H 2S JS AS"]),
    deals=st.integers(1, 12),
)
def test_the_books_balance(lineup, rounds, deck, deals):
    entrants = arena.play_table(lineup, deals=deals, rounds=rounds, deck=deck, workers=1).entrants
    assert sum(e.win_share.mean for e in entrants) == pytest.approx(1)
    assert sum(e.margin.mean for e in entrants) == pytest.approx(0, abs=1e-9)
    for entrant in entrants:
        assert sum(entrant.points.values()) == pytest.approx(entrant.score.mean)
        assert 0 <= entrant.win_share.low <= entrant.win_share.mean <= entrant.win_share.high <= 1
        assert [sum(shares.values()) for shares in entrant.picks.values()] == pytest.approx([1] * 3)


def test_every_deal_is_replayed_with_the_lineup_rotated_and_records_match_the_csv(tmp_path):
    lineup = ["greedy", "random", lowest]
    _, rows = with_rows(
        arena.play_table, lineup, deals=5, rounds=2, records=tmp_path, record_deals=2
    )
    assert (len(rows), len(list(tmp_path.iterdir()))) == (5 * 3 * 3, 2 * 3)
    for deal in range(2):
        records = [Record.load(path) for path in sorted(tmp_path.glob(f"*-deal{deal}-*"))]
        assert len({record.deals for record in records}) == 1
        assert [record.players for record in records] == [
            ("greedy", "random", "lowest"),
            ("lowest", "greedy", "random"),
            ("random", "lowest", "greedy"),
        ]
        for rotation, record in enumerate(records):
            game = [r for r in rows if (r["deal"], r["rotation"]) == (str(deal), str(rotation))]
            assert [int(row["score"]) for row in game] == record.scores
            assert tuple(row["entrant"] for row in game) == record.players
            by_round = [cascade_env.breakdown(zip(*turns, strict=True)) for turns in record.picks]
            for seat, row in enumerate(game):
                for source in by_round[0][seat]:
                    assert int(row[source]) == sum(points[seat][source] for points in by_round)


@pytest.mark.parametrize("entrants", [["greedy", "random"], ["greedy", "random", lowest, highest]])
def test_estimates_are_those_of_the_games_taken_deal_by_deal(entrants):
    from scipy import stats

    result, rows = with_rows(arena.cross_play, entrants, num_players=3, deals=130, deck=SMALL_DECK)
    cells = defaultdict(lambda: defaultdict(list))
    for row in rows:
        values = [float(row[column]) for column in ("win_share", "score", "margin")]
        cells[row["table"], row["entrant"]][row["deal"]].append(values)
    means = {key: {d: np.mean(v, axis=0) for d, v in deals.items()} for key, deals in cells.items()}

    def check(figures, values):
        values = np.array(list(values))
        assert figures.deals == len(values)
        assert figures.win_share.mean == pytest.approx(values[:, 0].mean())
        for estimate, column in (figures.score, values[:, 1]), (figures.margin, values[:, 2]):
            interval = stats.ttest_1samp(column, 0).confidence_interval()
            assert (estimate.low, estimate.high) == pytest.approx(tuple(interval))

    for standing in result.mixed.entrants:
        check(standing, means["mixed", standing.name].values())
    for pair in result.mixed.differences:
        first, second = means["mixed", pair.first], means["mixed", pair.second]
        check(pair, (first[deal] - second[deal] for deal in first.keys() & second.keys()))
    names = [entrant.name for entrant in result.setup.entrants]
    assert len(result.pairings) == len(names) * (len(names) - 1)
    for pairing in result.pairings:
        alone, others = pairing.alone, pairing.others
        check(alone, means[f"{alone.name} among {others.name}", alone.name].values())
        check(others, means[f"{alone.name} among {others.name}", others.name].values())
        assert alone.win_share.mean + 2 * others.win_share.mean == pytest.approx(1)
        assert 2 * others.win_share.high == pytest.approx(1 - alone.win_share.low)
        cell = result.matrix[names.index(alone.name)][names.index(others.name)]
        assert cell == alone.win_share.mean


def test_mixed_tables_vary_the_seat_order():
    _, rows = with_rows(
        arena.cross_play, ["random", lowest, highest], num_players=3, deals=120, deck=SMALL_DECK
    )
    seated = [row["entrant"] for row in rows if (row["table"], row["rotation"]) == ("mixed", "0")]
    orders = Counter(tuple(seated[i : i + 3]) for i in range(0, len(seated), 3))
    assert len(orders) == 6
    assert all(len(set(order)) == 3 and count >= 8 for order, count in orders.items())


def test_ratings_and_styles_tell_entrants_apart():
    result = arena.cross_play(["random", "greedy", highest], deals=100, workers=1)
    best, _, worst = result.ratings
    assert worst.name == "random"
    assert best.rating.low > worst.rating.high
    early, _, late = result.mixed.entrants[2].picks.values()
    assert early["spades"] > 0.3 > late["spades"]
    assert early["clubs"] < 0.02 < late["clubs"]


def test_a_deal_depends_only_on_its_seed_and_number():
    rules = Rules(3, rounds=2)
    deals = first_hands(rules, deals=112)
    assert deals == first_hands(rules, deals=112, block_size=blocks.SEARCH_BLOCK_SIZE)
    assert deals[:10] == first_hands(rules)
    assert len({deal for match in deals + first_hands(rules, seed=1) for deal in match}) == 2 * 122


def test_training_and_plain_seeds_draw_other_deals():
    ours = {match[0] for match in first_hands(Rules(4), deals=20)}
    for seed in 0, derive_seed(0, "train"):
        batch = cascade_env.BatchEnv(20, 4)
        batch.start(seed)
        assert not ours & {Record.from_batch(batch, game).deals[0] for game in range(20)}


def test_a_policy_sees_each_deal_once_per_call():
    sizes = []

    def watcher(view, rng):
        if view.turn == 0:
            dealt = view.hands[:, 0].tolist()
            assert len(set(dealt)) == len(dealt)
            sizes.append(len(view))
        return lowest(view, rng)

    arena.play_table([watcher] * 4, deals=7, workers=1)
    assert sizes == [7] * 16


def test_results_and_their_json_form_stay_put():
    result = arena.cross_play(["greedy", "random"], num_players=3, deals=120, workers=1)
    data = result.to_dict()
    recorded = (FIXTURES / "arena-v1.json").read_text()
    now, then = (
        json.loads(text, parse_float=lambda digits: round(float(digits), 4))
        for text in (json.dumps(data), recorded)
    )
    for side in now, then:
        versions = side["setup"]["versions"]
        side["setup"]["versions"] = [*versions, versions["game"], versions["arena"]]
        for entry in side["ratings"]:  # the ends also depend on NumPy's samplers
            entry["rating"] = [*entry["rating"], round(entry["rating"]["mean"], 1)]
    assert without_corrections(now) == without_corrections(then)


def without_corrections(data, key=""):
    """A result less the fields added since its format began, and the mended ends of shares."""
    if isinstance(data, dict):
        dropped = {"interrupted", "by_round", "rise"}
        dropped |= {"low", "high"} if key in ("win_share", "times_par") else set()
        return {k: without_corrections(v, k) for k, v in data.items() if k not in dropped}
    return list(map(without_corrections, data)) if isinstance(data, list) else data


def test_unseated_entrants_and_single_deals_give_valid_output():
    result = arena.cross_play(["random"] * 5, num_players=3, deals=1, deck=SMALL_DECK, workers=1)
    data = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert sorted(e["deals"] for e in data["mixed"]["entrants"]) == [0, 0, 1, 1, 1]
    assert data["pairings"][0]["alone"]["score"]["high"] is None
    assert {r.name for r in result.ratings} == {e.name for e in result.mixed.entrants if e.deals}
    assert all(entry.rating.high - entry.rating.low > 200 for entry in result.ratings)
    assert "n/a" in str(result)
    assert "nan" not in result.to_html()


def test_memory_does_not_grow_with_the_deals(tmp_path):
    def peak(deals):
        tracemalloc.start()
        try:
            path = tmp_path / "games.csv"
            arena.play_table([lowest] * 3, deals=deals, deck="2C 2D 2H", workers=1, csv=path)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(4000) < 1.1 * peak(400)


def test_global_generators_are_left_alone():
    def states():
        return random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002

    before = states()
    arena.cross_play(["greedy", "random"], deals=3, workers=1).to_dict()
    assert states() == before


def raises(view, rng):
    if view.round == 1 and view.turn == 2 and (view.hand >> 51 & view.hand >> 50 & 1).any():
        raise ZeroDivisionError("holds the ace and king of spades")
    return lowest(view, rng)


def cheats(view, rng):
    wrong = (view.turn == 3) & (view.pile & 7 == 7)
    return np.where(wrong, 0, lowest(view, rng))


def stacks(view, rng):
    return lowest(view, rng)[:, None] if view.turn == 4 else lowest(view, rng)


def exits(view, rng):
    raise SystemExit(0)


def reproduce(message):
    lines = message.partition("To reproduce the position:\n")[2].splitlines()
    namespace = {"cascade_env": cascade_env}
    exec("\n".join(line.strip() for line in lines), namespace)
    return namespace["view"]


@pytest.mark.parametrize("workers", [1, 2])
def test_an_entrant_that_raises_does_so_again_in_the_reproduction(workers):
    spec = f"{__file__}:raises"
    with pytest.raises(PolicyError, match=r":raises raised ZeroDiv.*round 1, turn 2") as failure:
        arena.play_table(["random", spec, "greedy"], deals=150, rounds=2, workers=workers)
    with pytest.raises(ZeroDivisionError):
        raises(reproduce(str(failure.value)), None)


def test_an_illegal_pick_is_illegal_again_in_the_reproduction():
    with pytest.raises(PolicyError, match=r"cheats picked 2C.*turn 3") as failure:
        arena.play_table(["greedy", "greedy", cheats], deals=2000, workers=1)
    view = reproduce(str(failure.value))
    assert not view.action_mask[0, cheats(view, None)[0]]


@pytest.mark.parametrize(("policy", "problem", "turn"), [(stacks, "shape", 4), (exits, "exit", 0)])
def test_other_failures_name_the_entrant_and_keep_the_old_csv(policy, problem, turn, tmp_path):
    (path := tmp_path / "games.csv").write_text("earlier")
    with pytest.raises(PolicyError, match=f"{policy.__name__} .*{problem}.*turn {turn}") as failure:
        arena.cross_play(["random", policy], deals=3, workers=1, csv=path)
    assert reproduce(str(failure.value)).turn == turn
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    ("contest", "entrants", "options", "message"),
    [
        (arena.play_table, ["random"], {}, "2 to 6"),
        (arena.play_table, "random", {}, "list of policies"),
        (arena.play_table, ["random", "gredy", "random"], {}, "Did you mean 'greedy'"),
        (arena.cross_play, ["random"], {}, "2 to 32"),
        (arena.cross_play, ["random"] * 2, {"num_players": 7}, "num_players"),
        (arena.cross_play, ["random"] * 2, {"deals": 0}, "deals"),
        (arena.cross_play, ["random"] * 2, {"deals": 10.0}, "deals"),
        (arena.cross_play, ["random"] * 2, {"seed": None}, "seed"),
        (arena.cross_play, ["random"] * 2, {"workers": 0}, "workers"),
        (arena.cross_play, ["random"] * 2, {"csv": True}, "csv"),
        (arena.cross_play, ["random"] * 2, {"csv": io.StringIO()}, "binary"),
        (arena.cross_play, ["random"] * 2, {"csv": "best.safetensors"}, "policy's file"),
        (arena.cross_play, ["random"] * 2, {"records": __file__}, "Cannot write"),
        (arena.benchmark, "random", {"num_players": [4, 1]}, "num_players"),
        (arena.benchmark, "random", {"num_players": []}, "num_players"),
        (arena.benchmark, "random", {"rounds": 0}, "rounds"),
        (arena.benchmark, "random", {"record_deals": 1001}, "record_deals"),
    ],
)
def test_bad_input_is_refused(contest, entrants, options, message):
    with pytest.raises(InputError, match=message):
        contest(entrants, **options)


def test_a_misspelt_option_is_refused():
    with pytest.raises(TypeError, match="Did you mean 'deals'"):
        arena.play_table(["random"] * 3, deal=3)


def test_a_rating_that_contradicts_the_head_to_head_result_is_explained():
    result = arena.cross_play(["ppo-v1", "heuristic", "greedy"], workers=1)
    assert [entry.name for entry in result.ratings] == ["heuristic", "ppo-v1", "greedy"]
    (_, ahead, less), (behind, _, more), _ = 4 * np.array(result.matrix)
    for text in " ".join(result.details().split()), result.to_html():
        assert text.count("is rated above") == 1
        assert f"ppo-v1 wins {ahead:.2f} x par against copies of heuristic" in text
        assert f"the reverse wins {behind:.2f}" in text
        assert f"greedy, heuristic wins {more:.2f} x par and ppo-v1 only {less:.2f}" in text
    assert "heuristic is rated above ppo-v1, but loses to it" in str(result)
    assert "is rated above" not in str(arena.cross_play(["greedy", "random"], deals=50, workers=1))


def test_names_stay_text_in_spreadsheets_terminals_and_file_names(tmp_path):
    entrants = [Named('=SUM(1,"2")'), Named("../a\x1b[31m\nb"), Named("@é")]
    result, rows = with_rows(arena.cross_play, entrants, deals=2, records=tmp_path / "records")
    assert {row["entrant"] for row in rows} == {'\'=SUM(1,"2")', r"../a\x1b[31m\nb", "'@é"}
    assert not any(row["table"].startswith(("=", "@")) for row in rows)
    assert "\x1b" not in str(result) + result.details()
    assert [path.name for path in tmp_path.iterdir()] == ["records"]
    assert len(list((tmp_path / "records").iterdir())) == 7 * 4


def test_results_identify_files_and_say_how_networks_pick(tmp_path):
    path = save_checkpoint(tmp_path / "agent.safetensors")
    result = arena.play_table([path, f"{path}:argmax", "arena_helpers:lowest", "greedy"], deals=2)
    sampled, argmax, code, bot = result.setup.entrants
    digest = hashlib.sha256(Path(path).read_bytes()).hexdigest()
    assert (sampled.mode, argmax.mode, code.mode, bot.mode) == ("sampled", "argmax", None, None)
    assert sampled.sha256 == argmax.sha256 == {path: digest}
    assert (list(code.sha256), bot.sha256) == (["arena_helpers"], {})
    for words in "samples its picks", "picks by argmax", digest[:16]:
        assert words in result.details()


def test_shipped_agents_are_identified_by_the_file_of_the_table_size(tmp_path, monkeypatch):
    monkeypatch.setattr("cascade_env.agents.shipped.shipped_folder", lambda *_: tmp_path)
    path = Path(save_checkpoint(tmp_path / "ppo-v0-3p.safetensors", (3,)))
    agent = arena.play_table(["PPO:argmax", "random", "random"], deals=1).setup.entrants[0]
    assert agent.mode == "argmax"
    assert agent.sha256 == {path.name: hashlib.sha256(path.read_bytes()).hexdigest()}


def test_the_benchmark_of_this_version_keeps_its_opponents():
    assert (benchmarks.DEALS, benchmarks.SEARCH_DEALS) == (1000, 125)
    assert " ".join(benchmarks.BENCHMARK_BOTS) == (
        "random greedy heuristic search clubs diamonds hearts spades faces"
    )


def test_the_benchmark_plays_every_bot_both_ways_and_headlines_the_extremes():
    result = arena.benchmark(highest, num_players=[4, 3], deals=6, deck=SMALL_DECK, workers=1)
    expected = [(size, bot) for size in (3, 4) for bot in benchmarks.BENCHMARK_BOTS]
    assert [(p.players, p.others.name) for p in result.alone] == expected
    assert [(p.players, p.alone.name) for p in result.challengers] == expected
    worst = min(result.alone, key=lambda p: p.alone.times_par.mean)
    best = max(result.challengers, key=lambda p: p.alone.times_par.mean)
    for headline, pairing, bot in (
        (result.worst_alone, worst, worst.others),
        (result.best_challenger, best, best.alone),
    ):
        assert headline.times_par.mean == pairing.alone.win_share.mean * pairing.players
        assert (headline.bot, headline.players) == (bot.name, pairing.players)
        assert headline.times_par.low <= headline.times_par.mean <= headline.times_par.high
    assert result.worst_alone.times_par.high > min(p.alone.times_par.high for p in result.alone)
    assert result.best_challenger.times_par.low < max(
        p.alone.times_par.low for p in result.challengers
    )
    assert (result.standard, result.changed) == (False, ["players", "deals", "deck"])
    assert "not the standard setting" in str(result)


def test_the_benchmark_covers_the_supported_sizes_and_is_standard_only_with_all(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(benchmarks, "BENCHMARK_BOTS", ("random", "search:samples=1"))
    monkeypatch.setattr(benchmarks, "DEALS", 16)
    monkeypatch.setattr(benchmarks, "SEARCH_DEALS", 2)
    path = save_checkpoint(tmp_path / "agent.safetensors", table_sizes=(3, 5))
    result = arena.benchmark(path, workers=1)
    assert (result.standard, result.players, list(result.unsupported)) == (False, [3, 5], [4, 6])
    assert [pairing.deals for pairing in result.challengers] == [16, 2, 16, 2]
    assert "Standard bot benchmark" in str(arena.benchmark("greedy", workers=1))
    assert "Not played at 4 players (nor at 6): The agent" in str(result)
    assert arena.benchmark(path, seed=1, workers=1).changed == ["players", "seed"]
    for options in {"num_players": 4}, {"deck": SMALL_DECK}:
        with pytest.raises(InputError, match=r"agent\.safetensors"):
            arena.benchmark(path, **options)
