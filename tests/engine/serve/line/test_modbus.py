"""The handshake, from a real Modbus client."""

import pytest

import lenscast
from lenscast.core.errors import LenscastError
from lenscast.runtime.frame_sources import Frame
from lenscast.serve.line import folder as watched
from lenscast.serve.line.handshake import Control, Handshake, State
from lenscast.serve.line.inspection import Counts, Fault, Inspection
from lenscast.serve.line.triggers import PlcTrigger
from support import tiny_bundles as tiny
from support.line import BAD, GOOD, PATIENCE, Plc, free_port, streaming, until, watching

PASSED = Inspection(number=1, frame=Frame(file=""), model="", answer={"passes": True})


def drop(folder, picture):
    (folder / f"{len(list(folder.iterdir()))}.png").write_bytes(tiny.encoded(picture))


def test_each_trigger_gets_the_verdict_of_its_own_image(inspector, folder, out):
    drop(folder, GOOD)  # from before the start, so it answers no trigger
    with watching(inspector, folder, out=out, modbus=0) as station, Plc(station.modbus) as plc:
        assert station.modbus.startswith("127.0.0.1:")
        plc.wait(State.READY)
        for number, good in enumerate([False, True, True, False] * 5, 2):
            drop(folder, GOOD if good else BAD)
            result = plc.inspect()
            assert (result.number, State.PASS in result.state, result.fault) == (number, good, 0)
            assert not plc.read().state & (State.RESULT_VALID | State.PASS)
        assert result.counts == [21, 11, 10, 0, 0, 0]
        assert plc.read_discrete_inputs(16, count=3).bits[:3] == [True, False, False]
        assert plc.read_input_registers(6).registers == [21]
        assert plc.write_register(1, 0xFFFF).isError() and plc.write_coil(19, True).isError()
        until(lambda: plc.read().beats != result.beats)
        with pytest.raises(LenscastError, match="cannot listen"):
            lenscast.watch(inspector, folder, modbus=station.modbus)


def test_an_image_that_comes_late_never_answers_the_next_trigger(inspector, folder):
    with watching(inspector, folder, modbus=0, timeout=1.5) as station, Plc(station.modbus) as plc:
        missed = plc.inspect()
        assert (missed.state & (State.ERROR | State.PASS), missed.fault) == (State.ERROR, Fault.NO_IMAGE)
        drop(folder, GOOD)
        assert [station.next().number for _ in range(2)] == [1, 2] and State.RESULT_VALID not in plc.read().state
        result = plc.inspect(lambda: drop(folder, BAD))
        assert result.number == 3 and State.PASS not in result.state


def test_files_are_counted_while_the_plc_is_idle(inspector, folder):
    with watching(inspector, folder, modbus=0) as station, Plc(station.modbus) as plc:
        plc.wait(State.READY)
        drop(folder, GOOD)
        until(lambda: plc.read_holding_registers(4).registers == [1])


@pytest.fixture
def triggered(folder):
    """Gives a handshake, and a function that writes to it and returns the next shot."""
    with watched.WatchedFolder(folder) as source:
        handshake = Handshake(triggered=True)
        trigger = PlcTrigger(source, handshake, PATIENCE)
        trigger.poll()

        def shot(*controls):
            for control in controls:
                handshake.write(control)
            result = until(trigger.poll)
            handshake.publish(PASSED, Counts())
            return result

        yield shot


def test_a_damaged_images_trigger_does_not_get_the_next_image(triggered, folder, monkeypatch):
    monkeypatch.setattr(watched, "_GIVE_UP_S", 0.2)
    monkeypatch.setattr(watched, "_STALLED_S", 0.2)
    monkeypatch.setattr(watched, "_HOLD_S", 0)
    (folder / "0.png").write_bytes(tiny.encoded(BAD)[:90])
    drop(folder, GOOD)
    assert triggered(Control.TRIGGER).fault == Fault.UNREADABLE_IMAGE


def test_the_image_of_an_overrun_trigger_answers_no_later_one(triggered, folder):
    for _ in range(2):
        drop(folder, GOOD)
    triggered(Control.TRIGGER, 0, Control.TRIGGER)
    assert triggered(0, Control.TRIGGER).fault == Fault.NOT_READY
    assert not triggered().for_plc


def test_a_reset_during_an_inspection_leaves_no_pass():
    handshake = Handshake(triggered=True)
    for control in (Control.TRIGGER, Control.RESET):
        handshake.write(control)
    handshake.publish(PASSED, Counts())
    assert handshake.registers()[1] & (State.PASS | State.ERROR) == State.ERROR


def test_a_trigger_without_a_camera_is_an_error(inspector):
    port = free_port()
    camera = streaming(port, lambda: GOOD)
    camera.__enter__()
    with watching(inspector, f"http://127.0.0.1:{port}", modbus=0) as station, Plc(station.modbus) as plc:
        assert State.PASS in plc.inspect().state
        camera.__exit__(None, None, None)
        until(lambda: State.READY not in plc.read().state)
        plc.write_coil(0, True)
        result = plc.wait(State.RESULT_VALID)
        assert (result.fault, State.PASS in result.state) == (Fault.SOURCE_LOST, False)
        plc.write_coil(1, True)


def test_a_trigger_clears_an_unacknowledged_pass_at_once():
    handshake = Handshake(triggered=True)
    handshake.publish(PASSED, Counts())
    handshake.write(Control.TRIGGER)
    assert handshake.registers()[1] == State.BUSY


def test_a_trigger_during_an_inspection_makes_its_result_an_error():
    handshake = Handshake(triggered=True)
    for control in (Control.TRIGGER, 0, Control.TRIGGER):
        handshake.write(control)
    assert handshake.wait_for_trigger(0) and not handshake.wait_for_trigger(0)
    handshake.publish(PASSED, Counts())
    assert handshake.registers()[1:3] == [State.RESULT_VALID | State.ERROR | State.OVERRUN, Fault.NOT_READY]


def test_without_triggers_a_new_image_ends_the_last_verdict_and_tells_if_it_was_not_read():
    handshake = Handshake(triggered=False)
    handshake.publish(PASSED, Counts())
    handshake.start()
    assert handshake.registers()[1] == State.BUSY | State.OVERRUN


def test_an_unfamiliar_image_does_not_pass_whatever_a_users_op_says():
    handshake = Handshake(triggered=True)
    answer = {"passes": True, "unfamiliar": True}
    handshake.publish(Inspection(number=1, frame=Frame(file=""), model="", answer=answer), Counts())
    assert handshake.registers()[1] == State.RESULT_VALID | State.UNFAMILIAR
