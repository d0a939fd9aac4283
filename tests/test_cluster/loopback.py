"""A process that imports this may use no address but 127.0.0.1."""

import sys


def only_loopback(event, args):
    address = args[1] if event in ("socket.bind", "socket.connect") else None
    if isinstance(address, tuple) and address[0] != "127.0.0.1":
        raise PermissionError(f"{event} to {address} is not on loopback")


sys.addaudithook(only_loopback)
