"""The handshake with a PLC, as the bits and registers that docs/line.md lists. It knows no protocol."""

import threading
import time
from enum import IntFlag

from lenscast.serve.line.inspection import Counts, Fault, Inspection, Status

REGISTERS = 19
_HEARTBEAT_S = 0.5


class Control(IntFlag):
    TRIGGER = 1 << 0
    ACKNOWLEDGE = 1 << 1
    RESET = 1 << 2


class State(IntFlag):
    READY = 1 << 0
    BUSY = 1 << 1
    RESULT_VALID = 1 << 2
    PASS = 1 << 3
    ERROR = 1 << 4
    UNFAMILIAR = 1 << 5
    REVIEW = 1 << 6
    OVERRUN = 1 << 7
    DRIFT = 1 << 8
    HEARTBEAT = 1 << 9


class Handshake:
    """The server's thread calls `write` and `registers`, and the station's thread the rest.

    A trigger clears the result within the very write that raises it, so no read can see both.
    """

    def __init__(self, triggered: bool, last_number: int = 0) -> None:
        self._triggered = triggered  # otherwise images come by themselves, and the trigger bit means nothing
        self._changed = threading.Condition()
        self._control, self._result, self._fault = 0, State(0), Fault.NONE
        self._busy = self._requested = self._spoilt = self._reset = self._ready = self._drift = False
        self._overrun = False  # a trigger has not had its image
        self._number, self._counts, self._waiting = last_number, (0,) * 6, 0
        self._beats, self._last_beat = 0, 0.0

    @property
    def busy(self) -> bool:
        return self._busy

    def write(self, control: int) -> None:
        with self._changed:
            raised, self._control = control & ~self._control, control
            triggers = self._triggered and bool(raised & Control.TRIGGER)
            if triggers or raised & (Control.ACKNOWLEDGE | Control.RESET):
                self._result, self._fault = State(0), Fault.NONE
            if raised & Control.RESET:
                self._reset, self._overrun, self._ready = True, False, False
                self._spoilt |= self._busy  # the PLC has given up that part
            if triggers and self._busy:  # nobody could tell which part the result is for
                self._spoilt, self._overrun, self._ready = True, True, False
            elif triggers:
                self._requested = self._busy = True
            self._changed.notify_all()

    def registers(self) -> list[int]:
        with self._changed:
            unread = self._triggered and State.RESULT_VALID in self._result
            state = self._result | State.BUSY * self._busy | State.DRIFT * self._drift
            state |= State.READY * (self._ready and not self._busy and not unread) | State.HEARTBEAT * (self._beats % 2)
            longs = [word for value in (self._number, *self._counts) for word in divmod(value % 2**32, 2**16)]
            return [self._control, int(state), int(self._fault), self._beats % 2**16, min(self._waiting, 65535), *longs]

    def wait_for_trigger(self, timeout: float) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._requested or self._reset or self._overrun, timeout)
            requested, self._requested = self._requested, False
            return requested

    def take_events(self) -> tuple[bool, bool]:
        """Whether a reset has come, and whether after that a trigger has come during an inspection."""
        with self._changed:
            events, self._reset, self._overrun = (self._reset, self._overrun), False, False
            return events

    def start(self) -> None:
        """An image is being judged, so the last result is no longer the newest part's."""
        with self._changed:
            self._result = State(State.OVERRUN * (State.RESULT_VALID in self._result))
            self._busy, self._fault = True, Fault.NONE

    def publish(self, inspection: Inspection, counts: Counts) -> None:
        verdict = inspection.verdict
        with self._changed:
            self._fault = Fault.NOT_READY if self._spoilt else inspection.fault
            self._result = self._result & State.OVERRUN | State.RESULT_VALID | State.OVERRUN * self._spoilt
            if self._fault:
                self._result |= State.ERROR
            elif verdict:
                self._result |= {"pass": State.PASS, "review": State.REVIEW, "fail": 0}[verdict.result]
                self._result |= State.UNFAMILIAR * inspection.unfamiliar
            self._number, self._busy, self._spoilt = inspection.number, False, False
            self._set_counts(counts)

    def update(self, status: Status, counts: Counts, ready: bool, waiting: int) -> None:
        """The station's loop calls this, so the heartbeat stops if that hangs."""
        with self._changed:
            self._ready = ready and not (self._reset or self._overrun)
            self._drift, self._waiting = bool(status.drift), waiting
            self._set_counts(counts)
            if (now := time.perf_counter()) - self._last_beat >= _HEARTBEAT_S:
                self._beats, self._last_beat = self._beats + 1, now

    def finish(self, timeout: float) -> None:
        """Give the PLC time to read the last result."""
        with self._changed:
            self._ready = False
            self._changed.wait_for(lambda: State.RESULT_VALID not in self._result, timeout)

    def _set_counts(self, counts: Counts) -> None:
        self._counts = counts.pictures, counts.passed, counts.rejected, counts.unfamiliar, counts.errors, counts.dropped
