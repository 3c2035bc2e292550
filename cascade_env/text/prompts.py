"""A view as a prompt. It is made from the view alone, so it cannot show a hidden card."""

from collections.abc import Iterable, Iterator

from cascade_env.display.scene import Scene, seat_scene
from cascade_env.display.text import rules_text
from cascade_env.engine.history import check_view
from cascade_env.engine.view import View
from cascade_env.game.cards import CARD_NAMES, FULL_DECK, card_names, set_names

#: Raised with any change to the words that a model is given, since those change its results.
PROMPT_VERSION = 1
ANSWER = "End your reply with one of the legal picks in square brackets."


def describe(view: View) -> list[str]:
    """Put all that a seat knows into words, with the rules and the legal picks.

    Args:
        view: One seat's view of B games.

    Returns:
        B prompts, each complete in itself. Once the match is over they ask for no pick.
    """
    check_view(view)
    names = ["You", *(f"Player {place}" for place in range(1, view.num_players))]
    prompts = []
    for game in (view[row] for row in range(len(view))):
        scene = seat_scene(game, 0, names)
        parts = _rules(game), _finished_rounds(game, names), _round(game, scene), _question(scene)
        prompts.append("\n\n".join(filter(None, map("\n".join, parts))))
    return prompts


def _rules(view: View) -> Iterator[str]:
    rules, last = view.rules, view.num_players - 1
    deck = "all 52 cards" if rules.deck_set == FULL_DECK else set_names(rules.deck_set)
    yield f"You are one of {rules.num_players} players of the card game Cascade. Play to win."
    yield f"\n{rules_text(rules)}\n"
    yield "A card is named by its rank and suit: C clubs, D diamonds, H hearts, S spades."
    yield f"Deck, shuffled for each round: {deck}"
    yield f"Cards dealt to each player: {rules.hand_size}"
    yield f"Cards left out of each round, unseen: {rules.kitty_size}"
    yield f"Rounds in the match: {rules.rounds}"
    yield f"Hands pass from you to Player 1, and on round the table from Player {last} to you."


def _finished_rounds(view: View, names: list[str]) -> Iterator[str]:
    for index, scores in enumerate(view.past_scores[0].tolist()):
        yield f"Round {index + 1} ended with:"
        for name, score, pile in zip(names, scores, view.past_piles[0, index], strict=True):
            yield f"  {name}: score {score}" + (
                "" if view.withheld else f", pile {set_names(pile)}"
            )
    if view.finished:
        totals = zip(names, view.totals[0].tolist(), strict=True)
        yield "Totals: " + ", ".join(f"{name} {total}" for name, total in totals)


def _round(view: View, scene: Scene) -> Iterator[str]:
    if scene.done or not view.turn:
        return
    yield "This round so far:"
    for turn, card in enumerate(view.picks[0].tolist()):
        line = (
            f"  Turn {turn + 1}: you took {CARD_NAMES[card]} from {set_names(view.hands[0, turn])}"
        )
        shown = zip(scene.places[1:], view.table_picks[0, turn, 1:].tolist(), strict=False)
        yield line + "".join(f"; {place.name} took {CARD_NAMES[pick]}" for place, pick in shown)
    for place in scene.places[1:]:
        some = f"{scene.hand_size} of " * (len(place.hand) > scene.hand_size)
        yield f"{place.name} holds: {some}{_listed(place.hand, 'a hand that you have not seen')}"
        if place.pile:
            yield f"{place.name} has the pile: {_listed(place.pile)}"
    if scene.gone:
        yield f"In the other players' piles: {_listed(scene.gone)}"
    yield f"Not seen this round: {_listed(scene.unseen)}"


def _question(scene: Scene) -> Iterator[str]:
    own = scene.places[0]
    yield f"{scene.clock}."
    if not scene.done:
        yield f"Your pile: {_listed(own.pile if scene.turn else ())}"
        yield f"Legal picks: {_listed(own.hand)}"
        yield f"Which card do you take? {ANSWER}"


def _listed(cards: Iterable[int], otherwise: str = "none") -> str:
    return card_names(cards) or otherwise
