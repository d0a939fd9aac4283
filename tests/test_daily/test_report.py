"""The Markdown for a pull request, as a Markdown parser reads it."""

import shutil
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from store import api
from tests.support.driver import write_files

MARKUP = "a|b `c` @someone <img src=x> [d](e) \\|"


def rendered(text):
    html = MarkdownIt("commonmark").enable("table").render(text)
    return ElementTree.fromstring(f"<page>{html}</page>")


def rows_of(page):
    rows = [["".join(cell.itertext()) for cell in row] for row in page.findall("table/tbody/tr")]
    return {name: rest for name, *rest in rows}


@pytest.fixture
def main(new_store, project, tmp_path_factory):
    """A store, and a checkout of the project as it was before the test changes it."""
    store = new_store("shell")
    store.env["STORE_RECIPES"] = ""
    store.recipe("lib", "head -c 1000 /dev/zero >$out/lib.data")
    store.recipe("app", "echo 1 >$out/app", requires=["lib"])
    for name in ("tool", "gone", "still"):
        store.recipe(name, f"echo 1 >$out/{name}")
    store.recipe("top", "echo 1 >$out/top", requires=["tool"])
    write_project(project, "app", "top", "gone", "still")
    other = tmp_path_factory.mktemp("main")
    shutil.copytree(store.recipes, other / "recipes")
    shutil.copy(project / "store.toml", other)
    return store, other


def write_project(directory, *names):
    write_files(directory, {"store.toml": f'recipes = ["recipes"]\npackages = {list(names)}'})


def test_it_says_what_was_rebuilt_and_why_and_how_sizes_changed(main, project):
    store, other = main
    store.recipe("lib", "head -c 5000 /dev/zero >$out/lib.data")
    store.recipe("tool", "echo 1 >$out/tool", toml=f"build.environment.A = '{MARKUP}'\n#")
    file = store.recipes / "tool/recipe.toml"
    file.write_text(file.read_text().replace("[build]\nscript", "build.script"))
    write_project(project, "app", "top", "still")
    text = store("report", "--against", other).stdout
    page = rendered(text)
    why = f"changed: build.environment.A: (none) -> {MARKUP}"
    assert rows_of(page) == {
        "lib": ["1.0", "built", "5.0 kB (+4.0 kB)", "changed: build.script"],
        "app": ["1.0", "built", "2 B (same files)", "changed in lib: build.script"],
        "tool": ["1.0", "built", "2 B (same files)", why],
        "top": ["1.0", "reused", "2 B (same files)", "changed in tool: build.environment.A"],
        "gone": ["1.0", "removed", "0 B (-2 B)", ""],
    }
    assert "The whole is 5.0 kB in 5 packages, and was 1.0 kB in 6 (+4.0 kB)." in text
    assert "+head -c 5000" in text and "changed lib.data (+4.0 kB)" in text
    assert not page.findall(".//img") + page.findall(".//a")
    assert store("report", "--against", other).stdout == text
    assert "removed gone" in store("diff", other).stdout


def test_a_failure_is_reported_with_the_rest_and_its_log_stays_text(main):
    store, _ = main
    store("realise")
    store.recipe("lib", "echo '``` <img src=x> error: no luck'; exit 3")
    store.recipe("still", "echo 22 >$out/still")
    page = rendered(store("report", code=1).stdout)
    outcomes = [(name, row[1]) for name, row in rows_of(page).items()]
    assert outcomes == [("lib", "failed"), ("app", "skipped"), ("still", "built")]
    assert page.find("h2").text == "Build failed" and not page.findall(".//img")
    assert "``` <img src=x> error: no luck" in page.find("pre/code").text
    assert "no luck" in store("log").stdout
    assert "lib: entering the kept build" in store("shell", "--", "true").stderr
    store.recipe("lib", requires=["absent"])
    assert "absent" in rendered(store("report", code=2).stdout).find("pre/code").text


def test_a_published_area_can_be_the_earlier_side_and_a_broken_checkout_cannot(main, project):
    store, other = main
    store("publish", "--to", area := project / "area", "--view", "main")
    store.recipe("lib", "head -c 5000 /dev/zero >$out/lib.data")
    assert list(rows_of(rendered(store("report", "app", "--against", area).stdout))) == [
        "lib",
        "app",
    ]
    (other / "recipes/lib/recipe.toml").write_text("broken")
    done = store("report", "--against", other)
    assert "is not compared with" in done.stderr and done.stdout.startswith("## Build passed")
    assert "may lack some changes" in done.stdout and "recipe.toml" in done.stdout


def test_a_long_report_fits_into_a_comment():
    packages = [
        api.Reviewed(f"p{n}", "1", "failed", "x" * 999, error="y" * 9999) for n in range(999)
    ]
    text = api.report_markdown(api.Review("", packages, None, None))
    assert len(text) < 65_536
    assert f"{999 - len(rows_of(rendered(text)))} more are left out" in text
