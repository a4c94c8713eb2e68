"""CTC decoding: the best path, the best path that a pattern allows, and the probability of a text."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from . import bidi
from .alphabet import Alphabet
from .regex_tree import CharacterSet, Node, RegexTree, Repeat

_AGREEMENT_WEIGHT, _NEIGHBOUR_WEIGHT = 0.1, 0.25  # relative to a step that both windows leave blank

Steps = NDArray[np.float32]
"""Log probabilities: a row for each step from left to right, a column for the blank and for each character."""


def log_probabilities(logits: NDArray[np.float32], windows: Sequence[Sequence[int]]) -> Steps:
    """`logits` are the outputs for a line's windows, of shape N, 1 + characters, steps."""
    steps = np.nan_to_num(logits.transpose(0, 2, 1).astype(np.float32)).clip(-1e4, 1e4)
    steps -= steps.max(2, keepdims=True)
    steps -= np.log(np.exp(steps).sum(2, keepdims=True))
    return steps[0] if len(steps) == 1 else np.log(merge_windows(list(np.exp(steps)), windows).clip(1e-30))


def merge_windows(rows: Sequence[NDArray[np.float32]], windows: Sequence[Sequence[int]]) -> NDArray[np.float32]:
    """Each of `rows` has a row of probabilities for each step of its window; all windows are equally wide.

    Two neighbours are cut in the middle half of their overlap, at a step that both leave blank. They may place a
    character a step apart, and any other cut could lose it or read it twice.
    """
    steps, (origin, _, end, _) = len(rows[0]), windows[0]
    starts = [round((window[0] - origin) * steps / (end - origin)) for window in windows]
    parts, done = [], 0  # steps of the whole line
    for left, right, start, after in zip(rows, rows[1:], starts, starts[1:], strict=False):
        shared = start + steps - after
        both = left[after - start :] * right[:shared]
        blank = np.pad(both[:, 0] + _AGREEMENT_WEIGHT * both.sum(1), (1, 2))
        fitness = (blank[1:-1] + _NEIGHBOUR_WEIGHT * (blank[:-2] + blank[2:]))[shared // 4 : shared - shared // 4 + 1]
        cut = max(after + shared // 4 + int(fitness.argmax()), done)
        parts.append(left[done - start : cut - start])
        done = cut
    return np.concatenate([*parts, rows[-1][done - starts[-1] :]])


def greedy_decode(steps: Steps) -> list[int]:
    path = steps.argmax(1)
    return path[(path != 0) & (np.diff(path, prepend=0) != 0)].tolist()


def text_probability(steps: Steps, indices: Sequence[int]) -> float:
    """Sums over all paths that spell these characters."""
    states = np.zeros(2 * len(indices) + 1, int)  # with blanks around and between them
    states[1::2] = indices
    may_skip = np.concatenate([[False, False], states[2:] != states[:-2]])[: len(states)]
    reached = np.zeros(len(states) + 2)
    reached[2] = 1
    for row in np.exp(steps, dtype=np.float64):
        reached[2:] = (reached[2:] + reached[1:-1] + may_skip * reached[:-2]) * row[states]
    return min(float(reached[-2:].sum()), 1.0)


class Automaton:
    """Glushkov's automaton of a pattern: a state for each place where it spells a character, and state 0 before."""

    def __init__(self, pattern: RegexTree, alphabet: Alphabet) -> None:
        self._alphabet = alphabet
        self.allowed: list[list[bool]] = [[False] * len(alphabet)]
        self.before: list[list[int]] = [[0]]
        self.ends = sorted(self._add(pattern.tree, {0}))
        self._penalty = np.where(self.allowed, 0, -np.inf).astype(np.float32)
        self._sources = np.concatenate(self.before)
        self._firsts = np.cumsum([0, *map(len, self.before[:-1])])

    def best_path(self, steps: Steps) -> list[int] | None:
        """Runs a Viterbi search. The result is None if the alphabet or the number of steps allows no match."""
        states = np.arange(len(self.before))
        best = np.full((len(steps) + 1, len(states), steps.shape[1]), -np.inf, np.float32)  # by step, state and output
        best[0, 0, 0] = 0
        for last, now, row in zip(best, best[1:], steps, strict=False):
            # A new character may follow any output but itself.
            top = last.argmax(1)
            now[:] = last
            now[states, top] = -np.inf
            second = now.max(1)
            now[:] = last[states, top, None]
            leaving = now.copy()
            leaving[states, top] = second
            entering = np.maximum.reduceat(leaving[self._sources, 1:], self._firsts) + self._penalty
            np.maximum(last[:, 1:], entering, out=now[:, 1:])
            now += row
        return self._backtrack(best) if best[-1, self.ends].max() > -np.inf else None

    def _backtrack(self, best: NDArray[np.float32]) -> list[int]:
        row, output = divmod(int(best[-1, self.ends].argmax()), best.shape[2])
        state, indices = self.ends[row], []
        for last in best[-2::-1]:
            if output == 0:
                output = int(last[state].argmax())
                continue
            sources = last[self.before[state]]
            sources[:, output] = -np.inf
            if sources.max() > last[state, output]:
                indices.append(output)
                row, output = divmod(int(sources.argmax()), best.shape[2])
                state = self.before[state][row]
        return indices[::-1]

    def _add(self, node: Node, after: set[int]) -> set[int]:
        """Adds the states of `node` to follow those in `after`, and gives the states in which it can end."""
        if isinstance(node, CharacterSet):
            self.allowed.append([bool(node.test.match(character)) for character in self._alphabet.characters])
            self.before.append(sorted(after))
            return {len(self.before) - 1}
        if isinstance(node, Repeat):
            return self._add_repeat(node, after)
        ends: set[int] = set()
        for branch in node.branches:
            reached = after
            for part in self._visual_order(branch):
                reached = self._add(part, reached)
            ends |= reached
        return ends

    def _add_repeat(self, node: Repeat, after: set[int]) -> set[int]:
        for _ in range(node.min_count):
            after = self._add(node.part, after)
        ends = set(after)
        if node.max_count is not None:
            for _ in range(node.max_count - node.min_count):
                after = self._add(node.part, after)
                ends |= after
            return ends
        first = len(self.before)
        ends |= self._add(node.part, after)
        for before in self.before[first:]:
            if after.intersection(before):  # it can start a round, so it can follow the last round too
                before[:] = sorted(ends.union(before))
        return ends

    def _visual_order(self, parts: Sequence[Node]) -> Sequence[Node]:
        """Orders the parts from left to right. Each part runs in the direction of its typical character."""
        typical = [self._typical_character(part) for part in parts]
        from_right = bidi.starts_on_the_right("".join(typical), self._alphabet.right_to_left)
        return [parts[place] for place in bidi.order_of(bidi.levels_of(typical, from_right))]

    def _typical_character(self, node: Node) -> str:
        if isinstance(node, Repeat):
            return self._typical_character(node.part)
        if isinstance(node, CharacterSet):
            found = node.test.findall("".join(self._alphabet.characters))
        else:
            found = [self._typical_character(part) for branch in node.branches for part in branch]
        usual = self._alphabet.right_to_left
        found.sort(key=lambda one: (one.isalpha(), bidi.runs_leftwards(one) == usual, one.isdigit()))
        return found[-1] if found else " "
