"""Write advisories in OSV's format."""

import json

from tests.support.driver import write_files


def advisory(id, ecosystem, name, *events, **more):
    """Each event is like `fixed 1.2`. For GIT, `name` is the repository."""
    events = [dict([event.split()]) for event in events or ("introduced 0",)]
    affected = {"ranges": [{"type": "GIT", "repo": name, "events": events}]}
    if ecosystem != "GIT":
        package = {"ecosystem": ecosystem, "name": name}
        affected = {"package": package, "ranges": [{"type": "ECOSYSTEM", "events": events}]}
    if "versions" in more:
        affected["versions"] = more.pop("versions")
    return {"id": id, "modified": "2026-01-01T00:00:00Z", "affected": [affected]} | more


def database(folder, *advisories):
    return write_files(folder, {f"{one['id']}.json": json.dumps(one) for one in advisories})
