"""Which variants may be built against which."""

import random

from derivations.errors import InputError

BACKENDS = ["cpu", "cuda", "rocm"]


def invent(chance):
    """For each package: its backend and what it is a variant of, its requires, and its tools."""
    graph = []
    for number in range(7):
        variant = (chance.choice(BACKENDS), chance.choice("ab")) if chance.random() < 0.6 else None
        picks = [n for n in range(number) if chance.random() < 0.4]
        tools = [n for n in picks if chance.random() < 0.3]
        graph.append((variant, [n for n in picks if n not in tools], tools))
    return graph


def is_sound(graph, number):
    """The rule as the manual gives it, with no thought for speed."""

    def at_run_time(n):
        return {n}.union(*map(at_run_time, graph[n][1]))

    variant, requires, tools = graph[number]
    seen = {graph[n][0] for need in requires + tools for n in at_run_time(need)} - {None}
    own = not variant or all(of == variant[1] or (variant[0], of) in seen for _, of in seen)
    return own and all(is_sound(graph, need) for need in requires + tools)


def test_planning_refuses_just_the_graphs_that_mix_backends(recipes):
    chance, verdicts = random.Random(0), []
    for _ in range(100):
        for number, (variant, requires, tools) in enumerate(graph := invent(chance)):
            text = f"requires = {[f'p{n}' for n in requires]}\nbare = true\n"
            text += f"build-requires = {[f'p{n}' for n in tools]}\n"
            if variant:
                text += 'backend = {{ name = "{}", variant-of = "{}" }}'.format(*variant)
            recipes.add(f"p{number}", text)
        try:
            verdicts.append(bool(recipes.step("p6")))
        except InputError as error:
            assert error.reason == "backend-mix"
            verdicts.append(False)
        assert verdicts[-1] == is_sound(graph, 6), graph
    assert 20 < sum(verdicts) < 80
