"""Jobs that a child process can import."""

import os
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


def telling(progress, tell):
    tell("first")
    tell([2])
    return "done"
