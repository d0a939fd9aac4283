import os
import shutil
import time

import pytest

from derivations.errors import Error
from store.objects.published_area import problems, read_area
from store.publish.atomic_changes import Editor
from tests.support.driver import output_of, write_files
from tests.support.killing import listing


@pytest.fixture
def base(site, built, tmp_path):
    site.publish(tmp_path / "base", built.old, view="main")
    return tmp_path / "base"


def test_old_versions_go_with_the_paths_that_only_they_use(site, built, base):
    site.publish(base, built.new, view="main")
    before = listing(base)
    assert not site.retire(base, keep=2).releases
    forecast = site.json("retire", "--from", base, "--keep", "1", "--dry-run")
    assert forecast["paths"] == [built.old] and listing(base) == before
    assert f"removed {base}/{built.old}\n" in site("retire", "--from", base, "--keep", "1").stdout
    assert not (base / built.old).exists() and len(os.listdir(base / ".versions")) == 1
    assert output_of(base / "views/main/bin/greet") == "hello new" and not problems(base)


def test_age_counts_from_when_a_version_was_replaced(site, built, base, monkeypatch):
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 1000)
    site.publish(base, built.new, view="main")
    assert not site.retire(base, older_than=500).releases
    monkeypatch.setattr(time, "time", lambda: now + 1600)
    assert site.retire(base, older_than=500).paths == [built.old]
    assert not site.retire(base, older_than=0).releases


def test_by_name_and_all(site, built, base):
    site.publish(base, built.old, view="twin")
    site.publish(base, built.new)
    with pytest.raises(Error) as error:
        site.retire(base, "twin", "mian")
    assert error.value.hint == "did you mean main?"
    assert not site.retire(base, "main").paths and not (base / "views/main").is_symlink()
    assert output_of(base / "views/twin/bin/greet") == "hello old"
    assert site.retire(base, "greet@1.0").paths == [built.new]
    with pytest.raises(Error, match="not clear what to retire"):
        site.retire(base)
    assert site.retire(base, everything=True).paths == [built.old, built.lib]
    assert not base.exists()


def test_the_end_of_an_area_leaves_what_is_not_ours(site, base):
    (base / "README").write_text("ours")
    site.retire(base, "main")
    assert os.listdir(base) == ["README"]


def test_a_folder_that_is_no_area_is_left(site):
    with pytest.raises(Error, match="is no published area"):
        site.retire(site.recipes, everything=True)


def test_a_test_area_holds_what_changed_and_keeps_its_baseline(site, built, base, area):
    site.publish(area, built.new, view="pr", over=[base])
    assert [str(p.relative_to(area)) for p in area.glob("el8*/*/*/*")] == [built.new]
    assert os.readlink(area / built.new / ".store/deps/greeting") == f"{base}/{built.lib}"
    assert output_of(area / "views/pr/bin/greet") == "hello new"
    # Its links decide, also when the baseline is not named again.
    assert not site.publish(area, built.new, view="pr").changed

    before = listing(base)
    refusal = site("retire", "--from", base, "--all", code=1).stderr
    assert f"in the area {area} uses {built.lib}" in refusal and listing(base) == before
    site.retire(area, "pr")
    assert built.lib in site.retire(base, everything=True).paths


def test_an_area_that_cannot_be_read_counts_until_it_is_forgotten(site, built, base, area):
    site.publish(area, built.new, over=[base])
    shutil.rmtree(area)
    with pytest.raises(Error) as error:
        site.retire(base, "main")
    assert error.value.hint.endswith(f"--forget {area}")
    assert built.lib in site.retire(base, "main", gone=[str(area)]).paths
    assert not os.listdir(site.root / ".store/areas")


def test_another_publishers_areas_can_be_named(site, built, base, tmp_path):
    site.publish(tmp_path / "prs/7", built.new, over=[base])
    shutil.rmtree(site.root / ".store/areas")
    with pytest.raises(Error, match="prs/7 uses"):
        site.retire(base, "main", used_by=[f"{tmp_path}/prs"])
    with pytest.raises(Error, match="is no area and holds none"):
        site.retire(base, "main", used_by=[f"{tmp_path}/typo"])


def test_a_test_areas_paths_can_join_its_baseline(site, built, base, area, empty_store):
    site.publish(area, built.new, over=[base])
    site.root = empty_store.root
    site.publish(base, built.new, view="main", over=[area])
    shutil.rmtree(area)
    assert output_of(base / "views/main/bin/greet") == "hello new"
    assert not read_area(base).baselines


@pytest.mark.parametrize("named", [["base"], []], ids=["over it", "with no record of it"])
def test_a_test_area_that_shares_nothing_joins_its_baseline_too(site, built, tmp_path, named):
    base, area = tmp_path / "base", tmp_path / "area"
    site.publish(base, added(site, "other"))
    site.publish(area, built.new, over=[tmp_path / name for name in named])
    site.publish(base, built.new, view="main", over=[area])
    shutil.rmtree(area)
    assert output_of(base / "views/main/bin/greet") == "hello new"
    assert not read_area(base).baselines


def test_a_baseline_that_has_a_baseline_links_to_none_of_its_test_areas(site, built, tmp_path):
    tools, week, first, second = (tmp_path / name for name in ("tools", "week", "1", "2"))
    site.publish(tools, built.lib)
    site.publish(week, built.old, over=[tools])
    site.publish(first, one := added(site, "one"), over=[week])
    site.publish(second, two := added(site, "two"), over=[first])
    site.publish(week, one, two, over=[first, second])
    assert read_area(week).baselines == [str(tools)]
    assert (week / one).is_dir() and (week / two).is_dir()


@pytest.mark.parametrize("named", [["tools"], []], ids=["over its baseline", "over nothing"])
def test_a_baseline_that_has_a_baseline_outlives_a_test_area_that_does_not_name_it(
    site, built, tmp_path, named
):
    tools, week, area = (tmp_path / name for name in ("tools", "week", "area"))
    site.publish(tools, built.lib)
    site.publish(week, built.old, over=[tools])
    site.publish(area, built.new, over=[tmp_path / name for name in named])
    site.publish(week, built.new, view="main", over=[area, tools])
    shutil.rmtree(area)
    assert output_of(week / "views/main/bin/greet") == "hello new"
    assert read_area(week).baselines == [str(tools)]


def test_a_test_area_can_use_its_baseline_later_and_copies_from_any_other(
    site, built, base, area, empty_store, tmp_path
):
    site.publish(area, added(site, "one"), over=[base])
    assert "copied" not in site("publish", built.new, "--to", area, "--reference", base).stderr
    site.publish(later := tmp_path / "later", two := added(site, "two"))
    said = empty_store("publish", later / two, "--to", area, "--reference", later).stderr
    assert f"{later} is not a baseline of {area}, so its store paths are copied" in said
    assert read_area(area).baselines == [str(base)] and (area / two).is_dir()


def added(site, name):
    """Return a new store path that needs no other."""
    data = write_files(site.recipes.parent / f"data-{name}", {name: name})
    location = site("add", data, "--name", name, "--version", "1").stdout.strip()
    return os.path.relpath(location, site.root)


@pytest.mark.parametrize("name", ["area", ".hidden"])
def test_an_area_beside_the_baseline_is_seen_from_any_store(site, built, base, name):
    site.publish(area := base.with_name(name), built.new, over=[base])
    shutil.rmtree(site.root / ".store/areas")
    with pytest.raises(Error, match=f"in the area {area} uses"):
        site.retire(base, "main")


@pytest.mark.parametrize("is_remembered", [True, False])
def test_an_area_with_a_damaged_record_stops_a_retirement(site, built, base, area, is_remembered):
    site.publish(area, built.new, over=[base])
    if not is_remembered:
        shutil.rmtree(site.root / ".store/areas")
    (area / ".store/area.json").unlink()
    (area / ".store/area.json").write_text("{")
    before = listing(base)
    with pytest.raises(Error, match=f"not known whether an area at {area} uses"):
        site.retire(base, "main")
    assert listing(base) == before
    assert built.lib in site.retire(base, "main", gone=[str(area)]).paths


def test_a_record_that_is_behind_its_views_stops_a_retirement(site, built, area):
    site.publish(area, built.old, view="first")
    earlier = (record := area / ".store/area.json").read_bytes()
    site.publish(area, built.new, view="second")
    record.unlink()
    record.write_bytes(earlier)
    with pytest.raises(Error, match="lacks the version that views/second leads to"):
        site.retire(area, "first")
    assert output_of(area / "views/second/bin/greet") == "hello new"


@pytest.mark.parametrize("over_it", [False, True], ids=["to it", "over it"])
def test_a_publish_waits_for_a_retirement(site, built, base, area, monkeypatch, over_it):
    site.publish(base, built.lib)
    remove, started = Editor.remove, []
    words = ["--to", area, "--reference", base] if over_it else ["--to", base]

    def remove_beside_a_publish(editor, name):
        if name == built.old:
            # As a retirement leaves a path halfway, where it cannot rename it.
            (base / name / ".store/tree.msgpack").unlink()
            started.append(site.start("publish", built.old, "--view", "again", *words))
            assert "another command is changing" in started[0].stderr.readline()
        remove(editor, name)

    monkeypatch.setattr(Editor, "remove", remove_beside_a_publish)
    site.retire(base, "main")
    said = started[0].communicate()
    assert started[0].returncode == 0, said
    assert output_of((area if over_it else base) / "views/again/bin/greet") == "hello old"
