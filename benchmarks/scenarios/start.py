"""From the command to a 200 from /healthz."""

from statistics import median

from benchmarks.chat import Chat
from benchmarks.rig import Rig

MOST_SECONDS = 2


async def ready(rig: Rig) -> None:
    first: list[float] = []
    later: list[float] = []
    for _ in range(rig.size(3, 1)):
        folder = rig.folder("gateway")
        for times in (first, later):
            async with rig.gateway(folder=folder) as gateway:
                times.append(gateway.start_seconds)
                await gateway.measure([chat := Chat(rig.texts.planted())])
                chat.check_redacted()
    for name, times in (("an empty data folder", first), ("a later start", later)):
        result = f"{median(times):.2f} s (worst {max(times):.2f})"
        met = median(times) <= MOST_SECONDS
        rig.report.add(f"Start to ready, {name}", result, f"≤ {MOST_SECONDS} s", met)
