"""Ops that choose, order or gather what was found."""

import numpy as np
from pydantic import Field

from lenscast.serve.apply_model import Runner
from lenscast.serve.call import Call
from lenscast.serve.conditions import Condition
from lenscast.serve.definition import Step
from lenscast.serve.findings import Findings, Item
from lenscast.serve.flow import Flow, Gives, keys_of
from lenscast.serve.ops.base import ANY_KIND, FOUND, Op


class Filter(Op):
    """Keeps the objects, lines, regions or crops that meet every condition."""

    takes = FOUND

    keep: list[str] = Field([], description="Conditions, such as score >= 0.5, or label in dent, scratch.")
    most: int | None = Field(None, ge=1, description="Keep only this many, those with the highest scores.")

    def fit(self, step: Step, flow: Flow) -> Flow:
        self.start(step, flow)
        return flow

    def start(self, step: Step, flow: Flow) -> Runner:
        conditions = [Condition(text, flow.keys) for text in self.keep]

        def run(findings: Findings, call: Call) -> Findings:
            kept = [item for item in findings.lists[flow.items] if all(each.holds(item) for each in conditions)]
            if self.most:
                best = sorted(range(len(kept)), key=lambda number: -(kept[number].get("score") or 0))[: self.most]
                kept = [kept[number] for number in sorted(best)]
            return findings.with_list(flow.items, kept)

        return run


class ReadingOrder(Op):
    """Sorts lines or objects as they are read, row by row, and joins their texts."""

    takes = FOUND

    right_to_left: bool = Field(False, description="Begin each row on the right.")

    def fit(self, step: Step, flow: Flow) -> Flow:
        return flow.uncropped().after(step.name, Gives(keys_of("text") if "text" in flow.keys else {}))

    def start(self, step: Step, flow: Flow) -> Runner:
        def run(findings: Findings, call: Call) -> Findings:
            rows = self._rows(findings.lists[flow.items])
            findings = findings.with_list(flow.items, [item for row in rows for item in row])
            if "text" not in flow.keys:
                return findings
            texts = (" ".join(str(text) for item in row if (text := item.get("text"))) for row in rows)
            return findings._replace(whole=findings.whole.told(step.name, {"text": "\n".join(filter(None, texts))}))

        return run

    def _rows(self, items: list[Item]) -> list[list[Item]]:
        """Rows follow the slant of the page, which is that of its lines' upper edges."""
        outlines = [item.outline() @ (1, 1j) for item in items]
        edges = [outline[1] - outline[0] for outline in outlines if len(outline) == 4]
        slant = np.angle(sum(edge for edge in edges if edge.real > abs(edge.imag)))
        spans = []
        for number, outline in enumerate(outlines):
            level = outline * np.exp(-1j * slant)
            top, bottom, x = float(level.imag.min()), float(level.imag.max()), float(level.real.mean())
            spans.append(((top + bottom) / 2, bottom - top, -x if self.right_to_left else x, number))
        rows: list[list[tuple[float, float, float, int]]] = []
        for span in sorted(spans):
            if rows and span[0] - rows[-1][-1][0] < min(span[1], rows[-1][-1][1]) / 2:
                rows[-1].append(span)
            else:
                rows.append([span])
        return [[items[span[3]] for span in sorted(row, key=lambda span: span[2])] for row in rows]


class Join(Op):
    """Gathers its branches into one answer, and leaves their crops behind."""

    takes = ANY_KIND

    def fit(self, step: Step, flow: Flow) -> Flow:
        return flow.uncropped()

    def start(self, step: Step, flow: Flow) -> Runner:
        return lambda findings, call: findings  # every op gets its branches merged
