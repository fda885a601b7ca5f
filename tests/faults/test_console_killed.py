import pytest

from tests.faults.site import Site, drained, kill, settled, stored, values
from tests.support.running import until


@pytest.mark.parametrize("bus", ["embedded", "redis"])
def test_a_killed_console_catches_up(tmp_path, bus):
    with Site(tmp_path, bus) as site:
        site.judge()
        console = site.start("console")
        traffic = site.load(site.start("proxy,worker"))
        traffic.more(20)
        until(lambda: stored(console), "the first events")
        kill(console)
        traffic.more(20)
        traffic.stop()
        console = site.start("console")
        settled(console, traffic)
        drained(console)
        assert all(values(event) == [0.75] for event in settled(console, traffic))
