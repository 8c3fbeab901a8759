"""The call tree's passes, against the same questions asked of each whole stack."""

import copy
import gc
import json
import pickle
import random
import weakref
from collections import Counter
from dataclasses import asdict, replace

import pytest

import jitprof
from jitprof.model.call_tree import ROOT, Base, CallTree
from jitprof.model.profile import Profile
from support.profiles import numba_script
from support.recordings import VERSION_2


@pytest.fixture(params=range(5))
def tree(request):
    """Its frames are letters."""
    chance, tree = random.Random(request.param), CallTree()
    for _ in range(300):
        tree.child(chance.randrange(len(tree.parents)), chance.choice("abcde"))
    return tree


def stacks_of(tree):
    """Leaves come first, so that a lazy pass has to walk up."""
    return [(node, "".join(tree.path(node))) for node in reversed(range(len(tree.parents)))]


def test_equal_paths_share_a_node_that_comes_after_its_parent(tree):
    for node, stack in stacks_of(tree):
        assert tree.add(stack) == node
        assert tree.parents[node] == tree.add(stack[:-1]) < max(node, 1)


def test_the_searches_find_the_last_and_the_first_frame_of_each_stack(tree):
    last, first = tree.innermost("a".__eq__), tree.outermost("a".__eq__, below="b".__eq__)
    for node, stack in stacks_of(tree):
        assert last[node] == tree.add(stack[: stack.rfind("a") + 1])
        assert first[node] == tree.add(stack[: stack.find("a", stack.rfind("b") + 1) + 1])


def test_rewriting_changes_and_drops_the_frames_of_each_stack(tree):
    other = CallTree()
    rewritten = tree.rewrite(other, {"a": "A", "b": "A", "c": "c"}.get, under=other.add("/"))
    without = tree.without("a".__eq__)
    for node, stack in stacks_of(tree):
        expected = stack.translate(str.maketrans("ab", "AA", "de"))
        assert "".join(other.path(rewritten[node])) == f"/{expected}"
        assert "".join(tree.path(without[node])) == stack.replace("a", "")


def test_a_transducer_edits_each_stack_as_its_states_say(tree):
    def step(is_upper, letter):
        edits = {
            "a": (not is_upper, Base.CALLER, ""),
            "b": (is_upper, Base.CALLERS_CALLER, "bb"),
            "c": (False, Base.START, "c"),
        }
        return edits.get(letter, (is_upper, Base.CALLER, letter.upper() if is_upper else letter))

    other = CallTree()
    machine = tree.transduce(other, False, step)
    for node, stack in stacks_of(tree):
        state, expected = False, ""
        for letter in stack:
            state, base, added = step(state, letter)
            expected = (expected, expected[:-1], "")[base] + added
        assert ("".join(other.path(machine.nodes[node])), machine.state(node)) == (expected, state)


def test_a_transducer_can_go_on_from_what_another_pass_gives(tree):
    def step(_, letter):
        return (None, Base.ANCHOR, "") if letter == "b" else (None, Base.CALLER, letter)

    nodes = tree.transduce(tree, None, step, tree.without("a".__eq__)).nodes
    for node, stack in stacks_of(tree):
        before, last, after = stack.rpartition("b")
        assert "".join(tree.path(nodes[node])) == before.replace("a", "") + last + after


def test_a_pass_asks_about_each_frame_once_and_passes_an_exception_on(tree):
    asked = []
    list(tree.without(asked.append))
    assert sorted(asked) == list("abcde")
    for failing in tree.without(int), tree.innermost(int), tree.outermost(int):
        with pytest.raises(ValueError, match="invalid literal"):
            failing[1]


@pytest.mark.parametrize("node", [-1, 10**6, 2**32 + 1])
def test_a_node_that_the_tree_lacks_is_refused(tree, node):
    for ask in (
        *(tree.path, tree.parents.__getitem__, tree.without(bool).__getitem__),
        lambda x: tree.child(x, "a"),
        lambda x: tree.totals([(x, 1)], str),
        lambda x: tree.depth_first([x]),
    ):
        with pytest.raises(IndexError):
            ask(node)


def test_totals_count_a_recursive_key_once_for_each_stack_in_order_of_appearance(tree):
    sampled = stacks_of(tree)[::3] * 2
    own, by_frame, by_node = Counter(), Counter(), Counter()
    for node, stack in sampled:
        own[stack[-1:]] += node
        by_frame.update(dict.fromkeys(stack.replace("e", ""), node))
        by_node.update({tree.add(stack[:end]): node for end in range(len(stack) + 1)})
    weights = [(node, node) for node, _ in sampled]
    totals = tree.totals(weights, lambda letter: letter.strip("e") or None)
    assert list(totals.items()) == [(x, (own[x], total)) for x, total in by_frame.items()]
    assert list(tree.subtree_totals(weights)) == [by_node[x] for x in range(len(tree.parents))]


def test_depth_first_order_is_that_of_the_sorted_stacks(tree):
    leaves = [node for node, _ in stacks_of(tree)[::4]]
    order = tree.depth_first(leaves, tree.frames.__getitem__)
    paths = list(map(tree.path, order.nodes))
    assert paths == sorted({x[:n] for x in map(tree.path, leaves) for n in range(len(x) + 1)})
    assert [paths[at] for at in order.parents] == [path[:-1] for path in paths]
    assert [order.nodes[at] for at in order.leaves] == leaves
    assert list(order.numbers[1:]) == [tree.number(path[-1]) for path in paths[1:]]
    assert list(tree.path_sums(leaves, ord)) == [sum(map(ord, tree.path(x))) for x in leaves]


def test_a_tree_and_its_passes_are_freed(tree):
    def used():
        other = pickle.loads(pickle.dumps(tree))
        assert stacks_of(other) == stacks_of(tree)
        assert other.derived(lambda own: own.rewrite(own, str.upper))[5]
        return weakref.ref(other)

    reference = used()
    gc.collect()
    assert reference() is None


def test_a_tree_tells_whether_it_has_a_frame_even_after_it_has_grown(tree):
    assert not tree.has("z".__eq__)
    tree.child(ROOT, "z")
    assert all(tree.has(letter.__eq__) for letter in {*tree.frames} - {None})


def test_rewriting_keeps_a_frame_that_is_false():
    tree, other = CallTree(), CallTree()
    leaf = tree.add("abc")
    assert other.path(tree.rewrite(other, {"a": 0, "c": ""}.get)[leaf]) == (0, "")


def test_ranking_functions_leaves_the_shared_tree_alone_so_that_any_thread_may_ask():
    profile = jitprof.load(VERSION_2)
    size = len(profile._tree.parents)
    assert profile.functions
    assert len(profile._tree.parents) == size


def test_no_pass_recurses():
    tree = CallTree()
    leaf = tree.add("ab" * 10_000)
    assert tree.path_sums([leaf], len)[0] == len(tree.path(leaf)) == 20_000
    assert tree.innermost("c".__eq__)[leaf] == ROOT
    assert tree.path(tree.without("a".__eq__)[leaf]) == ("b",) * 10_000
    assert tree.totals([(leaf, 3)], str) == {"a": (0, 3), "b": (3, 3)}


def test_stacks_are_values_whatever_tree_they_are_in():
    one, other = jitprof.load(VERSION_2), jitprof.load(VERSION_2)
    stacks = one.stacks
    assert one._tree is not other._tree
    assert stacks == other.stacks == copy.deepcopy(stacks) == pickle.loads(pickle.dumps(stacks))
    assert set(stacks) == set(other.stacks)
    assert stacks[0] != stacks[0]._moved(one._tree, one._tree.parents[stacks[0]._node])
    assert replace(stacks[0], samples=0).frames == stacks[0].frames
    assert repr(stacks[0]).startswith("Stack(frames=(Frame(")


def test_rows_are_dataclasses_of_their_documented_fields():
    stack = jitprof.load(VERSION_2).stacks[0]
    fields = json.loads(json.dumps(asdict(stack)))
    assert [each["name"] for each in fields.pop("frames")] == [each.name for each in stack.frames]
    assert jitprof.Stack(stack.frames, **fields) == stack
    assert replace(stack, frames=stack.frames[:1])._leaf == stack.frames[0]


def test_a_profile_may_be_made_of_the_stacks_of_several():
    parts = numba_script(), jitprof.load(VERSION_2)
    mixed = Profile(tuple(stack for part in parts for stack in part.stacks))
    names = {each.name for part in parts for each in part.functions}
    assert {each.name for each in mixed.functions} == names
