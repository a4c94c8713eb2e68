"""The loop of an inspection station: trigger, judge, record and report."""

import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from lenscast.core.errors import Crashed, explain
from lenscast.runtime.frame_sources import FrameSource, SourceEnded
from lenscast.serve.context import RequestContext
from lenscast.serve.drift import VerdictMetrics
from lenscast.serve.limits import LATENCY_BUCKETS_S
from lenscast.serve.line.handshake import Handshake
from lenscast.serve.line.inspection import Counts, Fault, Inspection, Status
from lenscast.serve.line.kept_images import KeptImages
from lenscast.serve.line.records import Records
from lenscast.serve.line.triggers import POLL_S, Shot, Trigger
from lenscast.serve.reloading import Reloader
from lenscast.serve.state import AnswerDict

if TYPE_CHECKING:
    from lenscast.serve.line.mqtt import MqttPublisher

Listener = Callable[[Inspection | Status], object]

_MAX_STUCK = 3  # calls that have outlived their time limit and still run


@dataclass(kw_only=True)
class Station:
    model: Reloader
    source: FrameSource
    trigger: Trigger
    timeout: float
    records: Records | None = None
    kept: KeptImages | None = None
    handshake: Handshake | None = None
    broker: "MqttPublisher | None" = None
    listeners: list[Listener] = field(default_factory=list)  # get each inspection, and the status when it changes

    def __post_init__(self) -> None:
        self.counts, self.registry = Counts(), CollectorRegistry()
        self._number = self.records.last_number if self.records else 0
        self._status: Status | None = None
        self._stuck: list[Future[AnswerDict]] = []
        registry = self.registry
        ProcessCollector(registry=registry)
        self._verdicts = VerdictMetrics(registry)
        self._errors = Counter("lenscast_errors", "Inspections without an answer.", ["fault"], registry=registry)
        self._seconds = Histogram(
            "lenscast_inspection_seconds", "The pipeline's time.", buckets=LATENCY_BUCKETS_S, registry=registry
        )
        Gauge("lenscast_dropped_frames", "Frames that were not taken.", registry=registry).set_function(
            lambda: self.source.dropped
        )
        Gauge("lenscast_source_connected", "0 while the source is lost.", registry=registry).set_function(
            lambda: self.source.connected
        )

    def run(self, count: int | None, stop: threading.Event) -> Counts:
        self._worker = _Worker()
        try:
            self._update()
            while not (stop.is_set() or self.counts.pictures == count):
                if shot := self.trigger.poll():
                    self._inspect(shot)
                elif self.records:
                    self.records.flush()
                self._update()
        except SourceEnded:
            pass
        finally:
            self._worker.close()
        return self.counts

    def _inspect(self, shot: Shot) -> None:
        plc = self.handshake if shot.for_plc else None
        if plc:
            plc.start()
        inspection = self._judge(shot)
        self.counts.add(inspection)
        if plc:
            plc.publish(inspection, self.counts)
        if self.records:
            self.records.add(inspection, self.kept.add(inspection) if self.kept else "")
        for listener in self.listeners:
            listener(inspection)
        if inspection.fault:
            self._errors.labels(inspection.fault.name.lower()).inc()
        else:
            self._seconds.observe(inspection.ms / 1000)
            self._verdicts.record(inspection.passes, inspection.unfamiliar, inspection.model)
        if len(self._stuck) >= _MAX_STUCK:
            raise Crashed(f"The pipeline hangs: {_MAX_STUCK} images are long past the limit of {self.timeout:g} s.")

    def _judge(self, shot: Shot) -> Inspection:
        self._number += 1
        pipeline, checksum = self.model.current
        result = partial(Inspection, number=self._number, frame=shot.frame, model=checksum, skeleton=pipeline.skeleton)
        if shot.frame.pixels is None:
            return result(fault=shot.fault, error=shot.frame.error)
        started, context = time.perf_counter(), RequestContext(deadline=time.perf_counter() + self.timeout)
        call = self._worker.submit(partial(pipeline.answer, shot.frame.pixels, context))
        while (left := context.deadline - time.perf_counter()) > 0 and not wait([call], min(left, POLL_S)).done:
            self._update()
        ms = 1000 * (time.perf_counter() - started)
        if not call.done():
            self._stuck = [each for each in self._stuck if not each.done()] + [call]
            self._worker.close()
            self._worker = _Worker()
        if left <= 0 or time.perf_counter() > context.deadline:
            return result(fault=Fault.TIMEOUT, error=f"There was no answer within {self.timeout:g} s.", ms=ms)
        if error := call.exception():
            return result(fault=Fault.FAILED_OP, error=explain(error) or f"{type(error).__name__}: {error}", ms=ms)
        return result(answer=call.result(), ms=ms)

    def _update(self) -> None:
        source, self.counts.dropped = self.source, self.source.dropped
        parts = self.model, self.records, self.kept, self.broker
        problems = tuple(part.problem for part in parts if part and part.problem)
        status = Status(source.connected, self.model.current.checksum, tuple(self._verdicts.drift), problems)
        if self.handshake:
            self.handshake.update(status, self.counts, source.connected and self.trigger.ready, source.waiting)
        if status != self._status:
            self._status = status
            for listener in self.listeners:
                listener(status)


class _Worker:
    """A daemon thread, so that an op that hangs neither stops the station nor keeps the process alive."""

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[tuple[Callable[[], AnswerDict], Future[AnswerDict]] | None] = queue.SimpleQueue()
        threading.Thread(target=self._work, name="lenscast-judge", daemon=True).start()

    def submit(self, call: Callable[[], AnswerDict]) -> Future[AnswerDict]:
        future: Future[AnswerDict] = Future()
        self._calls.put((call, future))
        return future

    def close(self) -> None:
        self._calls.put(None)

    def _work(self) -> None:
        while job := self._calls.get():
            call, future = job
            try:
                future.set_result(call())
            except Exception as error:
                future.set_exception(error)
