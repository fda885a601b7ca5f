"""How strikes add up to lockouts, on a clock that the test moves."""

import json
from types import SimpleNamespace

import pytest

from gateway.core.ids import Subject, keyed
from gateway.core.state import SharedState
from gateway.core.verdict import Trigger
from gateway.policy.loading import load
from gateway.policy.lockouts import Lockouts, check_stored
from gateway.policy.mistakes import PolicyError

RULES = [{"scorer": "secrets", "action": "block"}, {"scorer": "pii", "action": "log"}]
ENTRY = {"rules": "all", "per": "user", "after": 3, "within": "10m", "for": "1m"}
FIRED = Trigger("secrets:block", "block", 0.5)
SHADOW = Trigger("pii:log", "log", 0.5, enforced=False)


def subject(name, app=None, per="user"):
    return Subject(per, app, name, keyed(b"key", app, per, name))


USER = subject("u1")


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(now=1_000_000.0, time=lambda: clock.now)
    for module in ("gateway.core.state", "gateway.policy.lockouts"):
        monkeypatch.setattr(f"{module}.time", clock)
    return clock


def entries(*changes, **top):
    lockouts = [ENTRY | change for change in changes]
    return load(json.dumps({"rules": RULES, "lockouts": lockouts} | top)).lockouts


@pytest.fixture
def process(clock):
    class Process(Lockouts):
        def __init__(self, change=None, state=None, **top):
            self.state = state or SharedState()
            super().__init__(entries(change or {}, **top), self.state)

        def fire(self, times=1, trigger=FIRED, who=USER):
            for _ in range(times):
                clock.now += 1
                self.strike([who], f"event at {clock.now}", [trigger])
            return self.find([who])

        def tell(self, other):
            for write in self.state.unsent:
                check_stored(write)
                other.state.merge(write)

    return Process


def test_the_third_strike_locks_out_that_user_in_that_app_alone(process, clock):
    one, who = process(), subject("u1", "shop")
    assert one.fire(2, who=who) is None
    found = one.fire(who=who)
    assert (found.subject, found.app, found.rules) == ("u1", "shop", ("secrets:block",))
    assert (found.enforced, found.until) == (True, clock.now + 60)
    assert one.active() == [found]
    others = [subject("u1", "desk"), subject("u2", "shop"), subject("u1", "shop", "conversation")]
    assert one.find(others) is None


def test_only_listed_rules_count_and_an_exchange_counts_once(process):
    one = process({"rules": "secrets", "after": 2})
    assert one.fire(5, Trigger("pii:log", "log", 0.5)) is None
    for _ in range(3):
        one.strike([USER], "the same event", [FIRED, FIRED])
    assert one.find([USER]) is None
    assert one.fire()


def test_strikes_leave_the_window_even_one_that_a_reload_shortened(process, clock):
    one = process()
    one.fire(2)
    clock.now += 600
    assert one.fire(2) is None
    clock.now += 60
    assert process({"within": "30s"}, one.state).fire() is None
    assert one.find([USER])


@pytest.mark.parametrize(("change", "seconds"), [({}, 60), ({"within": "7d", "for": "2d"}, 172800)])
def test_a_lockout_expires_and_its_strikes_are_spent(process, clock, change, seconds):
    one = process(change)
    one.fire(3)
    clock.now += seconds - 1
    assert one.find([USER])
    clock.now += 1
    assert (one.find([USER]), one.active()) == (None, [])
    clock.now += seconds
    assert one.fire(2) is None
    assert one.fire()


def test_lifting_forgets_the_strikes(process):
    one = process()
    found = one.fire(4)
    assert one.lift(found.id) == found
    assert (one.lift(found.id), one.lift("other"), one.active()) == (None, None, [])
    assert one.fire(2) is None
    assert one.fire().enforced


def test_a_lift_holds_against_a_process_that_hears_of_it_late(process, clock):
    one, two = process(), process()
    found = one.fire(3)
    for strike in one.state.entries("strikes"):
        two.state.merge(strike)
    one.lift(found.id)
    clock.now += 1
    assert two.find([USER])
    two.tell(one)
    one.tell(two)
    assert one.find([USER]) is two.find([USER]) is None


def test_a_lift_holds_when_its_clock_is_behind(process, clock):
    one = process()
    found = one.fire(3)
    clock.now -= 10
    one.lift(found.id)
    assert one.find([USER]) is None


@pytest.mark.parametrize(
    ("change", "top", "trigger"),
    [({"mode": "shadow"}, {}, FIRED), ({}, {"mode": "shadow"}, FIRED), ({}, {}, SHADOW)],
)
def test_a_shadow_lockout_is_recorded_and_not_enforced(process, change, top, trigger):
    one = process(change, **top)
    found = one.fire(9, trigger)
    assert not found.enforced and one.active() == one.unannounced() == [found]


def test_a_shadow_rule_neither_hastens_nor_delays_an_enforced_lockout(process):
    one = process()
    one.fire(1, SHADOW)
    assert not one.fire(2).enforced
    found = one.fire()
    assert found.enforced and one.active() == [found]
    one.lift(found.id)
    assert one.find([USER]) is None


def test_strikes_of_two_processes_at_once_add_up_without_another_request(process):
    one, two, console = process(), process(), process()
    assert one.fire(2) is two.fire() is None
    for sender, hearer in ((one, two), (two, one), (one, console), (two, console)):
        sender.tell(hearer)
    console.settle()
    assert console.active() == [one.find([USER])] == [two.find([USER])]


def test_a_lockout_follows_its_entry_through_a_reload(process):
    one = process()
    found = one.fire(3)
    assert process({"for": "1h"}, one.state).active() == [found]
    assert [x.enforced for x in process({"mode": "shadow"}, one.state).active()] == [False]
    for changed in (Lockouts((), one.state), process({"rules": "pii"}, one.state)):
        assert changed.active() == changed.unannounced() == []
        assert changed.find([USER]) is changed.lift(found.id) is None


def test_each_lockout_is_announced_once(process, clock):
    one, two = process(), process()
    one.mark_announced(found := one.fire(3))
    two.fire(3)  # It draws the lockout again, from its own strikes.
    two.tell(one)
    assert one.unannounced() == []
    one.lift(found.id)
    again = one.fire(3)
    assert one.unannounced() == [again]
    one.mark_announced(again)
    for _ in range(100):
        clock.now += 10
        assert one.unannounced() == []
    later = one.fire(3)
    assert one.unannounced() == [later]


def test_every_kind_of_write_passes_the_check_and_a_damaged_one_does_not(process):
    one = process({"after": "1"})  # A variable in the policy gives text.
    one.mark_announced(found := one.fire())
    one.lift(found.id)
    assert len(one.state.unsent) == 4
    for write in one.state.unsent:
        check_stored(write)
        with pytest.raises(ValueError):
            check_stored(write._replace(value="{}"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ([{"for": "8d"}], r"lockouts\[0\].for: should be from 1s to 7d"),
        ([{"within": "soon"}], "within: should be a duration"),
        ([{"rules": "secret"}], "no rule is named 'secret'. Did you mean 'secrets:block'"),
        ([{"per": "users"}], "Did you mean 'user'"),
        ([{"after": 0}], "after: should be greater than or equal to 1"),
        ([{"after": True}], "after: should be a number of strikes"),
        ([{"duration": "1m"}], "duration: unknown key. Choose from: after, for, "),
        ([{}, {"for": "1h"}], r"lockouts\[1\]: has the same .* as lockouts\[0\]"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(PolicyError, match=message):
        entries(*changes)
