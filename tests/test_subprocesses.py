"""The child processes that run proxies and users' scorers."""

import signal

from gateway.subprocesses import ChildProcess

CONNECT = "from gateway.subprocesses import *; pipe = MessagePipe(connect_to_parent())\n"


def child(program):
    return ChildProcess(["-c", CONNECT + program], [])


def test_messages_arrive_in_order_and_the_last_ones_leave_before_the_exit():
    echo = child("while message := pipe.receive(): pipe.send(message)\npipe.close(30)")
    messages = ["one", b"x" * (4 << 20), {"three": 3}]
    for message in messages:
        echo.pipe.send(message)
    echo.pipe.close()
    assert list(iter(echo.pipe.receive, None)) == messages
    assert echo.stop(30) == 0


def test_a_child_that_never_reads_blocks_no_sender_and_is_killed():
    deaf = child("signal.pause()")
    for _ in range(3):
        deaf.pipe.send(b"x" * (4 << 20))
    assert deaf.pipe.backed_up
    assert deaf.stop() == -signal.SIGKILL
    assert deaf.pipe.receive() is None
