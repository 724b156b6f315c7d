"""Caffe, which only conda has."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from types import MappingProxyType

from provision.model.conda_spec import CondaSpec
from provision.model.facts import InstalledEnv
from provision.model.frameworks import build_named
from provision.model.settings import CPU
from provision.model.stack import Framework
from provision.stack.frameworks.base import FrameworkDefinition
from provision.stack.frameworks.builds import Build
from provision.stack.nvidia.cards import Card
from provision.stack.tables import Row, Tables

CHECK = '''
import tempfile

NET = """
layer { name: "a" type: "Input" top: "a" input_param { shape { dim: SIZE dim: SIZE } } }
layer { name: "image" type: "Input" top: "image" input_param { shape { dim: 1 dim: 1 dim: SIZE dim: SIZE } } }
layer { name: "product" type: "InnerProduct" bottom: "a" top: "product"
        inner_product_param { num_output: SIZE bias_term: false } }
layer { name: "convolution" type: "Convolution" bottom: "image" top: "convolution"
        convolution_param { num_output: 1 kernel_size: KERNEL bias_term: false } }
""".replace("SIZE", str(SIZE)).replace("KERNEL", str(KERNEL))


class Check:
    def __init__(self, caffe):
        self.caffe = caffe

    def is_gpu_build(self):
        return cuda_runtime() is not None

    def devices(self, gpus):
        # Caffe cannot count the cards, and ends the process on one that is not there.
        if not gpus:
            return ["cpu"]
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        if visible is not None:
            entries = [entry for entry in visible.split(",") if entry]
            gpus = min(gpus, len(entries))
        return ["gpu:{}".format(index) for index in range(gpus)]

    def compute(self, device, a, b, kernel):
        caffe = self.caffe
        if device == "cpu":
            caffe.set_mode_cpu()
        else:
            caffe.set_mode_gpu()
            caffe.set_device(device_number(device))
        with tempfile.NamedTemporaryFile("w", suffix=".prototxt") as file:
            file.write(NET)
            file.flush()
            net = caffe.Net(file.name, caffe.TEST)
        net.blobs["a"].data[...] = a
        net.blobs["image"].data[...] = [[a]]
        net.params["product"][0].data[...] = [list(column) for column in zip(*b)]
        net.params["convolution"][0].data[...] = [[kernel]]
        net.forward()
        return [net.blobs[name].data.tolist() for name in ("product", "convolution")]
'''


def _cpu_build(row: Row) -> Build:
    framework = Framework(
        name="caffe",
        version=row["caffe"],
        build=CPU,
        cuda=None,
        source=row["source"],
        conda=(f"{row['package']}={row['caffe']}",),
        channels=(row["source"],),
        exclusive=True,
    )
    return Build(framework, tuple(row["python"]), unverified=bool(row.get("unverified")))


def _gpu_build(row: Row) -> Build:
    build = _cpu_build(row)
    cuda = row["cuda"]
    specs = (*build.framework.conda, f"cudatoolkit={cuda}")
    framework = replace(build.framework, build=build_named(cuda), cuda=cuda, conda=specs)
    return replace(build, framework=framework, runs_on=partial(Card.runs_cuda, version=cuda))


class Caffe(FrameworkDefinition):
    name = "caffe"
    title = "Caffe"
    example_version = "1.0"
    pip_names = ()
    conda_names = ("caffe-gpu", "caffe")
    check = CHECK
    check_environment = MappingProxyType({"GLOG_minloglevel": "2"})  # by default it logs every layer

    usual_source = "defaults"
    turn = 1
    pip_hint = "use `source: defaults`, or `conda-forge` for the CPU"
    takes_wheel = False
    own_folders = "caffe"
    pip_parts = ""

    def sources(self, tables: Tables) -> tuple[str, ...]:
        return tuple(dict.fromkeys(row["source"] for row in tables.get("caffe", "builds")))

    def builds(self, tables: Tables, source: str, on_gpu: bool) -> Iterator[Build]:
        for row in tables.get("caffe", "builds"):
            is_for_gpu = "cuda" in row
            if row["source"] == source and is_for_gpu == on_gpu:
                yield _gpu_build(row) if on_gpu else _cpu_build(row)

    def windows_builds(self, tables: Tables, source: str, on_gpu: bool) -> Iterable[Build]:
        return self.builds(tables, source, on_gpu)

    def from_channel(self, framework: Framework, on_gpu: bool) -> Framework:
        return replace(super().from_channel(framework, on_gpu), exclusive=True)

    def installed_conda_build(self, env: InstalledEnv, build_string: str) -> str | None:
        """Its build strings do not name a CUDA, so the toolkit beside it tells."""
        if "caffe-gpu" not in env.conda or "cudatoolkit" not in env.conda:
            return CPU
        toolkit_version, _ = env.conda["cudatoolkit"]
        return build_named(toolkit_version)

    def listed_channel(self, spec: CondaSpec, channels: Sequence[str]) -> str | None:
        return "defaults" if spec.name == "caffe-gpu" else None


FRAMEWORK = Caffe
