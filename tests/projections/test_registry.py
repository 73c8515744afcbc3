import pytest

from gateway.fiber import Fiber
from projections.registry import Registry, Unit
from tests.support import event, message, turn


def counter(seen, version=1, step=1, **fields):
    def fold(state, event):
        seen.append(event.seq)
        return state + step

    return Unit("count", version, 0, fold, int, **{"types": {"user/message"}, **fields})


async def projections(host):
    return (await host.call("session.open", sessionId="s"))["projections"]


async def test_disposing_of_the_gateway_removes_its_units(host):
    registry = host.gateway.registry
    assert "sessionListMetadata" in registry
    await host.gateway.fiber.dispose()
    assert registry.units() == {}


async def test_a_unit_lives_as_long_as_its_owner(host):
    await host.new("s", message("a"))
    async with Fiber("a plug-in") as owner:
        host.gateway.register(counter([]), owner)
        assert (await projections(host))["count"] == 1
    left = await projections(host)
    assert "count" not in left and "sessionListMetadata" in left


def test_a_key_has_one_unit_and_a_late_disposal_leaves_its_successor():
    registry = Registry()
    remove = registry.register(counter([]))
    with pytest.raises(ValueError, match="'count' is already registered"):
        registry.register(counter([]))
    remove()
    registry.register(counter([]))
    remove()
    assert "count" in registry


async def test_a_unit_is_folded_cached_and_refolded_when_its_version_changes(cold):
    async def opened(**fields):
        seen = []
        await cold.restart()
        cold.gateway.register(counter(seen, **fields))
        return (await projections(cold))["count"], seen

    cold.seed("s", turn(1, message("a")), turn(2, message("b")))
    assert await opened() == (2, [1, 4])
    await cold.call("history.append", sessionId="s", messages=[message("c")])
    assert (await projections(cold))["count"] == 3
    assert await opened() == (3, [])
    assert await opened(version=2, step=10) == (30, [1, 4, 8])
    assert await opened(version=2, step=10) == (30, [])


async def test_a_cached_state_is_dropped_if_the_log_grew_without_its_unit(host):
    host.gateway.register(counter([]))
    await host.new("s", message("a"))
    await host.restart()
    await host.call("history.append", sessionId="s", messages=[message("b")])
    await host.restart()
    host.gateway.register(counter([]))
    assert (await projections(host))["count"] == 2


async def test_a_successor_does_not_inherit_the_state_of_a_live_session(host):
    async with Fiber("the old plug-in") as owner:
        host.gateway.register(counter([]), owner)
        await host.new("s", message("a"))
    host.gateway.register(counter([], version=2, step=10))
    await host.call("history.append", sessionId="s", messages=[message("b")])
    await host.restart()
    host.gateway.register(counter([], version=2, step=10))
    assert (await projections(host))["count"] == 20


async def test_a_unit_that_comes_back_catches_up_on_what_it_missed(host):
    unit = counter([])
    async with Fiber("a plug-in") as owner:
        host.gateway.register(unit, owner)
        await host.new("s", message("a"))
    await host.call("history.append", sessionId="s", messages=[message("b")])
    host.gateway.register(unit)
    assert (await projections(host))["count"] == 2


async def test_a_unit_gets_only_the_types_that_it_names(host):
    host.gateway.register(counter([], types={"x-mine"}))
    await host.new("s", message("a"))
    await host.call("session.append", sessionId="s", events=[event("x-mine"), event("x-other"), event("x-mine")])
    assert (await projections(host))["count"] == 2


@pytest.mark.parametrize("fold", [lambda state, event: 1 / 0, lambda state, event: object()])
async def test_a_broken_unit_costs_only_its_own_value(host, fold):
    host.gateway.register(Unit("broken", 1, 0, fold))
    await host.new("s", message("a"))
    shown = await projections(host)
    assert "broken" not in shown and shown["sessionListMetadata"]["blank"] is False
    assert await host.search("a") == ["a"]


def test_a_saved_state_of_the_wrong_shape_is_left_to_be_refolded():
    registry = Registry([counter([])])
    assert registry.restore(registry.save({"count": 3})) == {"count": 3}
    assert registry.restore(registry.save({"count": "three"})) == {}
