"""Several entrants on the same deals: among a population, and on benchmarks 0 and 1."""

import csv
import io
import json
import shlex
from collections import defaultdict
from statistics import fmean

import numpy as np
import pytest
from click.testing import CliRunner

from arena_helpers import SMALL_DECK, Named, highest, lowest, save_checkpoint
from cascade_env import Population, Traits, arena
from cascade_env.arena import benchmarks, exploitability
from cascade_env.cli import main

POOL = "population:greedy+random+greedy:temperature=2:clubs=3+greedy:epsilon=0.5"
GAME = {"deck": SMALL_DECK, "workers": 1}


@pytest.fixture(autouse=True)
def few_bots(monkeypatch, tmp_path):
    monkeypatch.setattr(benchmarks, "BENCHMARK_BOTS", ("random", "greedy"))
    monkeypatch.setattr(benchmarks, "HELD_OUT", "population:greedy+hearts")
    monkeypatch.chdir(tmp_path)


class Slow(Named):
    traits = Traits(searches=True)


def cascade(line, code=0):
    result = CliRunner().invoke(main, ["arena", *shlex.split(line), "--workers", "1"])
    assert result.exit_code == code, result.output
    return result


def with_rows(contest, *entrants, **options):
    stream = io.BytesIO()
    result = contest(*entrants, csv=stream, **options)
    return result, list(csv.DictReader(io.StringIO(stream.getvalue().decode())))


def test_among_one_policy_is_the_table_of_its_copies():
    game = {"deals": 130, "rounds": 2, "seed": 3, **GAME}
    found = arena.compare(["greedy", "random"], among="hearts", **game).results[1]
    table = arena.play_table(["random", *["hearts"] * 3], **game).entrants[0]
    assert found.pairings[0].alone == table
    assert vars(found.overall) == pytest.approx(vars(table.times_par))


def test_a_result_depends_on_no_other_entrant():
    game = {"among": POOL, "num_players": [3, 4], "deals": 110, **GAME}
    alone = arena.compare(["greedy"], **game)
    joint = arena.compare([Slow("slow"), f"pool={POOL}", "greedy", "twin=greedy"], **game)
    assert joint.results[2] == alone.results[0] and alone.overall == alone.results[0].overall
    twins = joint.differences[-1]
    assert (twins.overall.mean, twins.score) == (0, arena.Estimate(0, 0, 0))
    assert not hasattr(joint, "overall")


def test_every_figure_is_that_of_the_games():
    result, rows = with_rows(
        arena.compare,
        ["hearts", Slow("slow")],
        among=f"pool={POOL}",
        num_players=[3, 4],
        rounds=2,
        **GAME,
    )
    wins, met = defaultdict(lambda: defaultdict(float)), defaultdict(lambda: defaultdict(list))
    for row in rows:
        entrant, deal = row["table"].split()[0], (int(row["players"]), int(row["deal"]))
        assert int(row["round_1"]) + int(row["round_2"]) == int(row["score"])
        if row["entrant"] == entrant:
            wins[entrant][deal] += float(row["win_share"])
        else:
            met[entrant][deal].append(row["member"])
    assert all(met["hearts"][deal] == members for deal, members in met["slow"].items())
    assert [one.deals for one in (*result.results, *result.differences)] == [2000, 250, 250]
    for one in result.results:
        won, seated = wins[one.name], met[one.name]
        assert one.overall.mean == pytest.approx(fmean(won.values()))
        assert one.by_size[3].mean == pytest.approx(fmean(won[d] for d in won if d[0] == 3))
        assert (len(one.by_opponent), [base.name for base in one.by_base]) == (
            4,
            ["greedy", "random"],
        )
        for rivals, name_of in (one.by_opponent, str), (one.by_base, lambda m: m.split(":")[0]):
            for rival in rivals:
                values = [won[d] for d in won if rival.name in map(name_of, seated[d])]
                assert (rival.deals, rival.times_par.mean) == (
                    len(values),
                    pytest.approx(fmean(values)),
                )
    lead = fmean(wins["hearts"][deal] - value for deal, value in wins["slow"].items())
    assert result.differences[0].overall.mean == pytest.approx(lead)


def test_pairing_narrows_the_difference_of_similar_players():
    result = arena.compare(["greedy", "greedy:epsilon=0.05"], among=POOL, **GAME)
    lead, one = result.differences[0].overall, result.results[0].overall
    assert lead.high - lead.low < 0.7 * (one.high - one.low)


def test_a_large_population_gives_a_digest_and_a_small_file():
    pool = Population.generate(["greedy", "hearts"], size=3000)
    result = arena.compare(["random"], among=pool, deals=30, **GAME)
    assert 60 < len(result.results[0].by_opponent) <= 90 and result.setup.command is None
    assert result.details().count("greedy:") + result.details().count("hearts:") == 6
    assert len(result.details()) < 5000 and len(json.dumps(result.to_dict())) < 40_000


@pytest.mark.parametrize("version", [0, 1])
def test_on_a_benchmark_each_entrant_gets_what_it_would_alone(version):
    entrants = ["greedy", Slow("slow"), save_checkpoint("a.safetensors", (3, 5))]
    game = {"version": version, "deals": 3, "workers": 1}
    joint = arena.benchmark(entrants, **game)
    data = joint.to_dict()
    for entrant, found, written in zip(entrants, joint.results, data["results"], strict=True):
        alone = arena.benchmark(entrant, **game)
        assert found == alone and alone.to_dict().items() <= written.items()
        assert written["overall"]["mean"] == alone.overall.mean
    first, second, _ = joint.results
    lead = joint.differences[0]
    assert lead.overall.mean == pytest.approx(first.overall.mean - second.overall.mean)
    assert lead.overall.low < lead.overall.mean < lead.overall.high
    ours, theirs = (fmean(p.alone.times_par.mean for p in r.alone[::2]) for r in (first, second))
    assert lead.by_bot["random"].mean == pytest.approx(ours - theirs)


def test_each_entrant_is_exploited_by_its_own_search(monkeypatch):
    monkeypatch.setitem(exploitability.DEFAULTS, 6, (1, 2))
    game = {"version": 1, "scenarios": "exploitability", "num_players": 6, "workers": 1}
    first, second = arena.benchmark(["greedy", "random"], **game).results
    assert first.scenarios != second.scenarios == arena.benchmark("random", **game).scenarios


def test_entrants_without_a_common_size_have_no_known_difference():
    entrants = [save_checkpoint(f"{size}.safetensors", (size,)) for size in (3, 4)]
    for result in (
        arena.benchmark(entrants, version=1, deals=1, workers=1),
        arena.compare(entrants, among="random", num_players=None, deals=2, workers=1),
    ):
        assert np.isnan(result.differences[0].overall.mean)
        assert "nan" not in str(result) + result.details() + result.to_html()


@pytest.mark.parametrize(
    "line",
    [
        f"a=greedy random random --among {POOL} --rounds 2 --players 3 --players 5 --deck small",
        "greedy --among random",
        "greedy random --benchmark 0 --players 3",
        "greedy random --benchmark 1 --players 6 --scenario challengers --scenario strangers",
        "greedy random --benchmark 2 --among hearts --players 5",
    ],
)
def test_a_result_holds_the_command_that_repeats_it_and_writes_every_file(line, tmp_path):
    files = "--csv a.csv --report a.html --records games"
    data = json.loads(cascade(f"{line} --deals 2 --json {files}").stdout)
    again = data["setup"]["command"].removeprefix("cascade arena ")
    assert json.loads(cascade(f"{again} --json").stdout) == data
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "a.html", "games"]
    header, *rows = csv.reader((tmp_path / "a.csv").read_text().splitlines())
    assert {len(row) for row in rows} == {len(header)}


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("--among greedy", 2, "either entrants"),
        ("--table greedy,greedy,greedy --among greedy", 2, "names every seat"),
        ("greedy --among gredy", 1, "Did you mean"),
        ("greedy --among random --benchmark 1", 1, "fixed opponents"),
        ("greedy --among random --scenario bots", 1, "Add --benchmark 1"),
        ("greedy --among random --players 7", 1, "num_players"),
        ("greedy --among ppo-v1 --deck small", 1, "full deck"),
        ("greedy --benchmark 2 --rounds 1", 1, "own rounds"),
        ("greedy --benchmark 2 --deck small", 1, "own rounds and deck"),
        ("greedy --benchmark 2 --scenario bots", 1, "Add --benchmark 1"),
    ],
)
def test_bad_arguments_are_refused(line, code, message):
    assert message in cascade(line, code).stderr


def test_workers_change_no_result():
    game = {"among": POOL, "version": 2, "num_players": 6, "deals": 3}
    one, two = (arena.benchmark([lowest, highest], workers=n, **game) for n in (1, 2))
    assert one == two
