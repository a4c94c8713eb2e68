"""Offers the handshake as a Modbus TCP server."""

import asyncio
import logging
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from lenscast.core.errors import LenscastError
from lenscast.serve.line.handshake import REGISTERS, Handshake

T = TypeVar("T")
_WRITE_COILS = 5, 15  # function codes
_ANY_UNIT = 0


class ModbusServer:
    """Holding and input registers are one block, whose bits are also the coils and the discrete inputs."""

    def __init__(self, handshake: Handshake, host: str, port: int) -> None:
        self._handshake, self._loop = handshake, asyncio.new_event_loop()
        logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # it logs a dump for every malformed frame
        self._thread = threading.Thread(target=self._loop.run_forever, name="lenscast-modbus", daemon=True)
        self._thread.start()
        try:
            self._server = self._call(self._listen(host, port))
        except RuntimeError:
            self._stop_loop()
            raise LenscastError(
                f"The Modbus server cannot listen on '{host}', port {port}. The port may be in use, the address may "
                "not be this computer's, and a port below 1024 needs an administrator's rights."
            ) from None
        self.address: tuple[str, int] = self._server.transport.sockets[0].getsockname()[:2]  # type: ignore[attr-defined]

    def close(self) -> None:
        self._call(self._server.shutdown())
        self._stop_loop()

    async def _listen(self, host: str, port: int) -> ModbusTcpServer:
        block = [
            SimData(0, datatype=DataType.REGISTERS),
            SimData(1, count=REGISTERS - 1, datatype=DataType.REGISTERS, readonly=True),
        ]
        device = SimDevice(_ANY_UNIT, block, use_bit_addressing=True, action=self._access)
        server = ModbusTcpServer(device, address=(host, port))
        await server.serve_forever(background=True)
        return server

    async def _access(
        self, function: int, start: int, address: int, count: int, registers: list[int], values: list[Any] | None
    ) -> ExcCodes | None:
        """pymodbus calls this before each read, and each write to the control word."""
        if values and function in _WRITE_COILS:
            mask = (1 << len(values)) - 1 << address
            self._handshake.write(registers[0] & ~mask | sum(bit << at for at, bit in enumerate(values, address)))
        elif values:
            self._handshake.write(values[0])
        registers[:REGISTERS] = self._handshake.registers()
        return None

    def _call(self, coroutine: Coroutine[None, None, T]) -> T:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def _stop_loop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
