"""On a service's PYTHONPATH, this stops every connection and look-up that would leave loopback, and reports it."""

import sys

_LOOPBACK = (None, "127.0.0.1", "::1", "localhost")


def _watch(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in _LOOPBACK:
        print(f"LEFT LOOPBACK for {host}", file=sys.stderr, flush=True)
        raise OSError("This test allows loopback only.")


print("Watching connections", file=sys.stderr, flush=True)
sys.addaudithook(_watch)
