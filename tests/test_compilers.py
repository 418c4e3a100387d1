"""Captures kernels from real Triton, Gluon and FlyDSL programs, with no GPU."""

import re
import signal
import subprocess
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

import pytest

from asynclint import check_text
from asynclint.compilers.program import run_program
from asynclint.target.chips import CHIPS

PROGRAMS = Path(__file__).parent / "programs"
BOTH_CHIPS = pytest.mark.parametrize("chip", ["gfx950", "gfx1250"])
TRANSFER = re.compile(r"_load_lds_|_load_\w+ .* lds|_async_to_lds_")

# A driver of the test's own, which plays a real GPU for Triton.
TRITON_GPU = """
import triton
from triton.backends.compiler import GPUTarget

class Gpu:
    utils = property(lambda self: self)
    def get_current_target(self): return GPUTarget("hip", "gfx950", 64)
    def get_current_device(self): return 0
    def get_current_stream(self, device): return 0
    def get_device_properties(self, device): return {"max_shared_mem": 65536}
    def load_binary(self, name, binary, *rest):
        assert binary.startswith(b"\\x7fELF")
        return 1, 1, 1, 0, 1024
    def unload_module(self, module): pass
    def launcher_cls(self, source, metadata): return lambda *args: print("launched", source.name)

triton.runtime.driver.set_active(Gpu())
"""


def needs(*packages):
    return pytest.mark.skipif(not all(map(find_spec, packages)), reason=f"needs {' and '.join(packages)}")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Gives the compilers empty caches."""
    for name in ("TRITON_CACHE_DIR", "FLYDSL_RUNTIME_CACHE_DIR", "FLYDSL_AUTOTUNE_CACHE_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "caches" / name))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run_source(*parts, chip=None):
    """Runs a program that can import those in `programs`."""
    start = f"import sys\nsys.path.append({str(PROGRAMS)!r})\n"
    Path("main.py").write_text(start + "".join(map(textwrap.dedent, parts)))
    return run_program("main.py", chip=CHIPS.get(chip))


def check(kernel):
    return check_text(kernel.ir, chipsets=[kernel.chip], workgroup_size=kernel.workgroup_size)


def assembly_lines(kernel, program):
    """The lines of `program` that `.loc` directives name."""
    (number,) = re.findall(rf'\.file\s+(\d+) .*{program}"', kernel.assembly)
    source = (PROGRAMS / program).read_text().splitlines()
    lines = re.findall(rf"\.loc\s+{number} ([1-9]\d*)", kernel.assembly)
    return "\n".join(source[int(line) - 1] for line in lines)


@needs("torch", "triton", "flydsl")
@BOTH_CHIPS
@pytest.mark.parametrize(
    ("program", "language", "shape", "lds_bytes"),
    [("gluon_ring", "Gluon", "4, 512", 4096), ("flydsl_ring", "FlyDSL", "4, 128", 0)],
)
def test_a_correct_and_a_racy_kernel_are_captured(chip, program, language, shape, lds_bytes):
    run = run_source(
        f"""
        import torch, {program}
        for in_flight in (1, 2, 1):
            {program}.total_of(torch.ones({shape}, device="cuda"), in_flight)
        """,
        chip=chip,
    )
    assert (run.failed, run.skipped_launch) == (False, True)
    correct, racy = run.kernels
    threads = 4 * CHIPS[chip].wave_size if language == "Gluon" else 128
    assert correct.source == str(PROGRAMS / f"{program}.py")
    assert (correct.language, correct.chip) == (language, chip)
    assert (correct.workgroup_size, correct.dynamic_lds_bytes) == ((threads, 1, 1), lds_bytes)
    assert (correct.constants, racy.constants) == ({"IN_FLIGHT": 1}, {"IN_FLIGHT": 2})
    assert f"llvm.func @{correct.name}(" in correct.ir
    assert f'{program}.py":' in correct.ir
    assert f".amdhsa_kernel {correct.name}\n" in correct.assembly
    assert TRANSFER.search(correct.assembly)
    assert "copy(" in assembly_lines(correct, f"{program}.py")
    assert [each.verdict for each in check(correct).kernels] == ["proved"]
    assert "read-before-wait" in {finding.rule for finding in check(racy).findings}


@needs("torch", "triton")
@BOTH_CHIPS
def test_triton_compiles_each_configuration_and_stores_no_choice(chip, home, monkeypatch):
    monkeypatch.setenv("TRITON_HIP_USE_BLOCK_PINGPONG", "0")
    monkeypatch.setenv("TRITON_DISABLE_LINE_INFO", "1")
    monkeypatch.setenv("TRITON_STORE_BINARY_ONLY", "1")
    run = run_program(str(PROGRAMS / "triton_matmul.py"), chip=CHIPS[chip])
    assert not run.failed
    assert [
        (each.language, each.constants, each.configuration["num_stages"], each.configuration["num_warps"])
        for each in run.kernels
    ] == [("tl", {"TILE": 64, "DEPTH": 32}, 2, 4), ("tl", {"TILE": 64, "DEPTH": 64}, 3, 2)]
    assert run.kernels[1].configuration["TRITON_HIP_USE_BLOCK_PINGPONG"] is False
    assert TRANSFER.search(run.kernels[1].assembly)
    assert "tl.dot" in assembly_lines(run.kernels[1], "triton_matmul.py")
    assert list(home.rglob("*.autotune.json")) == []


@needs("torch", "triton")
def test_watching_triton_launches_and_sees_cache_hits_beside_the_programs_own_hook(capfd):
    program = """
        import torch, gluon_ring
        triton.knobs.compilation.listener = lambda cache_hit, **rest: print("cache hit:", cache_hit)
        gluon_ring.sum_rows[(1,)](torch.ones(4, 512), torch.ones(512), 4, IN_FLIGHT=1)
        """
    first = run_source(TRITON_GPU, program)
    assert "cache hit: False\nlaunched sum_rows\n" in capfd.readouterr().err
    second = run_source(TRITON_GPU, program)
    assert "cache hit: True\nlaunched sum_rows\n" in capfd.readouterr().err
    assert first == second
    assert (first.failed, first.skipped_launch, len(first.kernels)) == (False, False, 1)

    # Without a capture, the program does not get the capture's entry.
    alone = subprocess.run([sys.executable, "main.py"], capture_output=True, text=True, check=True)
    assert alone.stdout == "cache hit: False\nlaunched sum_rows\n"


@needs("torch", "triton")
def test_captures_in_one_process_leave_nothing_behind():
    program = """
        import os, torch
        from asynclint.compilers.capture import capture
        from asynclint.target.chips import CHIPS
        from triton_matmul import matmul, product

        def state():
            return dict(os.environ), torch.ones(1).is_cuda, torch.cuda.Stream, triton.runtime.driver.active

        before, kernels = state(), []
        for chip in ("gfx950", "gfx1250", "gfx950"):
            with capture(CHIPS[chip], on_kernel=kernels.append, on_problem=sys.exit):
                product(torch.ones(64, 64).half(), torch.ones(64, 64).half())
        assert [kernel.chip for kernel in kernels] == ["gfx950"] * 2 + ["gfx1250"] * 2 + ["gfx950"] * 2
        assert state() == before
        assert matmul.cache == {} and triton.knobs.compilation.listener is None
        matmul.fn[(1,)](*[torch.ones(64, 64).half()] * 3, 64, TILE=64, DEPTH=32)
        """
    start = f"import sys\nsys.path[:0] = {[str(PROGRAMS), str(PROGRAMS.parents[1])]}\n"
    Path("main.py").write_text(start + TRITON_GPU + textwrap.dedent(program))
    done = subprocess.run([sys.executable, "main.py"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "launched matmul\n"), done.stderr


@needs("torch", "flydsl")
def test_watching_flydsl_launches_and_sees_cache_hits(capfd, monkeypatch):
    monkeypatch.setenv("FLYDSL_GPU_ARCH", "gfx950")
    program = """
        import torch, flydsl_ring
        import flydsl.expr as fx
        from flydsl.compiler import jit_function as jit

        # These play the linker and the GPU.
        jit.MlirCompiler.compile = lambda text, **rest: print("linked") or jit.ir.Module.parse(text)
        jit.CompiledArtifact._get_func_exe = lambda self: lambda arguments: print("launched")
        flydsl_ring.launch(torch.ones(4, 128), torch.ones(128), fx.Stream(None), 1)
        """
    first = run_source(program)
    assert capfd.readouterr().err.endswith("linked\nlaunched\n")
    second = run_source(program)
    assert capfd.readouterr().err == "launched\n"
    assert first == second
    assert (first.failed, first.skipped_launch, len(first.kernels)) == (False, False, 1)


@needs("torch", "flydsl")
def test_flydsl_compiles_each_configuration_and_writes_no_cache(home):
    run = run_source(
        """
        import torch
        from flydsl.autotune import Config, autotune
        from flydsl_ring import launch

        choices = [Config(IN_FLIGHT=0), Config(IN_FLIGHT="broken"), Config(IN_FLIGHT=1, waves_per_eu=2)]
        tuned = autotune(choices, default=lambda *args: Config(IN_FLIGHT=2))(launch)
        tuned(torch.ones(4, 128).cuda(), torch.ones(128).cuda(), torch.cuda.Stream())
        """,
        chip="gfx950",
    )
    assert not run.failed
    assert [(each.constants["IN_FLIGHT"], each.configuration) for each in run.kernels] == [
        (0, {}),
        (1, {"waves_per_eu": 2}),
        (2, {}),
    ]
    assert not (home / "caches").exists()


@needs("torch", "flydsl")
def test_each_kernel_of_a_flydsl_module_has_its_own_record():
    run = run_source(
        """
        import torch
        import flydsl.compiler as flyc
        import flydsl.expr as fx

        def build(value):
            @flyc.kernel
            def fill(out: fx.Tensor):
                out[fx.thread_idx.x] = fx.Float32(value)
            return fill

        @flyc.jit
        def both(out: fx.Tensor, size: fx.Int32):
            build(3)(out).launch(grid=1, block=(32, 2, 1), smem=512)
            build(4)(out).launch(grid=1, block=(size, 1, 1), smem=size)

        assert callable(flyc.compile(both, flyc.from_dlpack(torch.ones(64, device="cuda")), 64))
        """,
        chip="gfx950",
    )
    assert (run.failed, run.skipped_launch) == (False, True)
    assert [
        (each.name, each.constants, each.workgroup_size, each.dynamic_lds_bytes) for each in run.kernels
    ] == [
        ("fill_0", {"value": 3}, (32, 2, 1), 512),
        ("fill_1", {"value": 4}, None, None),
    ]
    assert "fill_1" not in run.kernels[0].ir + run.kernels[0].assembly


@needs("torch", "flydsl", "triton")
@BOTH_CHIPS
def test_flydsl_inlines_device_functions_with_no_rocm(chip, home, monkeypatch):
    monkeypatch.setenv("ROCM_PATH", str(home))
    run = run_source(
        """
        import torch
        import flydsl.compiler as flyc
        import flydsl.expr as fx

        @flyc.kernel
        def squash(values: fx.Tensor):
            values[fx.thread_idx.x] = fx.math.erf(values[fx.thread_idx.x])

        @flyc.jit
        def launch(values: fx.Tensor):
            squash(values).launch(grid=1, block=64)

        launch(torch.ones(64, device="cuda"))
        """,
        chip=chip,
    )
    (kernel,) = run.kernels
    assert "@__ocml_erf_f32" in kernel.ir
    assert not re.search("s_swap_?pc", kernel.assembly)


@needs("torch")
def test_cuda_tensors_work_on_the_cpu():
    run = run_source(
        """
        from concurrent.futures import ThreadPoolExecutor
        import torch

        def make():
            return torch.ones(2, device="cuda:0")

        class Twice(torch.autograd.Function):
            forward = staticmethod(lambda context, x: 2 * x)
            backward = staticmethod(lambda context, gradient: 2 * make())

        @torch.library.custom_op("tests::shift", mutates_args=())
        def shift(x: torch.Tensor) -> torch.Tensor:
            assert x.is_cuda
            return x + make()

        x = make().requires_grad_()
        Twice.apply(x).sum().backward()
        assert x.grad.tolist() == shift(make()).cpu().tolist() == [2, 2]
        assert x.device == torch.device("cuda", 0) == ThreadPoolExecutor().submit(make).result().device
        assert torch.nn.Linear(2, 3).to("cuda")(x.to(0).to(x.device, torch.float32)).shape == (3,)
        generator = torch.Generator(device="cuda").manual_seed(1)
        assert isinstance(generator, torch.Generator)
        torch.save(x, "x.pt")
        assert torch.load("x.pt", map_location="cuda").tolist() == [1, 1]
        torch.manual_seed(0)
        torch.set_default_device("cuda")
        assert torch.rand(2, generator=generator).is_cuda
        with torch.cuda.stream(torch.cuda.Stream()), torch.cuda.device(0):
            assert torch.cuda.get_device_properties(x.device).gcnArchName == "gfx1250"
        """,
        chip="gfx1250",
    )
    assert (run.failed, run.skipped_launch, run.kernels) == (False, False, [])


@needs("torch")
def test_streams_devices_and_memory_pools_need_no_driver():
    run = run_source(
        """
        import torch

        stream = torch.cuda.current_stream()
        assert torch.accelerator.current_stream() is stream
        assert torch._C._cuda_getCurrentRawStream(0) == stream.cuda_stream
        assert torch._C._cuda_getDevice() == torch.accelerator.current_device_index() == 0
        assert torch.accelerator.get_memory_info() == torch.cuda.mem_get_info()
        torch.cuda.set_sync_debug_mode("error")
        with torch.cuda.use_mem_pool(torch.cuda.MemPool()):
            x = torch.ones(2, device="cuda")
        with torch.cuda.graph(torch.cuda.CUDAGraph(), pool=torch.cuda.graph_pool_handle()):
            assert x.sum() == 2
        """,
        chip="gfx950",
    )
    assert not run.failed


@needs("torch", "triton")
def test_a_kernel_under_torch_compile_is_captured():
    run = run_source(
        """
        import torch
        import triton
        import triton.language as tl

        @triton.jit
        def clear(x):
            tl.store(x + tl.arange(0, 64), 0.0)

        @torch.compile(fullgraph=True)
        def step(x):
            doubled = 2 * x
            clear[(1,)](x)
            return doubled

        assert step(torch.ones(64, device="cuda")).sum() == 128
        """,
        chip="gfx950",
    )
    assert (run.failed, [kernel.name for kernel in run.kernels]) == (False, ["clear"])


def test_nothing_is_imported_that_the_program_does_not_import():
    run = run_source(
        """
        from importlib.util import find_spec
        find_spec("triton")
        assert not {"torch", "triton", "flydsl"} & set(sys.modules)
        """,
        chip="gfx950",
    )
    assert not run.failed


@pytest.mark.parametrize(("package", "module"), [("triton", "triton"), ("flydsl", "flydsl.compiler")])
@pytest.mark.parametrize("handler", ["raise", "pass"])
def test_a_version_without_the_hooks_is_named(package, module, handler, home, capfd):
    (home / package).mkdir()
    (home / package / "__init__.py").write_text("__version__ = '0.0.7'")
    (home / package / "compiler.py").touch()
    run = run_source(f"try:\n    import {module}\nexcept Exception:\n    {handler}\n")
    assert run.failed
    (problem,) = run.problems
    assert problem.startswith(f"cannot capture kernels from {package} 0.0.7: it has no `{package}.")
    assert "Traceback" not in capfd.readouterr().err


def test_no_output_of_the_program_reaches_standard_output(capfd):
    run = run_source(
        """
        import atexit, ctypes, os
        print("python")
        ctypes.CDLL(None).puts(b"native")
        os.system("echo child")
        atexit.register(print, "last")
        """
    )
    out, err = capfd.readouterr()
    assert (run.failed, out, sorted(err.split())) == (False, "", ["child", "last", "native", "python"])


@pytest.mark.parametrize(("target", "is_module"), [("tools/show.py", False), ("tools.show", True)])
def test_a_program_starts_as_python_would_start_it(target, is_module, home, capfd):
    (home / "tools").mkdir()
    (home / "tools/show.py").write_text("import sys\nprint(__name__, __file__, sys.argv[1:], sys.path[0])")
    arguments = ["-m", "two words", ""]
    assert not run_program(target, arguments, is_module=is_module).failed
    command = [sys.executable, *(["-m"] if is_module else []), target, *arguments]
    assert capfd.readouterr().err == subprocess.check_output(command, text=True)


@pytest.mark.parametrize(
    ("ending", "exit_code"),
    [("sys.exit()", 0), ("sys.exit(3)", 3), ("1 / 0", 1), ("def", 1), ("import os; os._exit(4)", 4)],
)
def test_the_end_of_a_program_is_reported(ending, exit_code):
    run = run_source(ending)
    assert (run.exit_code, run.failed) == (exit_code, exit_code != 0)


@needs("torch", "triton")
def test_a_program_that_is_killed_keeps_its_kernels():
    run = run_source(
        """
        import os, signal, torch, gluon_ring
        gluon_ring.total_of(torch.ones(4, 512), 1)
        os.kill(os.getpid(), signal.SIGKILL)
        """,
        chip="gfx950",
    )
    assert (run.exit_code, [kernel.name for kernel in run.kernels]) == (-signal.SIGKILL, ["sum_rows"])


@pytest.mark.parametrize(
    ("target", "kind"), [("absent.py", "script"), ("absent", "module"), ("absent.inner", "module")]
)
def test_a_missing_program_is_named(target, kind, capfd):
    run = run_program(target, is_module=kind == "module")
    assert (run.failed, run.problems) == (True, [f"cannot run `{target}`: no such {kind}"])
    assert capfd.readouterr().err == ""
