"""The config of the nodes' ports that can be reached from outside, through the pool's public address."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from batchyard.spec.base import Invalid, Model, Source
from batchyard.spec.values import Addresses, Integer, any_case

_RESERVED_BACKEND_PORTS = (29_876, 29_877)
_RESERVED_FRONTEND_PORTS = range(50_000, 55_001)
_HIGHEST_FRONTEND_PORT = 65_534
_FEWEST_FRONTEND_PORTS = 40


def _backend_port(port: int) -> int:
    if port in _RESERVED_BACKEND_PORTS:
        raise Invalid("Batch keeps ports 29876 and 29877 for itself.", "Choose another.", rule="nat-ports")
    return port


def _frontend_ports(value: Any, info: ValidationInfo) -> tuple[int, int]:
    """Reads a range such as `15000-15099`, and returns its first and last port."""
    is_from_config = isinstance(info.context, Source)
    if isinstance(value, list | tuple) and not is_from_config:
        # A model must accept the pair that its `model_dump` wrote. A config cannot give the range in this form.
        value = "-".join(str(port) for port in value)
    span = re.fullmatch(r" *(\d{1,5}) *- *(\d{1,5}) *", str(value))
    if not span:
        raise Invalid("This must be a range of ports.", "Write it like 15000-15099.", rule="nat-ports")
    first = int(span[1])
    last = int(span[2])
    if first < 1 or last > _HIGHEST_FRONTEND_PORT or last - first + 1 < _FEWEST_FRONTEND_PORTS:
        raise Invalid(
            "Batch needs at least 40 ports between 1 and 65534.", "Write it like 15000-15099.", rule="nat-ports"
        )
    if first < _RESERVED_FRONTEND_PORTS.stop and last >= _RESERVED_FRONTEND_PORTS.start:
        raise Invalid("Batch keeps ports 50000 to 55000 for itself.", "Move the range.", rule="nat-ports")
    return first, last


class InboundNatSpec(Model):
    protocol: Annotated[Literal["tcp", "udp"], any_case("tcp", "udp")] = "tcp"
    """The port is opened for this protocol."""
    backend_port: Annotated[Integer, Field(ge=1, le=65_535), AfterValidator(_backend_port)]
    """Connections arrive at this port on each node, such as 22 for SSH. Batch keeps 29876 and 29877 for itself."""
    frontend_ports: Annotated[tuple[int, int], BeforeValidator(_frontend_ports, json_schema_input_type=str)]
    """Each node gets one public port from this range, such as `15000-15099`. Batch needs at least 40 ports, and keeps
    50000 to 55000 for itself."""
    allow_from: Annotated[Addresses, Field(min_length=1)]
    """Only these addresses and ranges may connect. All others are denied."""
