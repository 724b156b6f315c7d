"""Make a framework multiply and convolve fresh random inputs, and check both in plain Python.

Runs in the env, so on Python 2.7 and later: types are comments.

Usage: framework_check.py torch|tensorflow VERSION GPU_COUNT PREFIX [COMPANION...]
"""

import importlib
import os
import random
import subprocess
import sys

MYPY = False
if MYPY:
    from typing import Any, Iterator  # noqa: F401

SIZE, KERNEL = 16, 3
# Small whole numbers stay exact in TF32, so any real error is at least 1.
TOLERANCE = 0.25
NO_ROOM = ("out of memory", "OUT_OF_MEMORY", "ALLOC_FAILED", "busy or unavailable")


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


class Torch:
    def __init__(self):
        # type: () -> None
        self.module = importlib.import_module("torch")  # type: Any

    def devices(self, on_gpu):
        # type: (bool) -> Any
        torch = self.module
        if not on_gpu:
            return ["cpu"]
        if torch.version.cuda is None:
            raise Failure("this is a CPU build, on a host with a GPU")
        if not torch.cuda.is_available():
            torch.tensor([0.0]).to("cuda:0")  # raises with the cause
        return ["cuda:{}".format(index) for index in range(torch.cuda.device_count())]

    def compute(self, device, a, b, kernel):
        # type: (str, Any, Any, Any) -> Any
        torch = self.module
        left, right, image, weights = [torch.tensor(x).to(device) for x in (a, b, [[a]], [[kernel]])]
        results = torch.mm(left, right), torch.nn.functional.conv2d(image, weights)
        if any(str(result.device) != device for result in results):
            raise Failure("the result is not on " + device)
        return [result.cpu().tolist() for result in results]


class TensorFlow:
    def __init__(self):
        # type: () -> None
        os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"  # by default it takes the whole card
        self.module = importlib.import_module("tensorflow")  # type: Any
        self.uses_sessions = self.module.__version__.startswith("1.")

    def session(self):
        # type: () -> Any
        config = self.module.ConfigProto(allow_soft_placement=False)
        config.gpu_options.allow_growth = True
        return self.module.Session(config=config)

    def devices(self, on_gpu):
        # type: (bool) -> Any
        tf = self.module
        if not on_gpu:
            return ["/device:CPU:0"]
        if not tf.test.is_built_with_cuda():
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


def others_use_a_gpu():
    # type: () -> bool
    try:
        pids = subprocess.check_output(["nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader"])
    except (OSError, subprocess.CalledProcessError):
        return False
    return any(pid.isdigit() for pid in pids.decode().split())


def shadowing_libraries():
    # type: () -> Iterator[str]
    for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":"):
        needed = folder.startswith(sys.prefix) or folder in os.environ.get("PROVISION_LIBRARY_PATH", "").split(":")
        if os.path.isdir(folder) and not needed:
            for name in sorted(os.listdir(folder)):
                if name.startswith(("libcudnn.so.", "libnvJitLink.so.")) and name.count(".") == 2:
                    yield os.path.join(folder, name)


def explain(error):
    # type: (Exception) -> str
    # Old TensorFlow wraps the loader's message in a page of traceback.
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
    text = next((line for line in lines if line.startswith(("ImportError", "OSError"))), lines[0])
    shadows = list(shadowing_libraries())
    if shadows and not isinstance(error, Failure):
        text += " (LD_LIBRARY_PATH puts {} first)".format(", ".join(shadows))
    return text


def load(name, version, prefix):
    # type: (str, str, str) -> Any
    if os.path.realpath(sys.prefix) != os.path.realpath(prefix):
        raise Failure("`python` in this shell is {}, not the env's".format(sys.executable))
    framework = Torch() if name == "torch" else TensorFlow()
    found = framework.module.__version__
    wanted = [] if version == "latest" else version.split(".")[:3]
    if found.split("+")[0].split(".")[: len(wanted)] != wanted:
        raise Failure("{} is version {}, not {}".format(framework.module.__file__, found, version))
    return framework


def main(name, version, gpu_count, prefix, *companions):
    # type: (str, str, str, str, *str) -> None
    gpus, hidden = int(gpu_count), os.environ.get("CUDA_VISIBLE_DEVICES")
    why = "" if hidden is None else "; CUDA_VISIBLE_DEVICES=" + hidden
    busy = gpus > 0 and others_use_a_gpu()
    try:
        framework = load(name, version, prefix)
        devices = framework.devices(gpus > 0)
        if not devices:
            raise Failure("it sees no GPU" + why)
        for companion in companions:
            importlib.import_module(companion)
    except Exception as error:
        print("failed: {}: {}".format(name, explain(error)))
        return
    if len(devices) < gpus:
        print("skipped: {} sees {} of the {} GPUs in this shell{}".format(name, len(devices), gpus, why))
    for device in devices:
        label = "{} {} on {}".format(name, framework.module.__version__, device)
        inputs = random_matrix(SIZE), random_matrix(SIZE), random_matrix(KERNEL)
        try:
            got, expected = framework.compute(device, *inputs), expected_results(*inputs)
            compare("matrix product", got[0], expected[0])
            compare("convolution", got[1], expected[1])
        except Exception as error:
            if busy and any(text in str(error) for text in NO_ROOM):
                print("skipped: {}, because the GPU is in use ({})".format(label, explain(error)))
            else:
                print("failed: {}: {}".format(label, explain(error)))
        else:
            print("ok: {}: matrix product and convolution are right".format(label))


if __name__ == "__main__":
    main(*sys.argv[1:])
