import subprocess

import pytest

from tests.support.driver import output_of, write_files


def install(area, *words, cwd=None):
    command = ["sh", area / "install.sh", *words]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd)


@pytest.mark.parametrize(
    ("shell", "read"),
    [("dash", ". ./init.sh"), ("zsh", ". ./init.sh"), ("tcsh", "source init.csh")],
)
def test_names_stay_text_in_each_shell(site, built, tmp_path, shell, read):
    area, work = tmp_path / "it's a $HOME `x` !area", tmp_path / "my work"
    source = write_files(tmp_path / "tool", {"bin/tool": "#!/bin/sh\necho ran\n"})
    path = site("add", source, "--name", "tool", "--version", "1").stdout.strip()
    site.publish(area, path.removeprefix(f"{site.root}/"), view="main")
    assert install(area, work).returncode == 0
    printed = output_of(shell, "-fc", f"{read}\ntool\n/usr/bin/printenv STORE_REFERENCES", cwd=work)
    assert printed == f"ran\n{area}"


def test_the_newest_view_is_the_default_and_others_can_be_named(site, built, area, tmp_path):
    def greets(*words):
        assert install(area, *words, cwd=tmp_path).returncode == 0
        return output_of("bash", "-c", ". store-area/init.sh; greet", cwd=tmp_path)

    site.publish(area, built.old)
    assert greets() == "hello old"
    site.publish(area, built.old, view="stable")
    site.publish(area, built.new, view="next")
    assert greets() == "hello new"
    assert greets("--view", "stable") == "hello old"
    assert "its views are: stable next" in install(area, "--view", "other").stderr
    assert install(area, "--what").returncode == 2


def test_it_keeps_a_users_file_and_names_a_missing_baseline(site, built, area, tmp_path):
    site.publish(base := tmp_path / "base", built.lib)
    site.publish(area, built.old, view="main", over=[base])
    work = write_files(tmp_path / "work", {"init.csh": "mine"})
    assert "no install.sh wrote it" in install(area, work).stderr
    assert [file.read_text() for file in work.iterdir()] == ["mine"]
    base.rename(tmp_path / "unmounted")
    done = install(area, tmp_path / "other")
    assert done.returncode == 1 and f"{base}/{built.lib} is not there" in done.stderr
