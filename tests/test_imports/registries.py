"""Stand-in registries with small packages in the real formats, for a server on loopback."""

import hashlib
import json
import lzma

from tests.support.archives import tar_of, zip_of
from tests.support.driver import output_of

PLACEHOLDER = "/opt/" + "placeholder_" * 20


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def importing(store, name, registry, packages, requires=(), more=""):
    toml = f'{more}\nimport = {{ registry = "{registry}", packages = {packages} }}'
    store.recipe(name, toml=toml, requires=requires)


def add_conda(web, name, version, files, depends=(), entry_points=None, archive=None, build="0"):
    record = {"name": name, "version": version, "build": build, "build_number": 0}
    record |= {"depends": list(depends), "subdir": "linux-64"}
    if entry_points is not None:
        record |= {"subdir": "noarch", "noarch": "python"}
    paths = [
        {"_path": path, "prefix_placeholder": PLACEHOLDER, "file_mode": mode}
        for path, text in files.items()
        if PLACEHOLDER in str(text) and (mode := "binary" if "\0" in text else "text")
    ]
    paths += [{"_path": path} for path, text in files.items() if PLACEHOLDER not in str(text)]
    info = {"index": record, "paths": {"paths": paths}}
    info["link"] = {"noarch": {"entry_points": entry_points or []}}
    info = {f"info/{key}.json": json.dumps(value) for key, value in info.items()}
    data = zip_of({"info-x.tar.zst": tar_of(info, "zst"), "pkg-x.tar.zst": tar_of(files, "zst")})
    data = archive or data
    file = f"{name}-{version}-{build}.conda"
    web.files[f"/{record['subdir']}/{file}"] = data
    for subdir in ("linux-64", "noarch"):
        index = json.loads(web.files.get(f"/{subdir}/repodata.json", '{"packages.conda": {}}'))
        if subdir == record["subdir"]:
            index["packages.conda"][file] = record | {"sha256": sha256(data), "size": len(data)}
        web.files[f"/{subdir}/repodata.json"] = json.dumps(index).encode()


def add_wheel(web, name, version, files, requires=(), tag="py3-none-any"):
    info = f"{name}-{version}.dist-info"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    files = files | {
        f"{info}/METADATA": "\n".join(lines + [f"Requires-Dist: {text}" for text in requires]),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    file = f"{name}-{version}-{tag}.whl"
    web.files[f"/files/{file}"] = data = zip_of(files)
    link = f'<a href="../files/{file}#sha256={sha256(data)}">{file}</a>'
    web.files[f"/{name}/"] = web.files.get(f"/{name}/", b"") + link.encode()


class DebianArchive:
    def __init__(self, web, folder, suites, place=""):
        self.web = web
        self.place = place
        self.folder = folder
        self.stanzas = dict.fromkeys(suites, "")
        folder.mkdir(mode=0o700)
        self.gpg("--passphrase=", "--quick-generate-key", "archive@example.org", "ed25519")
        self.gpg("--output", folder / "keyring.gpg", "--export")

    def gpg(self, *words, **options):
        return output_of("/usr/bin/gpg", "--batch", "--homedir", self.folder, *words, **options)

    def top(self, suite):
        is_security = suite.endswith("-security")
        return self.place.replace("/debian", "/debian-security") if is_security else self.place

    def add(self, suite, name, version, files, depends="", source=""):
        pool = "pool/updates" if suite.endswith("-security") else "pool"
        data, file = b"!<arch>\n", f"{pool}/{name}_{version}_amd64.deb"
        for member, body in (("debian-binary", b"2.0\n"), ("data.tar.xz", tar_of(files, "xz"))):
            data += f"{member:48}{len(body):<10}`\n".encode() + body + b"\n" * (len(body) % 2)
        self.web.files[f"{self.top(suite)}/{file}"] = data
        fields = {"Package": name, "Version": version, "Depends": depends, "Filename": file}
        fields |= {"Size": len(data), "SHA256": sha256(data), "Source": source}
        self.stanzas[suite] += "".join(f"{key}: {value}\n" for key, value in fields.items()) + "\n"

    def publish(self, heads=None):
        for suite, text in self.stanzas.items():
            index, name = lzma.compress(text.encode()), "main/binary-amd64/Packages.xz"
            head, top = (heads or {}).get(suite, ""), f"{self.top(suite)}/dists/{suite}"
            release = f"{head}SHA256:\n {sha256(index)} {len(index)} {name}\n"
            self.web.files[f"{top}/{name}"] = index
            signed = self.gpg("--clearsign", input=release)
            self.web.files[f"{top}/InRelease"] = f"{signed}\n".encode()
        output_of("/usr/bin/gpgconf", "--homedir", self.folder, "--kill", "gpg-agent")
