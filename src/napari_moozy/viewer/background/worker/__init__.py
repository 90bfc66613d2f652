"""Heavy work runs in worker processes, which stay warm between calls.

There it cannot hold the GUI's interpreter lock, Cancel always ends it, and running out of memory
does not take the window along. multiprocessing would run the user's script again in the child, so
this uses a plain subprocess and pickles over its pipes.
"""
