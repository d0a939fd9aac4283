"""Which backend an export chooses on which host."""

import pytest

from derivations.errors import Error
from store import api
from tests.support.driver import output_of, write_files
from tests.support.exports import export_to
from tests.support.trees import run_environment

GFX90A, GFX942, GFX1103 = 90010, 90402, 110003


def chosen(host, stack, warns=False, **variables):
    """The backend and the reason. Each program must print one warning if `warns`, else none."""
    told, run = (host.run(stack / "bin" / n, **variables) for n in ("store-backend", "calcrun"))
    backend, reason = told.stdout.splitlines()
    backend = backend.removeprefix("backend: ")
    assert run.stdout == f"{backend} {backend}\n"
    assert told.stderr == run.stderr and len(run.stderr.splitlines()) == warns, run.stderr
    if warns:
        assert run.stderr.startswith(f"warning: using the {backend} backend, and a GPU cannot")
    return backend, run.stderr if warns else reason


def test_a_host_without_a_gpu_gets_the_cpu_and_is_told_why(host, stack):
    backend, reason = chosen(host, stack, PATH="/nowhere")
    assert backend == "cpu"
    assert "nvidia-smi" in reason and "there is no /dev/kfd" in reason


@pytest.mark.parametrize(
    ("capabilities", "backend"),
    [
        (["8.0"], "cuda"),
        (["8.9"], "cuda"),
        (["9.0"], "cuda"),
        (["13.1"], "cuda"),
        (["7.5", "9.0"], "cuda"),
        (["7.5"], "cpu"),
        (["9.1"], "cpu"),
        (["10.0"], "cpu"),
        (["[N/A]"], "cpu"),
        ([], "cpu"),
    ],
)
def test_nvidia_gpus_are_matched_with_the_targets(host, stack, capabilities, backend):
    host.nvidia(*capabilities)
    warns = bool({"7.5", "9.1", "10.0", "[N/A]"} & set(capabilities))
    assert chosen(host, stack, warns)[0] == backend


def test_an_unsupported_integrated_gpu_does_not_hide_the_card_behind_it(host, stack):
    host.amd(GFX1103, GFX90A)
    backend, reason = chosen(host, stack, warns=True)
    assert backend == "rocm"
    assert "GPU 0 is gfx1103, which is not among the targets gfx90a,gfx942" in reason
    assert "GPU 1 is gfx90a, which is among" in host.run(stack / "bin/store-backend").stdout
    assert chosen(host, stack, warns=True, ROCR_VISIBLE_DEVICES="0")[0] == "cpu"
    assert chosen(host, stack, ROCR_VISIBLE_DEVICES="GPU-00000000000001fe")[0] == "rocm"
    # HIP counts among the GPUs that ROCR leaves.
    assert chosen(host, stack, ROCR_VISIBLE_DEVICES="1,0", HIP_VISIBLE_DEVICES="0")[0] == "rocm"


def test_the_gfx_override_is_honoured_and_never_set(host, stack):
    host.amd(GFX1103)
    assert chosen(host, stack, warns=True)[0] == "cpu"
    assert chosen(host, stack, HSA_OVERRIDE_GFX_VERSION="9.4.2")[0] == "rocm"
    variables = host("sh", "-c", '. "$0" && env', stack / "init.sh", STORE_BACKEND="rocm")
    assert "CALC_ROCM_ROOT" in variables and "HSA_OVERRIDE" not in variables


@pytest.mark.parametrize("value", [None, "", "-1", "0"])
@pytest.mark.parametrize("name", ["CUDA", "HIP", "ROCR"])
def test_visibility_variables(host, stack, name, value):
    variables, hides = {f"{name}_VISIBLE_DEVICES": value}, value in ("", "-1")
    host.amd(GFX942)
    backend, reason = chosen(host, stack, **variables)
    assert backend == ("cpu" if hides else "rocm")
    assert (f"{name}_VISIBLE_DEVICES='{value}' hides every GPU" in reason) == hides
    host.nvidia("9.0")
    assert chosen(host, stack, **variables)[0] == ("cpu" if hides and name == "CUDA" else "cuda")


def test_cuda_devices_are_named_by_number_or_by_the_start_of_their_uuid(host, stack):
    host.nvidia("7.5", "8.0")
    for value, backend in {"0": "cpu", "1": "cuda", "GPU-1a": "cuda", "0,7,1": "cpu"}.items():
        variables = {"CUDA_VISIBLE_DEVICES": value, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
        assert chosen(host, stack, backend == "cpu", **variables)[0] == backend
    # In CUDA's own order, number 0 is the faster one.
    backend, warning = chosen(host, stack, warns=True, CUDA_VISIBLE_DEVICES="0")
    assert backend == "cuda" and "GPU 0 is sm_75" in warning


def test_a_mig_slice_counts_as_the_gpu_that_it_is_cut_from(host, stack):
    host.nvidia("7.5", "8.0")
    for value in ("MIG-8fed-cba", "MIG-8f", "MIG-GPU-1abc-def/1/0"):
        assert chosen(host, stack, CUDA_VISIBLE_DEVICES=value)[0] == "cuda"
    for value, cause in {"MIG-9fed-cba": "GPU 0 is sm_75", "MIG-0": "no slice MIG-0"}.items():
        backend, warning = chosen(host, stack, warns=True, CUDA_VISIBLE_DEVICES=value)
        assert backend == "cpu" and cause in warning


FAILURES = {
    "Failed to initialize NVML: Driver/library version mismatch": (18, "version mismatch"),
    'Field "compute_cap" is not a valid field to query.': (2, "driver is too old"),
}


@pytest.mark.parametrize("said", FAILURES)
def test_a_broken_driver_is_told_of_unless_the_user_wants_no_gpu(host, stack, said):
    status, cause = FAILURES[said]
    host.nvidia(script=f"echo '{said}'; echo more; exit {status}\n")
    backend, warning = chosen(host, stack, warns=True)
    assert backend == "cpu" and cause in warning
    for script in (". $0/init.sh", "tcsh -fc 'source $T:q/init.csh'"):
        assert host.run("sh", "-c", script.replace("$0", '"$T"'), T=stack).stderr == warning
    for value in ("", "-1", "NoDevFiles"):
        assert chosen(host, stack, CUDA_VISIBLE_DEVICES=value)[0] == "cpu"
    assert chosen(host, stack, STORE_BACKEND="cpu")[0] == "cpu"
    host.amd(GFX942)
    assert chosen(host, stack, warns=True)[0] == "rocm"


@pytest.mark.parametrize(
    ("vendor", "cause"), [("0x10de", "NVIDIA-SMI has failed"), ("0x1002", "no /dev/kfd")]
)
def test_a_driver_that_is_not_loaded_is_told_of_only_where_there_is_a_card(
    host, stack, vendor, cause
):
    host.nvidia(script="echo 'NVIDIA-SMI has failed'; exit 9\n")
    host.card(vendor, kind="0x040300")
    assert chosen(host, stack)[0] == "cpu"
    host.card(vendor)
    assert cause in chosen(host, stack, warns=True)[1]
    assert chosen(host, stack, CUDA_VISIBLE_DEVICES="")[0] == "cpu"


def test_an_amd_gpu_that_may_not_be_opened_is_told_of(host, stack):
    host.amd(GFX942, withheld=[1])
    assert "there is no /dev/dri/renderD128" in chosen(host, stack, warns=True)[1]
    host.mounts += ["--ro-bind", host.folder / "kfd", "/dev/kfd"]
    assert "may not open /dev/kfd" in chosen(host, stack, warns=True)[1]
    assert chosen(host, stack, HIP_VISIBLE_DEVICES="-1")[0] == "cpu"


def test_a_gpu_of_the_other_vendor_is_told_of_unless_all_is_for_the_cpu(host, calc, tmp_path):
    host.amd(GFX942)
    tree = export_to(calc, tmp_path / "two", "calc", "calc-cuda", link=True)
    assert "nothing here was built for it" in chosen(host, tree, warns=True)[1]
    assert chosen(host, export_to(calc, tmp_path / "one", "calc", link=True))[0] == "cpu"


def test_an_old_driver_is_told_of_and_serves_with_cuda_compat(host, calc, tmp_path):
    toml = 'backend = { name = "cuda" }\ngpu.driver = 580'
    calc.recipe("recent-cuda", "true", toml=toml, requires=["calc-cuda"])
    tree = export_to(calc, tmp_path / "out", "calc", "recent-cuda", link=True)
    host.nvidia("9.0", driver="570.133.20")
    assert "version 570, and this build needs 580" in chosen(host, tree, warns=True)[1]
    library = next(tree.glob("lib/libcalc.so.1.0")).read_bytes()
    own, compat = tmp_path / "own", tmp_path / "compat"
    for directory, version in ((own, "570.133.20"), (compat, "580.95.05")):
        write_files(directory, {f"libcuda.so.{version}": library})
        (directory / "libcuda.so.1").symlink_to(f"libcuda.so.{version}")
    assert chosen(host, tree, LD_LIBRARY_PATH=f"{compat}:{own}")[0] == "cuda"
    assert chosen(host, tree, warns=True, LD_LIBRARY_PATH=f"{own}:{compat}")[0] == "cpu"
    host.nvidia("9.0", driver="570.133.20", name="NVIDIA GeForce RTX 4090")
    assert "does not support this GPU" in chosen(host, tree, True, LD_LIBRARY_PATH=compat)[1]


def test_store_backend_overrides_and_asks_no_tool(host, stack):
    host.nvidia("9.0")
    for backend in ("cpu", "cuda", "rocm"):
        assert chosen(host, stack, STORE_BACKEND=backend)[0] == backend
    assert chosen(host, stack, CUDA_VISIBLE_DEVICES="")[0] == "cpu"
    assert not (host.folder / "asked").exists()
    refused = host.run(stack / "bin/calcrun", code=2, STORE_BACKEND="gpu")
    assert "STORE_BACKEND cannot be gpu" in refused.stderr


def test_a_backend_that_was_not_built_falls_back_with_a_warning(host, calc, tmp_path):
    tree = export_to(calc, tmp_path / "two", "calc", "calc-cuda", link=True)
    done = host.run(tree / "bin/calcrun", STORE_BACKEND="rocm")
    assert done.stdout == "cpu cpu\n" and "nothing here was built for" in done.stderr


def test_a_cpu_variant_that_serves_for_a_gpu_is_told_of(host, calc, tmp_path):
    tree = export_to(calc, tmp_path / "one", "calc", link=True)
    assert "using the CPU" in host.run(tree / "bin/calcrun", STORE_BACKEND="cuda").stderr
    calc.recipe("beside-cuda", "true", toml='backend.name = "cuda"')
    for command, *words in (["export"], ["publish", "--view", "now"]):
        warned = calc(command, "calc", "beside-cuda", "--to", tmp_path / command, *words).stderr
        assert "the backend cuda runs calc on the CPU" in warned


def test_a_lone_gpu_variant_also_serves_on_the_cpu(host, calc, tmp_path):
    tree = export_to(calc, tmp_path / "one", "calc-rocm", link=True)
    assert host(tree / "bin/store-backend", "--name") == "cpu"
    assert host(tree / "bin/calcrun") == "rocm rocm"


def test_a_driver_tool_that_hangs_or_fails_means_the_cpu(host, stack):
    # The child outlives the kill and keeps the pipe open, as a tool stuck in the driver does.
    host.nvidia("9.0", script="setsid sh -c 'sleep 3; touch woke' & sleep 600\n")
    done = host.run(stack / "bin/calcrun", STORE_BACKEND_TIMEOUT="0.2")
    assert done.stdout == "cpu cpu\n" and "did not answer" in done.stderr
    assert not (host.folder / "woke").exists()
    host.nvidia(script="echo 'NVIDIA-SMI has failed'; exit 9\n")
    assert "nvidia-smi failed" in chosen(host, stack)[1]


def test_the_driver_tool_is_asked_once_for_a_shell_and_all_it_starts(host, stack):
    host.nvidia("9.0")
    script = '. "$0"; calcrun; calcrun; CUDA_VISIBLE_DEVICES= calcrun'
    said = host("sh", "-c", script, stack / "init.sh")
    assert said.splitlines() == ["cuda cuda", "cuda cuda", "cpu cpu"]
    assert (host.folder / "asked").read_text() == "\n"


def test_an_answer_from_another_machine_is_not_believed(host, stack):
    assert host(stack / "bin/calcrun", STORE_NVIDIA_GPUS="other+0/sm_90/GPU-1") == "cpu cpu"


def test_a_program_of_one_variant_runs_on_a_build_node(host, stack):
    assert host(stack / "bin/only-rocm") == "rocm rocm"
    refused = host.run(stack / "bin/only-rocm", code=127, STORE_BACKEND="cuda")
    assert "the backend cuda has no such program" in refused.stderr


def test_store_run_chooses_as_an_export_does(host, calc):
    host.nvidia("8.0")
    with calc.context() as context:
        paths = api.realise(context, api.Request(["calc-stack"]))
        for visible, backend in (("0", "cuda"), ("1", "cpu")):
            given = {"PATH": f"{host.folder}/bin", "CUDA_VISIBLE_DEVICES": visible}
            variables = run_environment(context.store, paths, given)
            assert output_of("calcrun", env=variables) == f"{backend} {backend}"


def test_any_other_collision_names_both_packages(calc, tmp_path):
    calc.recipe("rival", "mkdir $out/bin; echo >$out/bin/calcrun")
    with pytest.raises(Error, match="calc and rival both hold bin/calcrun"):
        export_to(calc, tmp_path / "out", "calc-stack", "rival")
    assert not list(tmp_path.iterdir())


def test_compiled_code_stays_with_its_variant_and_other_code_follows(host, calc, tmp_path):
    program = "mkdir $out/bin; cp /usr/bin/calcrun $out/bin/tied"
    calc.recipe("tied", program, requires=["calc"])
    files = {"free": "#!/bin/sh\nexec calcrun"}
    calc.recipe("free", "install -Dt $out/bin free", files=files, requires=["calc"])
    tree = tmp_path / "out"
    warned = calc("export", "tied", "free", "calc-cuda", "--link", "--to", tree).stderr
    assert "the backend cuda goes without tied" in warned and "without free" not in warned
    host.nvidia("9.0")
    assert host(tree / "bin/tied") == "cpu cpu"
    assert host(tree / "bin/free") == "cuda cuda"


def test_the_hosts_driver_loads_and_not_a_stub(host, store, tmp_path):
    files = {
        "driver.c": "const char *whose(void) { return WHOSE; }",
        "ask.c": "int puts(); char *whose(); int main() { puts(whose()); }",
    }
    script = """
        mkdir -p $out/lib $out/share/real
        gcc -shared -fPIC -DWHOSE='"stub"' driver.c -o $out/lib/libcuda.so.1
        gcc -shared -fPIC -DWHOSE='"host"' driver.c -o $out/share/real/libcuda.so.1
    """
    store.recipe("driver-stub", script, files=files, tools=["gcc"])
    script = "mkdir $out/bin; gcc ask.c -l:libcuda.so.1 -o $out/bin/ask"
    store.recipe("ask", script, files=files, tools=["gcc"], requires=["driver-stub"])
    tree = export_to(store, tmp_path / "out", "ask", link=True)
    real = (tree / "share/real/libcuda.so.1").read_bytes()
    driver = write_files(tmp_path / "driver", {"libcuda.so.1": real})
    assert not (tree / "lib/libcuda.so.1").exists()
    assert host(tree / "bin/ask", LD_LIBRARY_PATH=driver) == "host"
    assert host("sh", "-c", '. "$0"; ask', tree / "init.sh", LD_LIBRARY_PATH=driver) == "host"
    # More often it is the loader's cache that knows the driver.
    cache = tmp_path / "ld.so.cache"
    output_of("/sbin/ldconfig", "-X", "-i", "-C", cache, driver)
    host.mounts += ["--ro-bind", cache, "/etc/ld.so.cache"]
    assert host(tree / "bin/ask") == "host"
    assert host(*tree.glob("el8*/external/ask/*/bin/ask")) == "host"


def test_each_job_can_have_kernel_caches_of_its_own(host, calc, tmp_path):
    files = {"job": '#!/bin/sh\necho "$1" >"$CALC_CACHE/kernel"'}
    calc.recipe("job", "install -Dt $out/bin job", files=files, requires=["calc-rocm"])
    tree = export_to(calc, tmp_path / "out", "job", link=True)
    for job in ("one", "two"):
        host(tree / "bin/job", job, STORE_KERNEL_CACHE=host.folder / job)
    for job in ("one", "two"):
        assert (host.folder / job / "CALC_CACHE/kernel").read_text() == f"{job}\n"
