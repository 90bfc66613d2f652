"""Jobs that a child process can import."""

import os
import sys
import threading
import time
from types import SimpleNamespace

from napari_moozy.errors import MoozyError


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


def nothing():
    pass


def who():
    return os.getpid(), os.environ.get("A_PREFERENCE")


def end_by(number, words=""):
    print(words, file=sys.stderr, flush=True)
    os.kill(os.getpid(), number)


def run_out_of_memory():
    return bytearray(2**60)


def refuse():
    raise MoozyError("That is no slide.")


def count_until(is_enough, progress):
    count = 0
    while not is_enough(count):
        progress("counting", os.getpid(), 0)
        count += 1
    return count


def use_gpu():
    sys.modules["torch"] = SimpleNamespace(cuda=SimpleNamespace(is_initialized=lambda: True))
    return os.getpid()


def work_silently(file):
    time.sleep(0.5)
    file.write_text(str(os.getpid()))
