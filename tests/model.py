"""A plain, slow model of the rules, on lists of card names. It shares no code with the engine."""

RANKS = "A23456789TJQK"


def red(card):
    return card[1] in "DH"


class Model:
    def __init__(self, cards, rules):
        cards = list(cards)
        self.rules = rules
        self.reserve = cards[:13]
        self.base = cards[13][0]
        self.foundations = {suit: [] for suit in "CSDH"}
        self.foundations[cards[13][1]].append(cards[13])
        self.columns = [[card] for card in cards[14:18]]
        self.stock = cards[18:][::-1]
        self.waste = []
        self.pass_number = 1
        self.turnovers = self.part_moves = 0
        self.outcome = "playing"
        self.seen = set(cards if rules.visibility == "all" else cards[12:18])

    def cards_up(self):
        return sum(len(pile) for pile in self.foundations.values())

    def goes_up(self, card):
        pile = self.foundations[card[1]]
        return card[0] == (RANKS[(RANKS.index(pile[-1][0]) + 1) % 13] if pile else self.base)

    def builds(self, card, onto):
        one_down = RANKS[RANKS.index(onto[0]) - 1]
        return onto[0] != self.base and card[0] == one_down and red(card) != red(onto)

    def goes_on(self, card, column):
        return self.builds(card, column[-1]) if column else True

    def may_turn_over(self):
        return self.rules.passes is None or self.pass_number < self.rules.passes

    def moves(self):
        """Each legal action id, with its source pile, number of cards and target pile."""
        moves = {}
        for action, pile in enumerate([self.waste, self.reserve, *self.columns], start=1):
            if pile and self.goes_up(pile[-1]):
                moves[action] = (pile, 1, self.foundations[pile[-1][1]])
        forced = {action: move for action, move in moves.items() if move[0][-1][0] == self.base}
        if self.rules.force_base and forced:
            return forced
        if self.stock or (self.waste and self.may_turn_over()):
            moves[0] = None
        for first, pile in ((7, self.waste), (11, self.reserve)):
            for j, column in enumerate(self.columns):
                if pile and self.goes_on(pile[-1], column):
                    moves[first + j] = (pile, 1, column)
        if self.rules.column_moves != "none":
            moves.update(self.column_moves())
        return moves

    def column_moves(self):
        parts = self.rules.column_moves == "runs" and self.part_moves < 32
        spaces = [column for column in self.columns if not column]
        for i, source in enumerate(self.columns):
            for k in range(1, len(source) + 1):
                if k < len(source) and not parts:
                    continue
                for j, target in enumerate(self.columns):
                    if j != i and target and self.builds(source[-k], target[-1]):
                        yield 15 + 3 * i + (j if j < i else j - 1), (source, k, target)
                if k < len(source) and spaces:
                    yield 27 + 12 * i + k - 1, (source, k, spaces[0])

    def legal(self):
        return sorted(self.moves()) if self.outcome == "playing" else [0]

    def play(self, action):
        stalled = False
        if action == 0:
            stalled = self.draw()
        else:
            self.move(*self.moves()[action])
        self.seen.update(self.waste[-1:] + self.reserve[-1:])
        if self.cards_up() == 52:
            self.outcome = "won"
        elif set(self.moves()) <= {0} and not any(map(self.is_hopeful, self.reachable())):
            self.outcome = "stalled" if self.only_the_limit_forbids_a_move() else "stuck"
        elif stalled:
            self.outcome = "stalled"

    def only_the_limit_forbids_a_move(self):
        counted, self.part_moves = self.part_moves, 0
        moves, self.part_moves = set(self.moves()), counted
        return not moves <= {0}

    def draw(self):
        if not self.stock:
            if self.turnovers == 2:
                return True
            self.stock, self.waste = self.waste[::-1], []
            self.turnovers += 1
            self.pass_number += 1
        for _ in range(min(self.rules.draw, len(self.stock))):
            self.waste.append(self.stock.pop())
            if self.rules.visibility == "fan":
                self.seen.add(self.waste[-1])
        return False

    def move(self, source, count, target):
        before = len(self.waste), len(self.reserve), self.cards_up()
        target.extend(source[-count:])
        del source[-count:]
        between_columns = all(any(p is c for c in self.columns) for p in (source, target))
        if between_columns and source:
            self.part_moves += 1
        for column in self.columns:
            if not column and self.reserve:
                column.append(self.reserve.pop())
        if before != (len(self.waste), len(self.reserve), self.cards_up()):
            self.turnovers = self.part_moves = 0

    def reachable(self):
        """The waste tops from here to the end of the next pass, by turning the cards."""
        stock, waste, tops = list(self.stock), list(self.waste), self.waste[-1:]
        for _ in range(2 if self.may_turn_over() else 1):
            while stock:
                waste += [stock.pop() for _ in range(min(self.rules.draw, len(stock)))]
                tops.append(waste[-1])
            stock, waste = waste[::-1], []
        return tops

    def is_hopeful(self, card):
        fits = self.goes_up(card) or any(self.goes_on(card, column) for column in self.columns)
        return fits or card not in self.seen

    def money(self):
        payout, cards = self.rules.payout, self.cards_up()
        won_jackpot = cards == 52 and payout.jackpot is not None
        return (payout.jackpot if won_jackpot else payout.per_card * cards) - payout.stake
