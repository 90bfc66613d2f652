"""Jobs that a child process can import."""

import os
import threading
import time


def chatter(progress):
    print("noise on standard output")
    progress("working", 1, 2)
    return "done"


def die(progress):
    os._exit(9)


def hang(progress):
    progress("hanging", os.getpid(), 0)
    time.sleep(600)


def telling(first, second, tell):
    tell(first)
    tell(second)
    return "done"


def fail():
    return {}["key"]


class _Unreadable:
    def __reduce__(self):
        return divmod, (1, 0)


def give_what_cannot_be_read():
    return _Unreadable()


def give_what_cannot_be_sent():
    return [bytes(200_000), threading.Lock()]
