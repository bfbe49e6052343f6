"""Ports that belong to one test until it ends, so that tests which run side by side never meet on one."""

import socket

_holders: list[socket.socket] = []


def reserve_port(host: str = "127.0.0.1") -> int:
    """A port that refuses connections, except while a server that was told its number listens on it.

    Linux gives a bound port to nobody who asks for a free one. It does let a server bind it by number, if both have
    set SO_REUSEADDR and the holder does not listen.
    """
    holder = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    _holders.append(holder)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((host, 0))
    return int(holder.getsockname()[1])


def release_ports() -> None:
    while _holders:
        _holders.pop().close()
