"""What a picture of a game shows."""

from dataclasses import dataclass, replace

from canfield_env.cards import RANK_LETTERS, UNSEEN_NAME, card_name
from canfield_env.constants import EMPTY, POINTS_PER_CARD, SUITS
from canfield_env.outcome import Outcome
from canfield_env.piles import split_piles
from canfield_env.rules import Rules
from canfield_env.support import Array

Pile = tuple[str, ...]


@dataclass(frozen=True)
class Scene:
    """The piles by card name, bottom first. A card that the rules do not show is UNSEEN_NAME."""

    rules: Rules
    base: str
    reserve: Pile
    waste: Pile
    stock: Pile
    columns: tuple[Pile, ...]
    foundations: tuple[Pile, ...]  # in the order of SUIT_LETTERS
    passes: int
    outcome: Outcome
    moved: frozenset[str] = frozenset()  # the cards that the last step put where they are

    @staticmethod
    def of(piles: Array, rules: Rules, before: Array | None = None) -> "Scene":
        """The scene of a `piles` observation, with the step from the one `before` it marked."""
        parts = split_piles(piles)
        base = int(parts.base)

        def names(cards: Array | range) -> Pile:
            return tuple(card_name(card, base) for card in cards if card != EMPTY)

        waste, stock = (
            names(parts.talon[: parts.waste_size]),
            names(parts.talon[parts.waste_size :]),
        )
        if rules.visibility == "top":
            waste = _face_down(waste[:-1]) + waste[-1:]
        scene = Scene(
            rules,
            RANK_LETTERS[base],
            names(parts.reserve),
            waste,
            stock[::-1] if rules.visibility == "all" else _face_down(stock),
            tuple(names(column) for column in parts.columns),
            tuple(names(range(suit, SUITS * n, SUITS)) for suit, n in enumerate(parts.foundations)),
            int(parts.passes),
            Outcome(int(parts.outcome)),
        )
        if before is None:
            return scene
        return replace(scene, moved=_moved(Scene.of(before, rules), scene))

    @property
    def cards_up(self) -> int:
        return sum(map(len, self.foundations))

    @property
    def open_piles(self) -> list[tuple[str, Pile]]:
        """The squared piles whose buried cards the rules show, by name."""
        piles = {"waste": self.waste, "stock": self.stock, "reserve": self.reserve}.items()
        return [(name, pile) for name, pile in piles if len(pile) > 1 and UNSEEN_NAME not in pile]

    @property
    def score(self) -> str:
        money = dollars(self.rules.payout.money(self.cards_up))
        return f"{self.cards_up}/52 up, {POINTS_PER_CARD * self.cards_up} points, {money}"

    @property
    def pass_label(self) -> str:
        limit = "" if self.rules.passes is None else f" of {self.rules.passes}"
        return f"pass {self.passes + 1}{limit}"


def dollars(amount: float) -> str:
    """A net result. In `classic` even a win only pays the stake back."""
    digits = f"{abs(amount):,.2f}".removesuffix(".00")
    return f"{'-' if amount < 0 else '+'}${digits}" if amount else "stake back"


def _face_down(pile: Pile) -> Pile:
    return (UNSEEN_NAME,) * len(pile)


def _moved(before: Scene, now: Scene) -> frozenset[str]:
    if before.outcome != Outcome.PLAYING:  # a vector env's row that was dealt anew
        return frozenset()
    arrived: set[str] = set()
    earlier, later = (scene.columns + scene.foundations for scene in (before, now))
    for old, new in zip(earlier, later, strict=True):
        arrived |= set(new) - set(old)
    turned = (len(before.stock), before.passes) != (len(now.stock), now.passes)
    return frozenset(arrived | set(now.waste[-1:] if turned else ()))
