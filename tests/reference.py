"""Cascade on plain lists of card names. It shares no code with the package that it checks."""

import random
from dataclasses import dataclass

RANKS = ["2", "3", "4", "5", "6", "7", "8", "9", "10", "J", "Q", "K", "A"]
DECK = [rank + suit for suit in "CDHS" for rank in RANKS]
TABLE_SIZES = [3, 4, 5, 6]


def ids(cards):
    return [DECK.index(card) for card in cards]


def as_set(cards):
    return sum(2**card for card in ids(cards))


def plane(cards):
    return [int(card in cards) for card in DECK]


def numbered(pile, suit):
    return sum(card[-1] == suit and card[:-1].isdigit() for card in pile)


def groups(pile):
    ranks = [sum(card[0] == rank for card in pile) for rank in "JQKA"]
    return [numbered(pile, suit) for suit in "CDHS"] + ranks


def diamond_points(count, counts):
    if count == 0:
        return -5
    if count == max(counts):
        return 10
    if count == min(counts):
        return -5
    if count == sorted(set(counts))[-2] and counts.count(count) == 1:
        return 5
    return 0


def face_points(pile):
    points = 0
    for suit in "CDHS":
        faces = sum(value for value, rank in enumerate("JQK", 1) if rank + suit in pile)
        points += 3 * faces if "A" + suit in pile else faces
    return points


def breakdown(piles):
    diamonds = [numbered(pile, "D") for pile in piles]
    return [
        {
            "hearts": 5 * (numbered(pile, "H") // 2),
            "clubs": 10 * (numbered(pile, "C") // 3),
            "spades": numbered(pile, "S") ** 2,
            "diamonds": diamond_points(numbered(pile, "D"), diamonds),
            "faces": face_points(pile),
        }
        for pile in piles
    ]


def score(piles):
    return [sum(points.values()) for points in breakdown(piles)]


@dataclass
class Match:
    """A whole match: `deals[round][seat]` lists cards, and `picks[round][turn][seat]` is one.

    `at` counts the turns played since the start of the match.
    """

    deck: list
    deals: list
    picks: list
    face_up: bool = False

    @classmethod
    def random(cls, seed, players=4, rounds=1, deck=DECK, max_hand=17, face_up=False):
        rng, size = random.Random(seed), min(len(deck) // players, max_hand)
        deals, picks = [], []
        for _ in range(rounds):
            cards = rng.sample(deck, len(deck))
            deals.append([cards[seat * size : (seat + 1) * size] for seat in range(players)])
            picks.append(picks_in_order(deals[-1]))
        return cls(deck, deals, picks, face_up)

    @classmethod
    def from_piles(cls, piles, rounds=1):
        """The match in which each seat collects the given pile in every round."""
        players, size = len(piles), len(piles[0])
        deal = [
            [piles[(seat + turn) % players][turn] for turn in range(size)]
            for seat in range(players)
        ]
        return cls(DECK, [deal] * rounds, [picks_in_order(deal)] * rounds)

    @property
    def players(self):
        return len(self.deals[0])

    @property
    def hand_size(self):
        return len(self.deals[0][0])

    @property
    def turns(self):
        """Every turn's picks, as ids."""
        return [ids(cards) for played in self.picks for cards in played]

    @property
    def options(self):
        options = {"num_players": self.players, "rounds": len(self.deals), "deck": self.deck}
        if self.hand_size < len(self.deck) // self.players:
            options["max_hand"] = self.hand_size
        return options | ({"face_up": True} if self.face_up else {})

    def clock(self, at):
        round_index = min(at // self.hand_size, len(self.deals) - 1)
        return round_index, at - round_index * self.hand_size

    def hands(self, round_index, turn):
        hands = self.deals[round_index]
        for cards in self.picks[round_index][:turn]:
            rest = [without(hand, [card]) for hand, card in zip(hands, cards, strict=True)]
            hands = rest[-1:] + rest[:-1]
        return hands

    def piles(self, round_index, turn=None):
        played = self.picks[round_index][:turn]
        return [[cards[seat] for cards in played] for seat in range(self.players)]

    def totals(self, at):
        scores = [score(self.piles(index)) for index in range(at // self.hand_size)]
        return [sum(points[seat] for points in scores) for seat in range(self.players)]

    def rewards(self, at, kind):
        if kind == "win" and at == len(self.deals) * self.hand_size:
            totals = self.totals(at)
            return [(total == max(totals)) / totals.count(max(totals)) for total in totals]
        if kind == "win" or at == 0 or at % self.hand_size:
            return [0] * self.players
        scores = score(self.piles(at // self.hand_size - 1))
        if kind == "score":
            return scores
        return [own - (sum(scores) - own) / (self.players - 1) for own in scores]

    def sections(self, at, seat):
        """Every named section of what `seat` observes."""
        round_index, turn = self.clock(at)
        held = [self.hands(round_index, past)[seat] for past in range(turn + 1)]
        pile = self.piles(round_index, turn)[seat]
        passed = [without(hand, [card]) for hand, card in zip(held[:-1], pile, strict=True)]
        returns = zip(passed, held[self.players :], strict=False)
        taken = [card for sent, back in returns for card in without(sent, back)]
        totals = self.totals(at)
        return {
            "hand": plane(held[-1]),
            "pile": plane(pile),
            **self._public(at, totals[seat:] + totals[:seat]),
            "passed": _planes(passed[::-1][: self.players - 1], 5),
            "taken": plane(taken),
            "unseen": plane(without(self.deck, [card for hand in held for card in hand])),
            "held": _planes(held[:17], 17),
            "picked": _planes([[card] for card in pile], 17),
        }

    def shown_sections(self, at, seat):
        """The sections that "match" and "choices" add. It reads the true order of all picks."""
        own, finished = self.rotated(-seat), range(at // self.hand_size)

        def means(turns):
            rounds = [list(map(groups, own.piles(index, turns))) for index in finished]
            return [
                int(10 * sum(counts[place][group] for counts in rounds) / len(rounds) + 0.5)
                if rounds and place < self.players
                else 0
                for place in range(6)
                for group in range(8)
            ]

        return {
            "last_piles": _planes(own.piles(finished[-1]) if finished else [], 6),
            "mean_piles": means(None),
            "mean_openings": means(self.players),
            **own._choices(finished),
        }

    def deduced(self, round_index):
        """Seat 0's knowledge of a round's picks: None for those made before it held their hand.

        Where a player made just one such pick, its pile gives that away too.
        """

        def is_known(turn, place):
            return self.face_up or turn >= place or min(place, self.hand_size) == 1

        return [
            [card if is_known(turn, place) else None for place, card in enumerate(cards)]
            for turn, cards in enumerate(self.picks[round_index])
        ]

    def _choices(self, finished):
        last, counts = [0] * (17 * 6), [0] * (5 * 8 * 8)
        for index in finished:
            deduced, last = self.deduced(index), [0] * (17 * 6)
            placed = {card for cards in deduced for card in cards}
            for turn, cards in enumerate(deduced):
                for place, (card, hand) in enumerate(
                    zip(cards, self.hands(index, turn), strict=True)
                ):
                    last[6 * turn + place] = DECK.index(card) + 1 if card else 0
                    if card and place:
                        first = 64 * (place - 1) + 8 * groups([card]).index(1)
                        for group, held in enumerate(groups(placed.intersection(hand))):
                            counts[first + group] += held > 0
        return {"last_picks": last, "preferences": [min(count, 127) for count in counts]}

    def face_up_sections(self, at, seat):
        return {"rival_piles": _planes(self.rotated(-seat).piles(*self.clock(at))[1:], 5)}

    def state_sections(self, at):
        round_index, turn = self.clock(at)
        dealt = [card for hand in self.deals[round_index] for card in hand]
        return {
            "hands": _planes(self.hands(round_index, turn), 6),
            "piles": _planes(self.piles(round_index, turn), 6),
            "kitty": plane(without(self.deck, dealt)),
            **self._public(at, self.totals(at)),
        }

    def _public(self, at, totals):
        round_index, turn = self.clock(at)
        padded = totals + [0] * (6 - self.players)
        return {
            "turn": [turn],
            "hand_size": [self.hand_size],
            "num_players": [self.players],
            "round": [round_index],
            "rounds": [len(self.deals)],
            "totals": [digit for total in padded for digit in divmod(total, 128)],
        }

    def rotated(self, by):
        """The same match with everything moved `by` seats to the left."""

        def move(seats):
            return [seats[(seat - by) % self.players] for seat in range(self.players)]

        picks = [[move(cards) for cards in played] for played in self.picks]
        return Match(self.deck, [move(deal) for deal in self.deals], picks, self.face_up)

    def swapped(self, round_index, one, other):
        """The same match with two cards in each other's place for one round."""
        swap = {one: other, other: one}
        deals, picks = list(self.deals), list(self.picks)
        for rounds in deals, picks:
            rounds[round_index] = [[swap.get(c, c) for c in row] for row in rounds[round_index]]
        return Match(self.deck, deals, picks, self.face_up)


def picks_in_order(deal):
    """The picks if everyone takes the first card of each hand as it is listed."""
    players = len(deal)
    return [
        [deal[(seat - turn) % players][turn] for seat in range(players)]
        for turn in range(len(deal[0]))
    ]


def without(cards, others):
    return [card for card in cards if card not in others]


def _planes(lists, rows):
    return [flag for cards in lists + [[]] * (rows - len(lists)) for flag in plane(cards)]
