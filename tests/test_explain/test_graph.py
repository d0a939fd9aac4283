import subprocess

from store.explain.draw_graph import tree_lines
from store.explain.graph import graph_of, why


def names(chains):
    return [" ".join(link.name for link in chain) for chain in chains.chains]


def test_why_gives_run_time_chains_first(planned):
    assert planned.store("why", "app", "deep").stdout.splitlines() == [
        "app -> left -> middle -> deep",
        "app -> right -> middle -> deep",
        "app -(build)-> tool -> deep",
    ]
    fewer = planned.call(why, "app", needed="deep@1.0", most=1)
    assert (fewer.count, names(fewer)) == (3, ["app left middle deep"])
    assert planned.store("why", "left", "right", code=1).stdout == "left does not need right\n"
    assert "did you mean deep" in planned.store("why", "app", "deap", code=2).stderr


def test_why_finds_a_package_inside_an_import(planned):
    found = planned.call(why, "py3-torch-rocm", needed="librocblas-dev")
    assert found.count > 1
    assert {chain[-1].name for chain in found.chains} == {"rocblas"}


def test_a_store_path_needs_no_recipes(stack):
    found = stack.call(why, stack.app.location, needed="deep", settings={"recipes": ()})
    assert names(found) == names(stack.call(why, "app", needed="deep"))
    assert list(tree_lines(stack.call(graph_of, stack.app.location))) == [
        "app 1.0 (2 B)",
        "├─ left 1.0 (0 B)",
        "│  └─ middle 1.0 (0 B)",
        "│     └─ deep 1.0 (7 B)",
        "└─ right 1.0 (0 B)",
        "   └─ middle 1.0 (0 B) ...",
    ]


def test_graphviz_reads_the_graph(planned):
    text = planned.store("graph", "app", "--build", "--dot").stdout
    drawn = subprocess.check_output(["dot", "-Tplain"], input=text, text=True).splitlines()
    assert sum(line.startswith("node") for line in drawn) == 8
    assert sum(line.startswith("edge") and "dashed" not in line for line in drawn) == 7
