"""Make a framework multiply and convolve fresh random inputs, and check both in plain Python.

Runs in the env, so on Python 2.7 and later: types are comments.

Usage: framework_check.py torch|tensorflow|jax|caffe VERSION GPU_COUNT PREFIX OTHERS [COMPANION...]

OTHERS are the env's other frameworks, with commas. They are imported first, since their libraries may then win.
"""

import importlib
import os
import random
import re
import subprocess
import sys
import tempfile

MYPY = False
if MYPY:
    from typing import Any, Iterator  # noqa: F401

SIZE, KERNEL = 16, 3
# Small whole numbers stay exact in TF32, so any real error is at least 1.
TOLERANCE = 0.25
NO_ROOM = re.compile(r"(?i)out.of.memory|OOM when|ALLOC_FAILED|busy or unavailable")
COMPANIONS = ("torchvision", "torchaudio")


class Failure(Exception):
    pass


def random_matrix(size):
    # type: (int) -> Any
    source = random.SystemRandom()
    return [[float(source.randint(-8, 8)) for _ in range(size)] for _ in range(size)]


def flatten(nested):
    # type: (Any) -> Any
    return [x for part in nested for x in flatten(part)] if isinstance(nested, list) else [nested]


def expected_results(a, b, kernel):
    # type: (Any, Any, Any) -> Any
    whole, window, positions = range(SIZE), range(KERNEL), range(SIZE - KERNEL + 1)
    product = [sum(a[i][k] * b[k][j] for k in whole) for i in whole for j in whole]
    convolution = [
        sum(a[i + y][j + x] * kernel[y][x] for y in window for x in window) for i in positions for j in positions
    ]
    return product, convolution


def compare(operation, got, expected):
    # type: (str, Any, Any) -> None
    got = flatten(got)
    if len(got) != len(expected) or not all(abs(got[i] - x) < TOLERANCE for i, x in enumerate(expected)):
        raise Failure("the {} gave a wrong result".format(operation))


def is_installed(package):
    # type: (str) -> bool
    return any(os.path.isfile(os.path.join(folder, package, "__init__.py")) for folder in sys.path if folder)


def as_lists(tensor):
    # type: (Any) -> Any
    """Go through numpy where the env has it. A torch that was built for another numpy fails only there."""
    tensor = tensor.cpu()
    return tensor.numpy().tolist() if is_installed("numpy") else tensor.tolist()


class Torch:
    def __init__(self):
        # type: () -> None
        self.module = importlib.import_module("torch")  # type: Any

    def devices(self, gpus):
        # type: (int) -> Any
        torch = self.module
        if not gpus:
            return ["cpu"]
        if getattr(getattr(torch, "version", None), "cuda", "unknown") is None:
            raise Failure("this is a CPU build, on a host with a GPU")
        if not torch.cuda.is_available():
            torch.FloatTensor([0.0]).cuda()  # raises with the cause
        return ["cuda:{}".format(index) for index in range(torch.cuda.device_count())]

    def is_gpu_build(self):
        # type: () -> bool
        return getattr(getattr(self.module, "version", None), "cuda", None) is not None

    def compute_before_0_4(self, device, inputs):
        # type: (str, Any) -> Any
        torch, on_gpu = self.module, device != "cpu"
        tensors = [torch.FloatTensor(x).cuda(int(device[5:])) if on_gpu else torch.FloatTensor(x) for x in inputs]
        image, weights = map(torch.autograd.Variable, tensors[2:])
        results = torch.mm(*tensors[:2]), importlib.import_module("torch.nn.functional").conv2d(image, weights).data
        if any(result.is_cuda != on_gpu for result in results):
            raise Failure("the result is not on " + device)
        return [as_lists(result) for result in results]

    def compute(self, device, a, b, kernel):
        # type: (str, Any, Any, Any) -> Any
        torch, inputs = self.module, (a, b, [[a]], [[kernel]])
        if not hasattr(torch, "device") and torch.__version__.startswith(("0.1", "0.2", "0.3")):
            return self.compute_before_0_4(device, inputs)
        left, right, image, weights = [torch.tensor(x).to(device) for x in inputs]
        results = torch.mm(left, right), torch.nn.functional.conv2d(image, weights)
        if any(str(result.device) != device for result in results):
            raise Failure("the result is not on " + device)
        return [as_lists(result) for result in results]


class Jax:
    def __init__(self):
        # type: () -> None
        self.module = importlib.import_module("jax")  # type: Any
        self.numpy = importlib.import_module("jax.numpy")  # type: Any
        self.named = {}  # type: Any

    def is_gpu_build(self):
        # type: () -> bool
        return any(name.startswith("jax_cuda") for name in sys.modules)

    def devices(self, gpus):
        # type: (int) -> Any
        kind = "gpu" if gpus else "cpu"
        self.named = {"{}:{}".format(kind, device.id): device for device in self.module.devices(kind)}
        return sorted(self.named)

    def compute(self, device, a, b, kernel):
        # type: (str, Any, Any, Any) -> Any
        jax, target = self.module, self.named[device]
        left, right, image, weights = [jax.device_put(self.numpy.array(x), target) for x in (a, b, [[a]], [[kernel]])]
        results = self.numpy.matmul(left, right), jax.lax.conv(image, weights, (1, 1), "VALID")
        if any(result.devices() != {target} for result in results):
            raise Failure("the result is not on " + device)
        return [result.tolist() for result in results]


class Caffe:
    NET = """
    layer { name: "a" type: "Input" top: "a" input_param { shape { dim: SIZE dim: SIZE } } }
    layer { name: "image" type: "Input" top: "image" input_param { shape { dim: 1 dim: 1 dim: SIZE dim: SIZE } } }
    layer { name: "product" type: "InnerProduct" bottom: "a" top: "product"
            inner_product_param { num_output: SIZE bias_term: false } }
    layer { name: "convolution" type: "Convolution" bottom: "image" top: "convolution"
            convolution_param { num_output: 1 kernel_size: KERNEL bias_term: false } }
    """.replace("SIZE", str(SIZE)).replace("KERNEL", str(KERNEL))

    def __init__(self):
        # type: () -> None
        self.module = importlib.import_module("caffe")  # type: Any

    def is_gpu_build(self):
        # type: () -> bool
        return cuda_runtime() is not None

    def devices(self, gpus):
        # type: (int) -> Any
        """Caffe cannot count them, and ends the process on one that is not there."""
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        count = gpus if visible is None else min(gpus, len(list(filter(None, visible.split(",")))))
        return ["gpu:{}".format(index) for index in range(count)] if gpus else ["cpu"]

    def compute(self, device, a, b, kernel):
        # type: (str, Any, Any, Any) -> Any
        caffe = self.module
        if device == "cpu":
            caffe.set_mode_cpu()
        else:
            caffe.set_mode_gpu()
            caffe.set_device(int(device[4:]))
        with tempfile.NamedTemporaryFile("w", suffix=".prototxt") as file:
            file.write(self.NET)
            file.flush()
            net = caffe.Net(file.name, caffe.TEST)
        net.blobs["a"].data[...], net.blobs["image"].data[...] = a, [[a]]
        net.params["product"][0].data[...] = [[row[column] for row in b] for column in range(SIZE)]
        net.params["convolution"][0].data[...] = [[kernel]]
        net.forward()
        return [net.blobs[name].data.tolist() for name in ("product", "convolution")]


class TensorFlow:
    def __init__(self):
        # type: () -> None
        self.module = importlib.import_module("tensorflow")  # type: Any
        self.uses_sessions = self.module.__version__.startswith("1.")

    def is_gpu_build(self):
        # type: () -> bool
        return bool(self.module.test.is_built_with_cuda())

    def session(self):
        # type: () -> Any
        config = self.module.ConfigProto(allow_soft_placement=False)
        config.gpu_options.allow_growth = True
        return self.module.Session(config=config)

    def devices(self, gpus):
        # type: (int) -> Any
        tf = self.module
        if not gpus:
            return ["/device:CPU:0"]
        if not self.is_gpu_build():
            raise Failure("this is a CPU build, on a host with a GPU")
        if self.uses_sessions:
            with self.session() as session:
                count = sum(device.device_type == "GPU" for device in session.list_devices())
        else:
            tf.config.set_soft_device_placement(False)
            count = len(tf.config.experimental.list_physical_devices("GPU"))
        return ["/device:GPU:{}".format(index) for index in range(count)]

    def compute(self, device, a, b, kernel):
        # type: (str, Any, Any, Any) -> Any
        tf = self.module
        values = [a, b, [[[[x] for x in row] for row in a]], [[[[x]] for x in row] for row in kernel]]
        with tf.device(device):
            # Placeholders, since the graph optimiser would fold constants on the CPU.
            inputs = [tf.placeholder(tf.float32) if self.uses_sessions else tf.constant(x) for x in values]
            results = [
                tf.matmul(inputs[0], inputs[1]),
                tf.nn.conv2d(inputs[2], inputs[3], [1, 1, 1, 1], "VALID"),
            ]
        if self.uses_sessions:
            with self.session() as session:
                feed = {inputs[position]: value for position, value in enumerate(values)}
                return [result.tolist() for result in session.run(results, feed_dict=feed)]
        if not all(result.device.endswith(device) for result in results):
            raise Failure("the result is not on " + device)
        return [result.numpy().tolist() for result in results]


FRAMEWORKS = {"torch": Torch, "tensorflow": TensorFlow, "jax": Jax, "caffe": Caffe}  # type: Any


def cuda_runtime():
    # type: () -> Any
    """The folder of the CUDA libraries that this process has loaded."""
    with open("/proc/self/maps") as maps:
        found = re.findall(r" (/.*)/libcu(?:dart|blas)[-.]", maps.read())
    return found[0] if found else None


def ask_nvidia_smi(query):
    # type: (str) -> Any
    try:
        return subprocess.check_output(["nvidia-smi", query, "--format=csv,noheader"]).decode().split()
    except (OSError, subprocess.CalledProcessError):
        return []


def others_use_a_gpu():
    # type: () -> bool
    return any(pid.isdigit() for pid in ask_nvidia_smi("--query-compute-apps=pid"))


def hidden_cards(gpus):
    # type: (int) -> Any
    """Return the numbers of the cards that CUDA_VISIBLE_DEVICES leaves out."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return []
    entries = [entry.strip() for entry in visible.split(",")]
    shown = {int(entry) for entry in entries if entry.isdigit()}
    prefixes = tuple(entry for entry in entries if entry.startswith("GPU-"))
    if prefixes:
        uuids = ask_nvidia_smi("--query-gpu=uuid")
        shown.update(index for index, uuid in enumerate(uuids) if uuid.startswith(prefixes))
    return [index for index in range(gpus) if index not in shown]


def report_unseen_cards(name, seen, gpus, why):
    # type: (str, int, int, str) -> None
    shortfall = "{} sees {} of the {} GPUs in this shell{}".format(name, seen, gpus, why)
    hidden = hidden_cards(gpus)
    if "Enabled" in ask_nvidia_smi("--query-gpu=mig.mode.current"):
        print("skipped: {}; MIG is on, and CUDA then shows one instance to a process".format(shortfall))
    elif seen + len(hidden) >= gpus:
        print("skipped: " + shortfall)
        print(
            "ok: {}: only cards that are hidden on purpose are unseen: GPU {}".format(name, ", ".join(map(str, hidden)))
        )
    else:
        print("unproven: {}; if that is meant, list the cards to use in CUDA_VISIBLE_DEVICES".format(shortfall))


def shadowing_libraries():
    # type: () -> Iterator[str]
    for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":"):
        needed = folder.startswith(sys.prefix) or folder in os.environ.get("PROVISION_LIBRARY_PATH", "").split(":")
        if os.path.isdir(folder) and not needed:
            for name in sorted(os.listdir(folder)):
                if name.startswith(("libcudnn.so.", "libnvJitLink.so.")) and name.count(".") == 2:
                    yield os.path.join(folder, name)


def users_copy(name):
    # type: (str) -> str
    path = getattr(sys.modules.get(name), "__file__", None) or ""
    hides = path.startswith(os.path.expanduser("~/.local/lib/")) and os.path.isdir(sys.prefix + "/conda-meta")
    return "; it is {}, which hides the env's own".format(path) if hides else ""


def explain(error):
    # type: (Exception) -> str
    # Old TensorFlow wraps the loader's message in a page of traceback.
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
    text = next((line for line in lines if line.startswith(("ImportError", "OSError"))), lines[0])
    shadows = list(shadowing_libraries())
    if shadows and not isinstance(error, Failure):
        text += " (LD_LIBRARY_PATH puts {} first)".format(", ".join(shadows))
    return text


def load(name, version, prefix, others):
    # type: (str, str, str, str) -> Any
    if os.path.realpath(sys.prefix) != os.path.realpath(prefix):
        raise Failure("`python` in this shell is {}, not the env's".format(sys.executable))
    # By default these two take the whole card, and Caffe logs every layer.
    os.environ.update(TF_FORCE_GPU_ALLOW_GROWTH="true", XLA_PYTHON_CLIENT_PREALLOCATE="false", GLOG_minloglevel="2")
    for other in filter(None, others.split(",")):
        importlib.import_module(other)
    framework = FRAMEWORKS[name]()
    found = framework.module.__version__
    wanted = [] if version == "latest" else version.split(".")[:3]
    if re.findall(r"\d+", found)[: len(wanted)] != wanted:
        raise Failure("{} is version {}, not {}".format(framework.module.__file__, found, version))
    return framework


def check_device(name, framework, device, prefix, busy):
    # type: (str, Any, str, str, bool) -> bool
    """Return whether the device had room for the test."""
    label = "{} {} on {}".format(name, framework.module.__version__, device)
    inputs = random_matrix(SIZE), random_matrix(SIZE), random_matrix(KERNEL)
    try:
        got, expected = framework.compute(device, *inputs), expected_results(*inputs)
        compare("matrix product", got[0], expected[0])
        compare("convolution", got[1], expected[1])
    except Exception as error:
        if busy and NO_ROOM.search(str(error)):
            print("skipped: {}, because the GPU is in use ({})".format(label, explain(error)))
            return False
        print("failed: {}: {}".format(label, explain(error)))
        return True
    folder = None if "cpu" in device.lower() else cuda_runtime()
    if not folder:
        cuda = ""
    elif folder.startswith(os.path.realpath(prefix) + "/"):
        cuda = ", with the env's own CUDA"
    else:
        cuda = ", with the CUDA in " + folder
    print("ok: {}: matrix product and convolution are right{}".format(label, cuda))
    return True


def main(name, version, gpu_count, prefix, others, *companions):
    # type: (str, str, str, str, str, *str) -> None
    gpus, visible = int(gpu_count), os.environ.get("CUDA_VISIBLE_DEVICES")
    why = "" if visible is None else "; CUDA_VISIBLE_DEVICES=" + visible
    busy = gpus > 0 and others_use_a_gpu()
    no_room = "unproven: {} found no GPU with room to compute; verify again when one is free".format(name)
    try:
        framework = load(name, version, prefix, others)
        devices = framework.devices(gpus)
        if not devices:
            raise Failure("it sees no GPU")
        for companion in COMPANIONS if name == "torch" else ():
            if companion in companions or is_installed(companion):
                importlib.import_module(companion)
    except Exception as error:
        if busy and NO_ROOM.search(str(error)):
            print(no_room)
        else:
            print("failed: {}: {}{}{}".format(name, explain(error), users_copy(name), why if gpus else ""))
        return
    if not gpus and framework.is_gpu_build():
        print("skipped: {} is a CUDA build; with no NVIDIA GPU and driver to use, only its CPU code ran".format(name))
    had_room = [check_device(name, framework, device, prefix, busy) for device in devices]
    if not any(had_room):
        print(no_room)
    if len(devices) < gpus:
        report_unseen_cards(name, len(devices), gpus, why)


if __name__ == "__main__":
    main(*sys.argv[1:])
