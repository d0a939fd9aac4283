import pytest


@pytest.fixture
def mirrored(store, web, tmp_path):
    """The toolchain is there already, and every registry is `web`."""
    store("realise", "python3", "gcc")
    store.cache = tmp_path / "cache"
    lines = (f'{registry} = ["{web.url}"]' for registry in ("conda", "pypi", "debian"))
    store.settings.write_text("\n".join(["[registries]", *lines]))
    return store
