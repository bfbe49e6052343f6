"""Helpers shared by the pytest suites. The fixtures that use them are in conftest.py."""

from .files import REPOSITORY, read_json, read_records, shared_data
from .ports import reserve_port
from .process import Process, Result
from .tailgate import Sim, Tailgate
from .waiting import wait_for

__all__ = [
    "REPOSITORY",
    "Process",
    "Result",
    "Sim",
    "Tailgate",
    "read_json",
    "read_records",
    "reserve_port",
    "shared_data",
    "wait_for",
]
