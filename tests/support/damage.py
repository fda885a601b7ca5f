"""Ways to damage a file in place. Each returns the file's new content."""

import os
import random

PAGE = 4096


def emptied(path):
    os.truncate(path, 0)
    return b""


def truncated(path):
    os.truncate(path, path.stat().st_size // 2)
    return path.read_bytes()


def garbage(path):
    return overwrite(path, 0, path.stat().st_size)


def mid_file(path):
    return overwrite(path, path.stat().st_size // PAGE // 2 * PAGE, PAGE)


def overwrite(path, start, length):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(random.Random(0).randbytes(length))
    return path.read_bytes()


KINDS = [emptied, truncated, garbage, mid_file]
