"""A test area over a baseline with several backends."""

from tests.support.driver import write_files

SITE = "lib/python3.12/site-packages"


def test_each_backend_sees_the_change_and_its_own_variant(calc, host, tmp_path):
    base, area = tmp_path / "base", tmp_path / "pr"
    calc("publish", "calc-stack", "--to", base, "--view", "main")
    change = write_files(tmp_path / "change", {f"{SITE}/changed.py": "N = 1\n"})
    path = calc("add", change, "--name", "calc-change", "--version", "1").stdout.strip()
    calc("publish", "calc-stack", path, "--reference", base, "--to", area, "--view", "pr")
    view = area / "views/pr"
    for folder in (SITE, f"{SITE}/scram_cuda", f"{SITE}/scram_rocm"):
        assert (view / folder / "changed.py").read_text() == "N = 1\n"
    assert any(
        link.is_symlink() and ".versions" in str(link.readlink()) for link in view.rglob("*")
    )
    assert host(view / "bin/calcrun") == "cpu cpu"
    host.nvidia("9.0")
    assert host(view / "bin/calcrun") == "cuda cuda"
    calc("verify", area)
