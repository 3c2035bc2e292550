"""Prompts, replies, `TextPolicy` and the text environment, with scripted models."""

import hashlib
import itertools
import json
import re
import runpy

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from pettingzoo.test import parallel_api_test, parallel_seed_test

import reference
from cascade_env import BatchEnv, Population, arena, load_policy, parse_card, text
from cascade_env.cli import main
from cascade_env.engine.policy import Replies
from cascade_env.errors import IllegalPickError, InputError, PolicyError
from cascade_env.integrations import with_opponents
from drivers import Batch
from places import ROOT
from reference import DECK, Match

pytestmark = pytest.mark.filterwarnings("ignore:.*(at random|not in the hand)")


def cards_after(label, prompt):
    return re.search(f"^{label}: (.*)", prompt, re.MULTILINE)[1].replace("none", "").split()


def greedy(prompts):
    def best(prompt):
        pile = cards_after("Your pile", prompt)

        def worth(card):
            points = reference.breakdown([[*pile, card], []])[0]
            return sum(points.values()) - points["diamonds"]

        return f"Not [2C]. I take [{max(cards_after('Legal picks', prompt), key=worth)}]."

    return list(map(best, prompts))


def views_of(match):
    driver = Batch(match)
    driver.reset()
    yield driver.view()
    for _ in match.turns:
        driver.step()
        yield driver.view()


@pytest.mark.parametrize("variant", [{}, {"players": 2, "face_up": True, "max_hand": 6}])
def test_the_prompt_is_enough_to_play_greedy(variant):
    policy, rng = text.TextPolicy(greedy), np.random.default_rng(0)
    *views, end = views_of(Match.random(0, rounds=2, **variant))
    for view in views:
        assert load_policy("greedy").probabilities(view)[0, policy(view, rng)[0]] > 0
    assert policy.replies == Replies(asked=len(views) - 2)
    assert "Legal picks" not in text.describe(end)[0]


def test_the_prompts_have_not_changed_within_their_version():
    matches = Match.random(0, 3, 2, DECK[::3]), Match.random(1, 4, 2, max_hand=5, face_up=True)
    prompts = [text.describe(view)[0] for match in matches for view in views_of(match)]
    digest = hashlib.sha256("".join(prompts).encode()).hexdigest()[:12]
    assert (text.PROMPT_VERSION, digest) == (1, "2fa09749de4e")


@pytest.mark.parametrize("face_up", [False, True])
def test_a_prompt_names_every_card_that_the_seat_knows_and_hides_the_others(face_up):
    match = Match.random(0, 5, rounds=2, face_up=face_up)
    twin = match.swapped(1, match.deals[1][1][-1], match.deals[1][2][-1])
    ours, theirs = ([text.describe(view)[0] for view in views_of(m)] for m in (match, twin))
    assert ours[:13] == theirs[:13] and ours[13] != theirs[13]
    for seat, pile in enumerate(match.piles(0)):
        line = re.search(
            rf"  {f'Player {seat}' if seat else 'You'}: score (.*), pile (.*)", ours[12]
        )
        assert (int(line[1]), set(line[2].split())) == (match.totals(10)[seat], set(pile))
    assert (f"Player 2 took {match.picks[1][1][2]}" in ours[12]) == face_up
    assert set(cards_after("Legal picks", ours[12])) == set(match.hands(1, 2)[0])
    for view in list(views_of(match))[10:-1]:
        (withheld,) = text.describe(view.without_past())
        assert ", pile " not in withheld and "Totals" in withheld


@pytest.mark.parametrize(
    ("reply", "card"),
    [
        ("I take [QH].", "QH"),
        ("[KS] is good, but \\boxed{th}", "10H"),
        ("\\boxed{KS} or rather [ 10 ♥ ] [1]", "10H"),
        ("\\[ \\boxed{\\text{QH}} \\]", "QH"),
        ("\ufeff **qh**.\r\n", "QH"),
        ("<think>[KS]?</think>\nQH", "QH"),
        ("<think>Perhaps [KS], but", None),
        ("I like QH", None),
        ("[KS] no, [11H]", None),
        ("\\[ \\text{My pick is } \\boxed{QH} \\]", "QH"),
        ("[KS] tempts. \\boxed{\\text{\\textbf{QH}}}", "QH"),
        ("\\boxed{[QH]}", "QH"),
        ("[KS] is bad. I take \\boxed{37}", None),
        ("[KS] is bad. I take []", None),
        ("[KS] is bad, so I take [Q", None),
        ("[KS] loses. I take \\[QH\\] \\[1\\]", "QH"),
        ("[KS] loses. \\[ \\text{the queen} \\]", None),
        ("\\[ \\left[ QH \\right] \\]", "QH"),
        ("\\boxed {\\mathbf{10}\\,\\text{H}} wins {surely}", "10H"),
        ("\\boxed{\\text{KS} \\text{ or } QH}", None),
        ("\\boxed{\\text{KS}", None),
        ("\\boxed} {KS}", None),
        ("<think><reflection>No.</reflection> [KS] or", None),
        ("<answer>[QH]</answer><reasoning>[KS] loses</reasoning>", "QH"),
        ("I think [QH]", "QH"),
        ("[QH KS]", None),
        ("36", None),
        ("", None),
        pytest.param("[" * 200_000 + "\\boxed{" * 20_000, None, id="long"),
        pytest.param("<think " * 20_000 + "[think]a[/think]" * 20_000, None, id="many tags"),
    ],
)
def test_replies(reply, card):
    assert text.parse_reply(reply) == (card and parse_card(card))


@pytest.mark.parametrize(
    ("opens", "closes"),
    [
        ("<think>", "</think>"),
        ("<Thinking mode='long'>", "</Thinking>"),
        ("<seed:think>", "</seed:think>"),
        ("<reasoning>", "</reasoning>"),
        ("<scratchpad>", "</scratchpad>"),
        ("[THINK]", "[/THINK]"),
        ("◁think▷", "◁/think▷"),
        ("<|begin_of_thought|>", "<|end_of_thought|>"),
        ("<|START_THINKING|>", "<|END_THINKING|>"),
        ("<|channel>thought\n", "<channel|>"),
        ("<|channel|>analysis<|message|>", "<|end|><|channel|>final<|message|>"),
    ],
)
def test_no_card_is_taken_from_thoughts(opens, closes):
    for thoughts in f"{opens}[KS]?{closes}", f"[KS]?{closes}":
        assert text.parse_reply(f"{thoughts} Unsure.") is None
        assert text.parse_reply(f"{thoughts} QH") == parse_card("QH")
    assert text.parse_reply(f"{opens}[KS], unless") is None


@pytest.mark.parametrize(
    ("opening", "words", "parsed", "card"),
    [
        ("", "QH </s>", False, "QH"),
        ("", "[THINK] [KS] hm hm", False, None),
        ("<think>", "[KS] hm hm hm", False, None),
        ("<think>", "[KS] </think> QH <eot>", False, "QH"),
        ("<think>", "[KS] hm hm hm", True, None),
        ("<think>", "[KS] </think> QH </s>", True, "QH"),
    ],
)
def test_the_example_reads_a_model_without_a_pad_token(tmp_path, opening, words, parsed, card):
    """`parsed` says whether the tokenizer has a template that takes replies apart."""
    transformers = pytest.importorskip("transformers")
    from tokenizers import Tokenizer, models, pre_tokenizers

    special = ["<unk>", "</s>", "<eot>", "<bot>", "<think>", "</think>", "[THINK]"]
    ids = {word: index for index, word in enumerate([*special, "hm", "QH", "[KS]"])}
    core = Tokenizer(models.WordLevel(ids, "hm"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    core.add_special_tokens(special)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        eos_token="</s>",
        chat_template="{{ messages[0].content }}<bot>" + opening,
    )
    if parsed:
        fields = {"thinking": {"open": "<think>", "close": "</think>"}}
        fields["content"] = {"close": "</s>"}
        tokenizer.response_template = {"start_anchor": "<bot>", "fields": fields}
    config = transformers.GPT2Config(vocab_size=len(ids), n_embd=4, n_layer=1, n_head=1)
    model = transformers.GPT2LMHeadModel(config)
    script = [ids[word] for word in [opening or "<bot>", *words.split()]]
    pairs = [[list(pair), 100.0] for pair in dict.fromkeys(itertools.pairwise(script))]
    model.generation_config = transformers.GenerationConfig(
        eos_token_id=[1, 2], sequence_bias=pairs
    )
    tokenizer.save_pretrained(tmp_path)
    model.save_pretrained(tmp_path)
    chat = runpy.run_path(str(ROOT / "examples/language_model.py"))["Chat"](str(tmp_path), 4)
    replies = chat.ask(["hm", "hm hm hm"])
    assert list(map(text.parse_reply, replies)) == [card and parse_card(card)] * 2


def test_the_examples_likeliest_reply_is_that_of_a_model_that_reads_everything_afresh(tmp_path):
    transformers, torch = map(pytest.importorskip, ("transformers", "torch"))
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = ["hm", "[", "]", "QH", "KS", "2C", "Legal", "picks", ":", "so"]
    core = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, "hm"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    template = "{{ messages[0].content }} so"
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, chat_template=template
    ).save_pretrained(tmp_path)
    torch.manual_seed(0)
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 1, "initializer_range": 1.0}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=10, **sizes)).eval()
    model.save_pretrained(tmp_path)
    player = runpy.run_path(str(ROOT / "examples/language_model.py"))["Likeliest"](str(tmp_path))

    def afresh(prompt, reply):
        ids = core.encode(f"{prompt} so {reply}").ids
        chances = model(torch.tensor([ids])).logits[0, -4:-1].log_softmax(-1)
        return chances[range(3), ids[-3:]].sum().item()

    for prompt in "hm Legal picks: QH KS", "hm Legal picks: 2C KS QH", "so Legal picks: KS 2C":
        wanted = {f"[{card}]": afresh(prompt, f"[{card}]") for card in prompt.split()[3:]}
        assert {one: player.log_chance(prompt, one) for one in wanted} == pytest.approx(
            wanted, 1e-4
        )
        assert player.ask([prompt]) == [max(wanted, key=wanted.get)]


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(before=st.text(), card=st.sampled_from(DECK))
def test_the_last_answer_counts_whatever_comes_before(before, card):
    assert text.parse_reply(f"{before} [{card}]") == parse_card(card)


def test_it_asks_in_batches_and_once_more_with_the_reason():
    batch, calls = BatchEnv(4), []
    batch.start(0)
    view = batch.view(0)
    foreign = DECK[view.action_mask[1].argmin()]

    def ask(prompts):
        calls.append(prompts)
        good = greedy(prompts)
        return [good[0], f"[{foreign}]", None, "?"] if len(calls) == 1 else [*good[:2], "?"]

    policy = text.TextPolicy(ask)
    with pytest.warns(UserWarning, match="at random"):
        cards = policy(view, np.random.default_rng(0))
    assert (view.hand >> cards & 1).all() and policy.replies == Replies(4, 3, 1)
    assert list(map(len, calls)) == [4, 3] and calls[1][0].startswith(calls[0][1])
    assert f"{foreign}, which is not legal" in calls[1][0] and "named no card" in calls[1][1]
    for answer in "[QH]", ["[QH]"], [0] * 4:
        with pytest.raises(PolicyError, match="one string for each"):
            text.TextPolicy(lambda _, answer=answer: answer)(view, np.random.default_rng(0))


def test_results_count_random_picks_for_whoever_made_them():
    mute = text.TextPolicy(lambda prompts: ["\x1b[2J<script>"] * len(prompts), name="mute")
    pool = Population([mute, "greedy"])
    found = arena.play_table([mute, text.TextPolicy(greedy), pool], deals=10, deck="tiny")
    assert [*found.replies.values()][:2] == [Replies(60, 60, 60), Replies(60, 0, 0)]
    assert 0 < [*found.replies.values()][2].random == mute.replies.random - 60 < 60
    again = arena.load(json.loads(json.dumps(found.to_dict())))
    assert again.replies == found.replies and again.setup.versions["prompt"] == 1
    assert "mute: of 60 picks, 100.0% had an invalid" in str(again)
    assert "\x1b" not in str(found) and "[2J" not in found.to_html()


FLAKY = """
import pathlib, random
from cascade_env.text import TextPolicy

def ask(prompts):
    log = pathlib.Path(__file__).with_suffix(".log")
    log.write_text(log.read_text() + "x")
    if log.read_text() == "x" * 14:
        raise TimeoutError("busy")
    return [random.choice(p.split("Legal picks: ")[1].split("\\n")[0].split()) for p in prompts]

player = TextPolicy(ask)
"""


def test_a_failing_model_loses_no_finished_deal_even_if_it_never_repeats_itself(tmp_path):
    (tmp_path / "lm.py").write_text(FLAKY)
    (log := tmp_path / "lm.log").write_text("")
    lineup, options = [f"lm={tmp_path}/lm.py:player", "greedy", "greedy"], {"deck": "tiny"}
    with pytest.raises(PolicyError, match="busy") as caught:
        arena.play_table(lineup, deals=15, records=tmp_path / "games", **options)
    assert caught.value.result.deals == 10
    options["continue_unchecked"] = True
    found = arena.play_table(lineup, deals=15, records=tmp_path / "games", **options)
    assert found.replies["lm"].asked == 90 and len(log.read_text()) == 14 + 6
    assert len(list((tmp_path / "games").glob("*.json"))) == 3
    words = ["play", lineup[0], "--players", "2", "--max-hand", "2"]
    assert "lm: of 1 picks" in CliRunner().invoke(main, words, input="\n".join(DECK * 2)).stdout


def test_the_environment_passes_pettingzoos_tests():
    parallel_api_test(text.parallel_env(num_players=2, max_hand=3, rounds=2), num_cycles=20)
    parallel_seed_test(lambda: text.parallel_env(num_players=3, deck="tiny"), num_cycles=5)
    with pytest.raises(InputError, match="prompts"):
        text.parallel_env(observation="match")


def test_replies_play_against_opponents_and_an_unreadable_one_is_illegal(monkeypatch):
    for numeric in "_observe_rows", "_quick_step":
        monkeypatch.delattr(BatchEnv, numeric)
    env = with_opponents(text.parallel_env(), ["random"] * 3)
    prompts, _ = env.reset(seed=0)
    assert env.observation_space("player_0").contains(prompts["player_0"])
    prompts, rewards, _, _, infos = env.step({"player_0": "Hmm."})
    assert rewards == {"player_0": -1} and infos["player_0"]["illegal_action"]
    prompts, rewards, *_ = env.step({"player_0": None})
    assert rewards == {"player_0": -1}
    while env.agents:
        prompts, rewards, _, _, infos = env.step({"player_0": greedy(prompts.values())[0]})
        assert not infos["player_0"]["illegal_action"]
    assert "Game over" in prompts["player_0"] and rewards["player_0"] >= 0
    strict = text.parallel_env(2, on_illegal="raise")
    before, _ = strict.reset(seed=0)
    with pytest.raises(IllegalPickError, match="names no card") as caught:
        strict.step(dict.fromkeys(before, "\x1b[2J"))
    assert "\x1b" not in str(caught.value)
    assert text.describe(strict.view("player_1")) == [before["player_1"]]


def test_the_page_gives_the_stored_result():
    found = arena.load(ROOT / "benchmarks/results/language-model.json")
    page, replies = (ROOT / "docs/text.md").read_text("utf-8"), found.replies["lm"]
    assert f"{replies.retried} of {replies.asked} first replies" in page
    assert "{mean:.2f} [{low:.2f}, {high:.2f}]".format(**vars(found.results[0].overall)) in page
    assert found.setup.versions["prompt"] == text.PROMPT_VERSION
