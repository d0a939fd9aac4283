from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from derivations.graph_walk import chain_to, dependencies_first, first_users, levels, nearest_first

DIAMOND = {"app": ["left", "right"], "left": ["base"], "right": ["base", "left"], "base": []}
CYCLE = {"app": ["a"], "a": ["b"], "b": ["leaf", "a"], "leaf": []}
WALKS = [dependencies_first, nearest_first, first_users]


def test_the_orders():
    assert dependencies_first(["app"], DIAMOND.get) == ["base", "left", "right", "app"]
    assert nearest_first(["app"], DIAMOND.get) == ["app", "left", "right", "base"]
    assert list(levels(["app", "app"], DIAMOND.get)) == [["app"], ["left", "right"], ["base"]]
    assert chain_to("base", first_users(["app"], DIAMOND.get)) == ["app", "left", "base"]


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.lists(st.integers(0, 30)), min_size=1, max_size=20), st.randoms())
def test_each_node_comes_after_all_that_it_needs(edges, random):
    graph = {node: [n for n in needs if n < node] for node, needs in enumerate(edges)}
    roots = random.sample(list(graph), random.randint(1, len(graph)))
    ordered = dependencies_first(roots, graph.get, cycle_error=ValueError)
    assert sorted(ordered) == sorted(nearest_first(roots, graph.get))
    assert set(roots) <= set(ordered)
    for place, node in enumerate(ordered):
        assert set(graph[node]) <= set(ordered[:place])


@pytest.mark.parametrize("walk", WALKS)
def test_each_node_is_asked_once_however_deep_and_shared(walk):
    asked = Counter()

    def needs(node):
        asked[node] += 1
        layer, _ = node
        return [(layer - 1, column) for column in range(4) if layer]

    assert len(walk([(3000, 0)], needs)) == len(asked) == 4 * 3000 + 1
    assert set(asked.values()) == {1}


@pytest.mark.parametrize("walk", WALKS)
def test_a_cycle_ends(walk):
    assert sorted(walk(["app"], CYCLE.get)) == sorted(CYCLE)


def test_a_cycle_is_reported_without_the_way_to_it():
    with pytest.raises(ValueError) as caught:
        dependencies_first(["app"], CYCLE.get, cycle_error=ValueError)
    assert caught.value.args == (["a", "b", "a"],)


@pytest.mark.parametrize("walk", [dependencies_first, nearest_first])
def test_the_first_node_of_a_key_is_kept(walk):
    assert walk(["Zlib", "zlib"], lambda name: ["ZLIB"], key=str.lower) == ["Zlib"]


def test_a_level_can_be_fetched_before_its_needs_are_read():
    fetched = {}
    for level in levels(["app"], fetched.__getitem__):
        fetched |= {name: DIAMOND[name] for name in level}
    assert fetched == DIAMOND
