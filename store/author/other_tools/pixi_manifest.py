"""Read one environment of pixi's manifest: a pixi.toml, or `[tool.pixi]` of a pyproject.toml."""

import json
import os
import re
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from typing import Any

import msgspec
from msgspec.structs import replace

from derivations.errors import InputError
from derivations.recipes.project_pin_tables import PinSpec, requirement_text
from derivations.recipes.python_names_and_markers import project_name
from derivations.recipes.read_toml_files import Table, convert, locate
from store.author.other_tools.conda_specs import add_channels, add_spec, bound_python, read_spec
from store.author.other_tools.parse_pip_requirement import read_requirement, with_absolute_path
from store.author.other_tools.pyproject import Keys, Place, Pyproject, add_sources_of, choose_parts
from store.author.other_tools.requested_packages import AskedPin, PackageList
from store.registries.conda.channels import subdir_of

_Specs = dict[str, str | Table]
# These describe the workspace, or how pixi itself works.
_IDLE_KEYS = {
    *("$schema", "tool", "package", "solve-group", "name", "version", "description", "authors"),
    *("license", "license-file", "readme", "homepage", "repository", "documentation", "preview"),
    *("requires-pixi", "s3-options", "conda-pypi-map", "build-variants", "build-variants-files"),
}
_OTHER_SYSTEMS = ("name", "platform", "unix", "macos", "osx", "windows")


class _Activation(Keys):
    scripts: list[str] = []
    env: dict[str, str] = {}


class _Channel(Keys):
    channel: str
    priority: int = 0


class _PypiOptions(Keys):
    index_url: str = ""
    extra_index_urls: list[str] = []
    find_links: list[dict[str, str]] = []
    no_binary: bool | list[str] = False


class _Pin(Place):
    version: str = "*"
    extras: list[str] = []
    env_markers: str = ""
    index: str = ""
    editable: bool = False


class _Target(Keys):
    dependencies: _Specs = {}
    host_dependencies: _Specs = {}
    build_dependencies: _Specs = {}
    constraints: _Specs = {}
    pypi_dependencies: dict[str, str | _Pin] = {}
    activation: _Activation = msgspec.field(default_factory=_Activation)
    dev: Table = {}
    tasks: Table = {}


class _Feature(_Target):
    channels: list[str | _Channel] = []
    platforms: list[str | Table] | None = None
    system_requirements: Table = {}
    pypi_options: Table = {}
    target: dict[str, _Target] = {}


class _Environment(_Feature):
    features: list[str] = []
    no_default_feature: bool = False


class _Manifest(_Feature):
    workspace: _Feature | None = None
    project: _Feature | None = None
    feature: dict[str, _Feature] = {}
    environments: dict[str, list[str] | _Environment] = {}


class _Tools(Keys):
    pixi: _Manifest


class _Pyproject(Keys):
    tool: _Tools


def is_pixi_manifest(table: Table) -> bool:
    """Return whether the TOML `table` has pixi's workspace, at its top or under `[tool.pixi]`."""
    for own in (table, _below(table, "tool", "pixi")):
        if "workspace" in own or "channels" in _below(own, "project"):
            return True
    return False


def read_pixi(found: PackageList, path: str, table: Table, chosen: Collection[str]) -> None:
    """Add the default environment, or the environments in `chosen`, and the features there."""
    _Reader(found, path, table).read(chosen)


def _below(table: Any, *keys: str) -> Table:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table if isinstance(table, dict) else {}


class _Reader:
    def __init__(self, found: PackageList, path: str, table: Table) -> None:
        self._found, self._path, self._table = found, path, table
        self._directory = os.path.dirname(os.path.abspath(path))
        self._pyproject = None
        if inner := _below(table, "tool", "pixi"):
            self._pyproject, self._table = Pyproject(found, path, table), inner
            self._manifest = convert(table, _Pyproject, [path]).tool.pixi
        else:
            self._manifest = convert(table, _Manifest, [path])
        self._workspace = self._manifest.workspace or self._manifest.project or _Feature()
        self._subdir = self._platform_name = subdir_of(found.platform)
        self._tasks: Table = {}

    def read(self, chosen: Collection[str]) -> None:
        found, manifest, pyproject = self._found, self._manifest, self._pyproject
        environments = self._environments(chosen)
        names = [name for own in environments.values() for name in own.features]
        names = [n for n in dict.fromkeys(names) if n != "default"]
        has_default = any(not own.no_default_feature for own in environments.values())
        features: list[_Feature] = [*environments.values()]
        features += [manifest.feature[name] for name in names if name in manifest.feature]
        features += [manifest] if has_default else []
        self._name_other_keys(environments, names)
        self._read_platform(features)
        self._read_channels([*features, self._workspace])
        for feature in (self._workspace, *features):
            self._read_pypi_options(feature.pypi_options)
        if pyproject and has_default:
            pyproject.bound_python()
        # The first feature's variables win.
        for feature in reversed(features):
            self._read_feature(feature)
        if pyproject:
            pins = list(pyproject.dependencies()) if has_default else []
            for name in map(project_name, names):
                pins += pyproject.extra(name) if name in map(project_name, pyproject.extras) else []
                pins += pyproject.group(name) if name in map(project_name, pyproject.groups) else []
            for pin in pins:
                found.add_pin(pin)
        if self._tasks:
            tasks = f"the tasks {', '.join(self._tasks)}"
            found.leave_out(self._path, tasks, "give their commands to `store run`")

    def _environments(self, chosen: Collection[str]) -> dict[str, _Environment]:
        """Return the environments that are asked for. A feature that is asked for joins them."""
        manifest, pyproject = self._manifest, self._pyproject
        known = {"default": _Environment()} | {
            name: _Environment(features=own) if isinstance(own, list) else own
            for name, own in manifest.environments.items()
        }
        features = [
            *manifest.feature,
            *([*pyproject.extras, *pyproject.groups] if pyproject else []),
        ]
        spelt = {project_name(name) for name in (*features, "default")}
        usual = [] if any(name in known for name in chosen) else ["default"]
        more = [name for name in chosen if name in features and name not in known]
        used = {name for own in known.values() for name in own.features}
        parts = [*known, *(name for name in features if name not in used or name in more)]
        taken = choose_parts(self._found, self._path, parts, chosen, usual)
        environments = {
            name: known.get(name) or _Environment(features=[name], no_default_feature=True)
            for name in taken
        }
        for name, own in environments.items():
            for feature in own.features:
                if project_name(feature) not in spelt:
                    problem = (
                        f"{self._path}: the environment {name} has the unknown feature {feature}"
                    )
                    raise InputError("unknown-name", problem, "define it, or take it out")
        return environments

    def _name_other_keys(self, environments: Collection[str], features: Collection[str]) -> None:
        places: list[tuple[tuple[str, ...], type[Keys]]] = [((), _Manifest)]
        places += [((key,), _Feature) for key in ("workspace", "project")]
        places += [(("feature", name), _Feature) for name in features]
        places += [(("environments", name), _Environment) for name in environments]
        for keys, kind in places:
            table = _below(self._table, *keys)
            others = [k for k in table if k not in (*kind.__struct_encode_fields__, *_IDLE_KEYS)]
            self._found.leave_out_keys(self._path, others, "".join(f"{key}." for key in keys))

    def _read_platform(self, features: list[_Feature]) -> None:
        """Take the virtual packages of the first of the workspace's platforms that is ours."""
        listed = [{"name": p} if isinstance(p, str) else p for p in self._workspace.platforms or []]
        ours = [p for p in listed if p.get("platform", p.get("name")) == self._subdir]
        for feature in features:
            if feature.platforms is not None:
                ours = [
                    p
                    for p in ours
                    if p.get("name", self._subdir) in feature.platforms
                    or self._subdir in feature.platforms
                ]
        if listed and not ours:
            why = f"the environment is not meant for {self._subdir}, so it may not lock"
            self._found.leave_out(self._path, "platforms", why)
        self._platform_name = str(ours[0].get("name", self._subdir)) if ours else self._subdir
        for table in (*ours[:1], *(feature.system_requirements for feature in reversed(features))):
            for key, value in table.items():
                self._read_virtual(key.removeprefix("__"), value)

    def _read_virtual(self, key: str, value: Any) -> None:
        found = self._found
        if isinstance(value, dict):
            if "arch" in value:
                self._read_virtual("cuda_arch", value["arch"])
            value = value.get("driver", value.get("version", ""))
        if key in ("libc", "glibc"):
            if _numbers(str(value)) > _numbers(found.platform.glibc):
                why = f"{found.platform.name} has {found.platform.glibc}; see --platform"
                found.leave_out(self._path, f"glibc {value}", why)
        elif key not in _OTHER_SYSTEMS:
            found.virtual[f"__{key}"] = f"1={value}" if key == "archspec" else str(value)

    def _read_channels(self, features: list[_Feature]) -> None:
        given = (channel for feature in features for channel in feature.channels)
        channels = [_Channel(c) if isinstance(c, str) else c for c in given]
        channels.sort(key=lambda channel: -channel.priority)
        beside = [
            os.path.join(self._directory, c.channel) if c.channel[:1] == "." else c.channel
            for c in channels
        ]
        add_channels(self._found, self._path, beside)

    def _read_pypi_options(self, table: Table) -> None:
        found, said = self._found, f"{self._path} asks for an index in pypi-options"
        options = convert(table, _PypiOptions, [self._path])
        if options.index_url:
            found.demand("index", said, options.index_url)
        for url in options.extra_index_urls:
            found.demand("extra-index", said, url)
        for links in options.find_links:
            place = links.get("url") or os.path.join(self._directory, links.get("path", ""))
            found.demand("find-links", f"{self._path} asks for find-links", place)
        found.add_no_binary(options.no_binary)
        others = (key for key in table if key not in _PypiOptions.__struct_encode_fields__)
        found.leave_out_keys(self._path, others, "pypi-options.")

    def _read_feature(self, feature: _Feature) -> None:
        """Add a feature. What it says for our platform replaces what it says for all."""
        found = self._found
        ours = ("linux", "unix", self._subdir)
        targets = [
            feature,
            *(
                own
                for key, own in feature.target.items()
                if key in ours or fnmatchcase(self._platform_name, key)
            ),
        ]
        conda: _Specs = {}
        constraints: _Specs = {}
        pypi: dict[str, str | _Pin] = {}
        for target in targets:
            conda |= target.dependencies | target.host_dependencies | target.build_dependencies
            constraints |= target.constraints
            pypi |= target.pypi_dependencies
            self._tasks |= target.tasks
            self._read_activation(target.activation)
            found.leave_out_keys(self._path, target.dev, "dev.")
        for where, text in self._match_specs(conda):
            add_spec(found, where, text)
        for where, text in self._match_specs(constraints):
            name, spec = read_spec(found, where, text)
            if name == "python":
                bound_python(found, where, spec)
            else:
                found.conda_constraints.append(spec)
        for name, value in pypi.items():
            found.add_pin(pin := self._pin(name, value))
            # pixi reads uv's sources in every project but its own manifest.
            if not (self._pyproject and pin.spec.path == self._directory):
                add_sources_of(found, pin)

    def _read_activation(self, activation: _Activation) -> None:
        for script in activation.scripts:
            why = "put the variables that it sets under [environment]"
            self._found.leave_out(self._path, f"the activation script {script}", why)
        for name, text in activation.env.items():
            text = re.sub(r"\$(CONDA_PREFIX\b|\{CONDA_PREFIX\})", "$prefix", text)
            front = re.sub(rf":\$({re.escape(name)}|\{{{re.escape(name)}\}})$", "", text)
            if re.search(r"\$(?!prefix)|`", front):
                self._found.leave_out(self._path, f"the variable {name}", "it needs a shell")
            else:
                value = text if front == text else tuple(front.split(":"))
                self._found.add_variables(self._path, {name: value})

    def _match_specs(self, specs: _Specs) -> Iterator[tuple[str, str]]:
        """Yield where each of pixi's conda requirements stands, and its text as conda takes it."""
        for name, value in specs.items():
            where, keys = locate([self._path], name), _as_table(value)
            if keys.pop("workspace", False):
                if name not in self._workspace.dependencies:
                    problem = f"{where}: {name} is not under [workspace.dependencies]"
                    raise InputError("missing-key", problem, "add it there")
                keys = _as_table(self._workspace.dependencies[name]) | keys
            place = str(keys.get("url") or keys.get("path") or keys.get("git") or "")
            if place.endswith((".conda", ".tar.bz2")):
                digest = keys.get("sha256") or keys.get("md5")
                yield where, f"{place}#{digest}" if digest else place
            elif place:
                why = "pixi builds it from source, so give it a recipe with `store new`"
                self._found.leave_out(where, f"the package {name}", why)
                # So that no channel gives a namesake.
                self._found.conda_omit.append(name)
                if os.path.abspath(os.path.join(self._directory, place)) == self._directory:
                    needs = _below(self._table, "package", "run-dependencies")
                    yield from self._match_specs(
                        {n: v for n, v in needs.items() if "(" not in n and n != name}
                    )
            else:
                yield where, _match_spec(name, keys)

    def _pin(self, name: str, value: str | _Pin) -> AskedPin:
        given = _Pin(version=value) if isinstance(value, str) else value
        where = locate([self._path], name)
        asked = PinSpec(given.version.strip(), tuple(given.extras), given.env_markers)
        pin = read_requirement(self._found, where, requirement_text(name, asked), self._directory)
        index = given.index and self._found.name_of_index(where, given.index)
        spec = replace(given.applied_to(pin.spec), index=index, editable=given.editable)
        return pin._replace(spec=with_absolute_path(spec, self._directory))


def _as_table(value: str | Table) -> Table:
    return {"version": value} if isinstance(value, str) else dict(value)


def _match_spec(name: str, keys: Table) -> str:
    channel = f"{keys.pop('channel')}::" if "channel" in keys else ""
    version, build = keys.pop("version", "*"), keys.pop("build", "")
    text = (
        f"{name} {version} {build}".strip().removesuffix(" *") if version != "*" or build else name
    )
    more = [
        f"{'fn' if key == 'file-name' else key.replace('-', '_')}={_in_brackets(key, value)}"
        for key, value in keys.items()
    ]
    return channel + text + (f"[{','.join(more)}]" if more else "")


def _in_brackets(key: str, value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(str, value))}]"
    return json.dumps(_condition(value) if key == "when" else str(value))


def _condition(value: Any) -> str:
    """Return the text of pixi's key `when`, which may be a table."""
    if not isinstance(value, dict):
        return str(value)
    for key, word in (("all", " and "), ("any", " or ")):
        if key in value:
            return f"({word.join(map(_condition, value[key]))})"
    keys = dict(value)
    name = keys.pop("package", "")
    inner = ",".join(f"{key.replace('-', '_')}='{own}'" for key, own in keys.items())
    return f"{name}[{inner}]" if inner else str(name)


def _numbers(version: str) -> list[int]:
    return list(map(int, re.findall("[0-9]+", version)))
