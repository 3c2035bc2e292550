"""`cascade arena`, and its report in a real browser."""

import csv
import io
import json
import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner

from arena_helpers import SMALL_DECK, Named
from browser import open_page
from cascade_env import arena
from cascade_env.cli import main


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cascade(line, code=0):
    result = CliRunner().invoke(main, ["arena", *shlex.split(line), "--workers", "1"])
    assert result.exit_code == code, result.output
    assert result.exception is None or isinstance(result.exception, SystemExit)
    return result


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("greedy random --players 5 --deals 8 --seed 3", "cross_play"),
        ("--table 'greedy, search:samples=2,random' --deals 2 --rounds 2", "table"),
        (f"random --players 3 --players 4 --deals 2 --deck '{SMALL_DECK}'", "benchmark"),
    ],
)
def test_a_result_holds_the_command_that_repeats_it(line, kind):
    data = json.loads(cascade(f"{line} --json").stdout)
    assert data["kind"] == kind
    again = data["setup"]["command"].removeprefix("cascade arena ")
    assert json.loads(cascade(f"{again} --json").stdout) == data


def test_the_table_shows_the_figures_and_every_file_is_written(tmp_path):
    text = cascade(
        "greedy random --deals 20 --csv out/games.csv --report out/page.HTML --records out/records "
        "--details"
    ).stdout
    result = arena.cross_play(["greedy", "random"], deals=20, workers=1)
    share = result.pairings[0].alone.win_share.times(100)
    assert f"{share.mean:.1f} [{share.low:.1f}, {share.high:.1f}]" in text
    for words in "Paired differences", "Points by source", "Ratings", "Versions", "--seed 0":
        assert words in text
    assert cascade("greedy random --deals 20").stdout.startswith(f"{result}\n")
    assert max(map(len, text.splitlines())) <= 100
    assert (tmp_path / "out/page.HTML").read_text(encoding="utf-8") == result.to_html()
    assert len(list((tmp_path / "out/records").iterdir())) == 3 * 4
    printed = cascade("greedy random --deals 20 --csv -").stdout
    assert printed == (tmp_path / "out/games.csv").read_text()
    assert len(list(csv.DictReader(io.StringIO(printed)))) == 3 * 20 * 4 * 4


def test_the_progress_bar_goes_to_standard_error(capsys):
    arena.play_table(["random"] * 3, deals=2, progress=True)
    output = capsys.readouterr()
    assert ("%|" in output.err, output.out) == (True, "")


def test_a_users_file_can_print_and_fail(tmp_path):
    (tmp_path / "mine.py").write_text(
        "print('loading')\n"
        "def good(view, rng):\n    print('thinking')\n    return view.action_mask.argmax(axis=1)\n"
        "def bad(view, rng):\n    return view.action_mask.argmin(axis=1)\n"
    )
    data = json.loads(cascade("mine.py:good random --deals 2 --json").stdout)
    assert list(data["setup"]["entrants"][0]["sha256"]) == ["mine.py"]
    failed = cascade("mine.py:bad random --report page.html", code=1)
    assert "Policy mine.py:bad picked" in failed.stderr
    assert "deals = " in failed.stderr
    assert not list(tmp_path.glob("*page*"))


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("", 2, "either entrants"),
        ("greedy --table random,random,random", 2, "either entrants"),
        ("--table random,random,random --players 4", 2, "lists 3 seats"),
        ("--table random", 1, "2 to 6"),
        ("--table random,,random", 1, "Unknown policy"),
        ("greedy random --players 3 --players 4", 2, "once"),
        ("greedy random --deals -1", 1, "deals must be"),
        ("greedy random --json --csv -", 2, "standard output"),
        ("greedy random --details --csv -", 2, "standard output"),
        ("greedy random --details --json", 2, "Leave --details out"),
        ("greedy random --record-deals 2", 2, "--records"),
        ("--report best.safetensors greedy", 2, "arena.html"),
        ("greedy random --report a.html --csv ./a.html", 2, "same file"),
        ("greedy random --deals 1000000000 --report file/a.html", 1, "Cannot write"),
        ("greedy random --deals 1000000000 --csv file/a.csv", 1, "Cannot write"),
    ],
)
def test_bad_arguments_are_refused_before_any_play(line, code, message, tmp_path):
    (tmp_path / "file").touch()
    assert message in cascade(line, code).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_reports_in_a_browser(tmp_path):
    nasty = '</title></style><img src=x onerror="alert(1)">&amp;' + "long/" * 12
    result = arena.cross_play([Named(nasty), "greedy", "random"], deals=40, workers=1)
    result.save_report(tmp_path / "page.html")
    ranked = [entry.name for entry in result.ratings]
    with open_page(tmp_path / "page.html") as page:

        def texts(selector):
            return page.locator(selector).all_inner_texts()

        def boxes(selector):
            script = "all => all.map(element => element.getBoundingClientRect().toJSON())"
            return page.eval_on_selector_all(selector, script)

        def is_tidy():
            fits = page.evaluate("document.documentElement.scrollWidth <= innerWidth")
            return fits and page.locator("img, script").count() == 0

        assert texts("#heat-map th") == ranked * 2
        for section in "ratings", "points", "picks":
            assert texts(f"#{section} .name") == ranked
        cells = {(p.alone.name, p.others.name): p.alone.times_par.mean for p in result.pairings}
        expected = [cells[row, column] for row in ranked for column in ranked if row != column]
        assert texts("#heat-map td b") == [f"{value:.2f}" for value in expected]
        colours = page.eval_on_selector_all(
            "#heat-map td:has(b)", "all => all.map(cell => getComputedStyle(cell).backgroundColor)"
        )
        for value, colour in zip(expected, colours, strict=True):
            red, _, blue = json.loads(colour.replace("rgb(", "[").replace(")", "]"))
            assert abs(value - 1) < 0.1 or (blue > red) == (value > 1)

        spans, zero = boxes("#ratings .span"), boxes("#ratings .zero")[0]["x"]
        scale = spans[0]["width"] / (result.ratings[0].rating.high - result.ratings[0].rating.low)
        for span, entry in zip(spans, result.ratings, strict=True):
            ends = zero + scale * entry.rating.low, zero + scale * entry.rating.high
            assert (span["left"], span["right"]) == pytest.approx(ends, abs=2)

        best = next(s for s in result.mixed.entrants if s.name == ranked[0])
        late = boxes("#picks .stack")[2]["width"] * best.picks["late"]["hearts"]
        assert boxes("#picks .stack .hearts")[2]["width"] == pytest.approx(late, abs=1)
        ratio = boxes("#points .stack .faces")[0]["width"] / best.points["faces"]
        hearts = boxes("#points .stack .hearts")[0]["width"]
        assert hearts == pytest.approx(ratio * best.points["hearts"], abs=1)

        page.click("summary")
        assert "Paired differences, first minus second" in texts("caption")
        assert is_tidy()
        page.set_viewport_size({"width": 390, "height": 800})
        assert is_tidy()

        benchmark = arena.benchmark(
            Named(nasty), num_players=3, deals=2, deck=SMALL_DECK, workers=1
        )
        page.set_content(benchmark.to_html())
        assert page.title().endswith(f"not the standard setting: {nasty}")
        headlines = [benchmark.worst_alone.times_par.mean, benchmark.best_challenger.times_par.mean]
        assert texts(".headlines b") == [f"{value:.2f} × par" for value in headlines]
        assert texts(".marked b") == [f"{value:.2f}" for value in headlines]
        assert is_tidy()

        table = arena.play_table([Named(nasty), "greedy", "random"], deals=5)
        page.set_content(table.to_html())
        assert texts("#heat-map td b")[0] == f"{100 * table.differences[0].win_share.mean:+.1f}"
        assert is_tidy()


def test_long_names_wrap_between_their_words(tmp_path):
    names = [f"runs/experiment_{n}/hyperparameters/final.safetensors" for n in range(7)]
    arena.cross_play(list(map(Named, names)), deals=2, workers=1).save_report(tmp_path / "a.html")
    lines_of_each_word = """all => all.flatMap(name => [...name.childNodes].filter(n => n.data))
    .map(word => { let r = new Range(); r.selectNode(word); return r.getClientRects().length })"""
    with open_page(tmp_path / "a.html") as page:
        lines = page.eval_on_selector_all(".heat th, .name", lines_of_each_word)
    assert len(lines) > 5 * len(names) and set(lines) == {1}


def test_a_records_folder_never_mixes_two_runs(tmp_path):
    def contents():
        return {file.name: file.read_bytes() for file in (tmp_path / "games").iterdir()}

    table = "--table greedy,random,random --deals 2 --records games"
    cascade(f"{table} --record-deals 2")
    first = contents()
    assert "records of another run" in cascade(f"{table} --seed 1", code=1).stderr
    assert contents() == first
    cascade(f"{table} --record-deals 2 --seed 1")
    assert contents().keys() == first.keys() and not contents().items() & first.items()


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    cascade("--table random,random,random --deals 2 --csv=~/a.csv --report=~/b.html --records=~/c")
    assert sorted(path.name for path in tmp_path.glob("*/*")) == ["a.csv", "b.html", "c"]


def test_what_an_entrant_writes_stays_out_of_the_json(tmp_path):
    chatty = "os.write(1, b'native'), print('python'), view.action_mask.argmax(1)"
    (tmp_path / "bot.py").write_text(f"import os\npick = lambda view, rng: ({chatty})[-1]")
    line = "-m cascade_env arena --table bot.py:pick,random,random --deals 3 --workers 1 --json"
    run = subprocess.run([sys.executable, *line.split()], capture_output=True, text=True)
    assert json.loads(run.stdout)["kind"] == "table"
    assert "native" in run.stderr and "python" in run.stderr


def test_a_player_that_fails_late_costs_no_finished_deal(tmp_path):
    (tmp_path / "mine.py").write_text(
        "def act(view, rng):\n"
        "    assert view.rules.num_players == 3, 'too many'\n"
        "    return view.action_mask.argmax(axis=1)\n"
    )
    line = "mine.py:act --benchmark 1 --scenario strangers --deals 1 --json --csv games.csv"
    failed = cascade(line, code=1)
    data = json.loads(failed.stdout)
    assert "too many" in failed.stderr and data["interrupted"] and not data["standard"]
    assert [one["deals"] for one in data["scenarios"]["strangers"]["pairings"]] == [4, 0, 0, 0]
    assert "mine.py:act" in next(tmp_path.glob("games.partial-*.csv")).read_text("utf-8")
