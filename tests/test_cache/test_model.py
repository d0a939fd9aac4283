"""The real commands against a model of names, releases and what must be kept.

The model knows the true order of pushes. The commands get skewed clocks, changing keys, and
objects that cannot be read. It uses only the public API, so that it also runs on earlier releases.
"""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from derivations.errors import Error
from store import api
from store.base import disk
from tests.support.caches import DAY, clock
from tests.support.driver import Driver, write_files

AGE = 30 * DAY
SKEW = 300
# Each release's name and version, and the release that it requires.
RELEASES = [
    ("lib", "1", None),
    ("lib", "2", None),
    ("lib", "3", None),
    ("app", "1", 0),
    ("app", "2", 1),
]
releases = st.integers(0, len(RELEASES) - 1)
caches = st.integers(0, 1)
skews = st.sampled_from([0, SKEW, -SKEW])


def closure(chosen):
    return {*chosen, *(RELEASES[release][2] for release in chosen)} - {None}


class Push(NamedTuple):
    """`after` has all the pushes of that name which its cache knew."""

    number: int
    release: int
    time: int
    after: frozenset


class Cache:
    """The model of a cache."""

    def __init__(self):
        self.pushes, self.held = {}, set()

    def of(self, name):
        return [push for push in self.pushes.values() if RELEASES[push.release][0] == name]

    def last(self, name):
        own = self.of(name)
        return [push for push in own if not any(push.number in other.after for other in own)]

    def meanings(self, name):
        return {push.release for push in self.last(name)}

    def must_keep(self, keep, since):
        def later(push):
            others = (other for other in self.pushes.values() if push.number in other.after)
            return ({other.release for other in others} & self.held) - {push.release}

        due = (p for p in self.pushes.values() if len(later(p)) < keep or p.time > since)
        return closure({push.release for push in due} & self.held)


class Machine(RuleBasedStateMachine):
    steps = 0

    def __init__(self, built, parent):
        super().__init__()
        self.top = Path(tempfile.mkdtemp(dir=parent))
        self.store = Driver(self.top / "store", self.top / "local", built.recipes.parent)
        shutil.copytree(built.root, self.store.root, copy_function=os.link, symlinks=True)
        self.urls = [str(self.top / name) for name in ("cache", "mirror")]
        self.caches = [Cache(), Cache()]
        self.keys = [self.new_key()]
        self.now = self.count = 0
        self.views = []
        with self.store.context() as context:
            self.paths = [api.path(context, self.request(n))[0].path for n in range(len(RELEASES))]

    def teardown(self):
        disk.remove_tree(str(self.top))

    def new_key(self):
        api.keygen(file := str(self.top / os.urandom(4).hex()))
        return file

    def request(self, release):
        return api.Request(["@".join(RELEASES[release][:2])])

    def release_at(self, path):
        return next(
            n for n, own in enumerate(self.paths) if own.endswith("/".join(path.split("/")[-4:]))
        )

    @contextlib.contextmanager
    def command(self, skew=0, store=None):
        with clock(self.now + skew), (store or self.store).context() as context:
            yield context

    @property
    def trust(self):
        return [f"{self.keys[-1]}.pub"]

    def realise(self, context, release):
        """Gathering a package needs no sandbox, so what gc took is soon made again."""
        api.realise(context, self.request(release))

    def check_step(self):
        Machine.steps += 1

    @rule(release=releases, cache=caches, skew=skews, with_tools=st.booleans())
    def push(self, release, cache, skew, with_tools):
        with self.command(skew) as context:
            self.realise(context, release)
            words = (self.request(release), self.urls[cache], self.keys[-1])
            sent = api.push(context, *words, build_requires=with_tools).bytes_sent
        model, name = self.caches[cache], RELEASES[release][0]
        last = model.last(name)
        # A push that repeats the last one of the same day may write nothing, and is then no event.
        is_repeat = [(push.release, push.time) for push in last] == [(release, self.now)]
        if sent or not is_repeat:
            self.count += 1
            after = frozenset(push.number for push in model.of(name))
            model.pushes[self.count] = Push(self.count, release, self.now, after)
        model.held |= closure([release])
        self.check(cache)

    @rule(source=caches, skew=skews)
    def copy(self, source, skew):
        theirs, ours = self.caches[source], self.caches[1 - source]
        if theirs.held:
            with self.command(skew) as context:
                done = api.cache_copy(
                    context, self.urls[source], self.urls[1 - source], trust=self.trust
                )
            assert done.problems == []
            ours.pushes |= theirs.pushes
            ours.held |= theirs.held
        self.check(1 - source)

    @rule(cache=caches, keep=st.sampled_from([None, 1, 2]), skew=skews)
    def prune(self, cache, keep, skew):
        if (model := self.caches[cache]).held:
            with self.command(skew) as context:
                retention = api.Retention(keep=keep)
                done = api.cache_prune(context, self.urls[cache], retention, self.trust)
            wanted = model.must_keep(keep or 1, float("inf") if keep else self.now - AGE)
            model.held = set(map(self.release_at, done.kept))
            assert wanted <= model.held, "a prune deleted what it had to keep"
            assert wanted == model.held, "a prune kept what was due"
        self.check(cache)

    @rule()
    def change_keys(self):
        key = self.new_key()
        with self.command() as context:
            for url, model in zip(self.urls, self.caches, strict=True):
                if model.held:
                    api.cache_copy(context, url, url, trust=self.trust, key=key)
        self.keys.append(key)
        self.check(0, 1)

    @rule()
    def wait_forty_days(self):
        self.now += 40 * DAY
        self.check_step()

    @rule(cache=caches, choice=st.integers(0, 99), fault=st.sampled_from(["cut", "link", "absent"]))
    def prune_and_copy_with_an_unreadable_record(self, cache, choice, fault):
        top, model = Path(self.urls[cache]), self.caches[cache]
        last = {release for name in ("lib", "app") for release in model.meanings(name)}
        if chosen := sorted(last if fault == "absent" else model.held):
            release = chosen[choice % len(chosen)]
            folder = top / "paths" / self.paths[release].removeprefix(f"{self.store.root}/")
            records = {file: file.read_bytes() for file in folder.glob("*.json")}
            for file, data in records.items():
                file.unlink()
                if fault == "cut":
                    file.write_bytes(data[:-9])
                elif fault == "link":
                    file.symlink_to("unmounted")
            before = sorted(top.rglob("*"))
            with self.command() as context:
                with pytest.raises(Error):
                    api.cache_prune(context, str(top), api.Retention(keep=1), self.trust)
                assert sorted(top.rglob("*")) == before
                with contextlib.suppress(Error):
                    copy = str(self.top / os.urandom(4).hex())
                    assert api.cache_copy(context, str(top), copy, trust=self.trust).problems
            for file, data in records.items():
                file.unlink(missing_ok=True)
                file.write_bytes(data)
        self.check_step()

    @rule(release=releases, skew=skews)
    def publish(self, release, skew):
        with self.command(skew) as context:
            area = api.Destination(context, str(self.top / "area"))
            api.publish(context, self.request(release), area, "main")
        self.views = [*(other for other in self.views if other != release), release]
        self.check_area()

    @precondition(lambda self: self.views)
    @rule(keep=st.integers(1, 2), skew=skews)
    def retire(self, keep, skew):
        with self.command(skew) as context:
            api.retire(api.Destination(context, str(self.top / "area")), api.Selection(keep=keep))
        self.views = self.views[-keep:]
        self.check_area()

    @rule(kept=st.sets(releases, min_size=1, max_size=2), skew=skews)
    def root_and_collect(self, kept, skew):
        with self.command() as context:
            for release in kept:
                self.realise(context, release)
            api.add_roots(context, api.Request([self.paths[n] for n in sorted(kept)]), "kept")
        with self.command(SKEW * 2 + skew) as context:
            api.gc(context, api.Limits(older_than=0))
        assert {n for n, path in enumerate(self.paths) if os.path.isdir(path)} == closure(kept)
        self.check_step()

    def check_area(self):
        area = self.top / "area"
        assert {self.release_at(str(path)) for path in area.glob("el8*/*/*/*")} == closure(
            self.views
        )
        name, version, _ = RELEASES[self.views[-1]]
        assert (area / "views/main/modulefiles" / name / version).exists()
        self.check_step()

    def check(self, *numbers):
        """A machine that has nothing pulls each name."""
        for number in numbers:
            model = self.caches[number]
            for name in (name for name in ("lib", "app") if model.of(name)):
                puller = Driver(self.top / "puller", self.top / "local", self.top / "no recipes")
                try:
                    with self.command(store=puller) as context:
                        done = api.pull(
                            context, api.Request([name]), [self.urls[number]], self.trust
                        )
                    assert {self.release_at(done.paths[0])} == model.meanings(name), "a wrong name"
                except Error as error:
                    assert error.reason == "forked-name" and len(model.meanings(name)) > 1, error
                disk.remove_tree(str(puller.root))
        self.check_step()


@pytest.fixture
def machine(tmp_path):
    built = Driver(tmp_path / "built", tmp_path / "local", tmp_path)
    recipes = {f"{name}.toml": f'name = "{name}"\nversion = "1"\n' for name, _, _ in RELEASES}
    for name, version, needs in RELEASES:
        requires = [] if needs is None else ["@".join(RELEASES[needs][:2])]
        recipes[f"{name}.toml"] += f"[versions.{version}]\nrequires = {requires}\n"
    write_files(built.recipes, recipes)
    for name, version, _ in RELEASES:
        built.realise(f"{name}@{version}")
    shutil.rmtree(built.root / ".store")
    Machine.steps = 0
    # Nothing here cuts the power, and syncing would take most of the time.
    with mock.patch("os.fsync"), mock.patch.object(disk, "sync_file_system"):
        yield lambda: Machine(built, tmp_path)


@pytest.mark.parametrize("steps", [300, pytest.param(10_000, marks=pytest.mark.large)])
def test_the_commands_agree_with_the_model(machine, steps):
    chosen = settings(
        max_examples=steps // 30,
        stateful_step_count=50,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    for number in range(100):
        run_state_machine_as_test(seed(number)(machine), settings=chosen)
        if Machine.steps >= steps:
            return
    pytest.fail(f"only {Machine.steps} steps were taken")
