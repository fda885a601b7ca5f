"""Large media travels apart from its job, so that queues stay small."""

from contextlib import suppress
from dataclasses import replace

from gateway.bus.bus import Bus
from gateway.bus.transport import BusError
from gateway.core.event import Job

INLINE_BYTES = 256 * 1024
"""For all of a job's media together."""


class MediaLost(Exception):
    """A job's media could not be stored or fetched. The message is safe to store."""


async def detach(bus: Bus, job: Job) -> Job:
    """Move a job's large media onto the bus. While Redis is away, it stays in the job."""
    if sum(len(piece.data) for piece in job.reply.pieces) <= INLINE_BYTES or not bus.reachable:
        return job
    references: dict[str, str] = {}
    with suppress(BusError):
        for piece in job.reply.pieces:
            if piece.data:
                if (reference := await bus.transport.put_media(piece.data)) is None:
                    await bus.transport.drop_media(list(references.values()))
                    raise MediaLost("the bus has no room for its media")
                references[piece.key] = reference
    pieces = tuple(replace(p, data=b"") if p.key in references else p for p in job.reply.pieces)
    return replace(job, reply=replace(job.reply, pieces=pieces), media=references)


async def attach(bus: Bus, job: Job) -> Job:
    pieces = []
    for piece in job.reply.pieces:
        if piece.media != "text" and (reference := job.media.get(piece.key)):
            if (data := await bus.transport.get_media(reference)) is None:
                raise MediaLost("its media expired before a worker took it")
            piece = replace(piece, data=data)
        pieces.append(piece)
    return replace(job, reply=replace(job.reply, pieces=tuple(pieces)))
