"""A simulated CUDA device, for testing the GPU code paths on a machine without one.

Tensors stay in host memory and hold real values, but those moved to the GPU report a CUDA device,
so the product takes its GPU branches. Mixing devices fails as it does under CUDA. Kernel launches,
synchronisations and uploads from pageable memory are counted.
"""

import contextlib
import functools
import weakref
from collections import Counter
from collections.abc import Callable
from types import SimpleNamespace
from typing import NamedTuple

import pytest
import torch
import torch._dynamo  # its import enumerates torch's functions, so it must precede the patches
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

GPU_DEVICE = torch.device("cuda", 0)
CPU_DEVICE = torch.device("cpu")

TENSOR_FACTORIES = ["zeros", "ones", "empty", "full", "arange", "eye", "rand", "randn", "randint"]
HOST_DATA_FACTORIES = ["tensor", "as_tensor"]
SYNCHRONIZING_OPERATORS = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "_unique2"}
OPERATORS_WITHOUT_KERNEL = {
    "empty",
    "empty_like",
    "new_empty",
    "empty_strided",
    "_unsafe_view",
    "_local_scalar_dense",
}
CROSS_DEVICE_OPERATORS = {
    "copy_",
    "set_",
    "_has_compatible_shallow_copy_type",
    "_pack_padded_sequence",
}


def is_on_gpu(tensor):
    """Return None if torch's C++ code created the tensor. Its first use then sets its device."""
    if tensor.layout != torch.strided:
        return False
    return getattr(tensor.untyped_storage(), "on_gpu", None)


def _set_default_device(tensor, on_gpu):
    """Assign a device to `tensor`, unless it has one."""
    if is_on_gpu(tensor) is None:
        tensor.untyped_storage().on_gpu = on_gpu
    return tensor


def _collect_tensors(value):
    """Return the tensors in nested lists and tuples. This is much faster than torch's pytree."""
    if isinstance(value, Tensor):
        return [value]
    tensors = []
    if isinstance(value, list | tuple):
        for item in value:
            tensors += _collect_tensors(item)
    return tensors


def _is_cuda_device(device):
    return isinstance(device, int) or torch.device(device).type == "cuda"


def _run_lstm_cell(input_gates, hidden_gates, previous_cell, *_biases):
    assert input_gates.dtype == previous_cell.dtype, "the operator requires a single dtype"
    input_gate, forget_gate, cell_gate, output_gate = (input_gates + hidden_gates).chunk(4, 1)
    input_gate = input_gate.sigmoid()
    forget_gate = forget_gate.sigmoid()
    cell_gate = cell_gate.tanh()
    output_gate = output_gate.sigmoid()
    cell = forget_gate * previous_cell + input_gate * cell_gate
    activations = torch.cat([input_gate, forget_gate, cell_gate, output_gate], 1)
    return output_gate * cell.tanh(), cell, activations


def _run_lstm_cell_backward(grad_hidden, grad_cell, previous_cell, cell, activations, _has_bias):
    input_gate, forget_gate, cell_gate, output_gate = activations.chunk(4, 1)
    grad_state = grad_cell + grad_hidden * output_gate * (1 - cell.tanh() ** 2)
    grad_gates = [
        grad_state * cell_gate * input_gate * (1 - input_gate),
        grad_state * previous_cell * forget_gate * (1 - forget_gate),
        grad_state * input_gate * (1 - cell_gate * cell_gate),
        grad_hidden * cell.tanh() * output_gate * (1 - output_gate),
    ]
    return torch.cat(grad_gates, 1), grad_state * forget_gate, None


# CPU implementations of the aten operators that exist only for CUDA.
CUDA_ONLY_OPERATORS = {
    "_thnn_fused_lstm_cell": _run_lstm_cell,
    "_thnn_fused_lstm_cell_backward_impl": _run_lstm_cell_backward,
}


class RecordedCall(NamedTuple):
    function: Callable
    args: tuple
    kwargs: dict
    outputs: list[Tensor]


class SimulatedGraph:
    """A CUDA graph: it replays each operator on the tensors and scalars of the capture."""

    def __init__(self):
        self.calls = []
        self.memory_pool = None  # the set of live graphs that share it

    def pool(self):
        return self.memory_pool

    def register_generator_state(self, _generator):
        pass

    def replay(self):
        with _disable_current_modes(), torch.no_grad():
            for call in self.calls:
                results = _collect_tensors(call.function(*call.args, **call.kwargs))
                for output, result in zip(call.outputs, results, strict=True):
                    output.data.copy_(result)


class SimulatedGenerator(torch.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.on_gpu = _is_cuda_device(device)
        return generator


def _bypass_simulation(function):
    def call_without_dispatch(*args, **kwargs):
        with _disable_current_modes():
            return function(*args, **kwargs)

    return call_without_dispatch


def _make_constant_function(value):
    return lambda *_args, **_kwargs: value


def _patch_attributes(monkeypatch, target, **attributes):
    for name, value in attributes.items():
        monkeypatch.setattr(target, name, value, raising=False)


class SimulatedGPU(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls):
        return False  # nothing is compiled, and hiding each operator from Dynamo is slow

    def __init__(self):
        super().__init__()
        self.counts = Counter()
        self.capturing_graph = None
        self.forced_on_gpu = None  # if not None, the device of the operators' outputs

    def install(self, monkeypatch):
        """Patch torch so that it reports one GPU."""
        self._patch_tensor_class(monkeypatch)
        self._patch_torch_functions(monkeypatch)
        self._patch_cuda_module(monkeypatch)
        return self

    def __torch_dispatch__(self, operator, _types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = operator.overloadpacket.__name__
        inputs = _collect_tensors([args, list(kwargs.values())])
        input_devices = [is_on_gpu(tensor) for tensor in inputs]
        if any(input_devices):
            for tensor in inputs:
                _set_default_device(tensor, on_gpu=True)
            self.check_gpu_operation(operator, args, inputs)

        function = CUDA_ONLY_OPERATORS.get(name, operator)
        if self.capturing_graph is not None and name == "_foreach_add_":
            # A real capture executes nothing, so it must not accumulate gradients.
            self.capturing_graph.calls.append(RecordedCall(function, args, kwargs, []))
            return None
        result = function(*args, **kwargs)

        outputs = _collect_tensors(result)
        on_gpu = self._infer_output_device(input_devices)
        if name == "_pack_padded_sequence":
            _set_default_device(outputs[1], on_gpu=False)  # batch_sizes is always on the CPU
        for tensor in outputs:
            _set_default_device(tensor, on_gpu)
        if on_gpu is not False and not operator.is_view and name not in OPERATORS_WITHOUT_KERNEL:
            self.counts["launches"] += 1
            if self.capturing_graph is not None:
                self.capturing_graph.calls.append(RecordedCall(function, args, kwargs, outputs))
        return result

    def _infer_output_device(self, input_devices):
        """Return True for the GPU, False for the CPU, or None if no input has a device."""
        if self.forced_on_gpu is not None:
            return self.forced_on_gpu
        if any(input_devices):
            return True
        return False if False in input_devices else None

    def check_gpu_operation(self, operator, args, inputs):
        """Fail where CUDA would, and count the synchronisations and uploads."""
        assert operator.namespace != "mkldnn", f"{operator} runs only on a CPU"
        name = operator.overloadpacket.__name__
        cpu_inputs = [tensor for tensor in inputs if not is_on_gpu(tensor)]
        mixes_devices = any(tensor.dim() > 0 for tensor in cpu_inputs)  # CPU scalars are allowed
        if name in SYNCHRONIZING_OPERATORS or (name == "copy_" and not is_on_gpu(inputs[0])):
            self._record_synchronization()
        elif name == "copy_" and cpu_inputs:
            self._record_upload(cpu_inputs[0], non_blocking=any(args[2:]))
        elif name in ("index", "index_put_") and is_on_gpu(inputs[0]) and mixes_devices:
            self._record_synchronization()  # the indices are uploaded
        elif name not in CROSS_DEVICE_OPERATORS:
            assert not mixes_devices, f"{operator} mixes devices"

    def _record_synchronization(self):
        assert self.capturing_graph is None, "synchronisation is not allowed during a capture"
        self.counts["synchronizations"] += 1

    def _record_upload(self, source, non_blocking):
        assert self.capturing_graph is None, "each replay would upload the same stale memory"
        if not non_blocking:
            self._record_synchronization()
        elif not source.is_pinned():
            self.counts["pageable_uploads"] += 1

    @contextlib.contextmanager
    def _force_output_device(self, on_gpu):
        previous = self.forced_on_gpu
        self.forced_on_gpu = on_gpu
        try:
            yield
        finally:
            self.forced_on_gpu = previous

    @contextlib.contextmanager
    def _capture_graph(self, graph, pool=None, stream=None):
        """CUDA releases a memory pool with its last graph, after which it cannot be reused."""
        assert pool is None or len(pool) > 0, "the memory pool was released"
        graph.memory_pool = weakref.WeakSet() if pool is None else pool
        graph.memory_pool.add(graph)
        self.capturing_graph = graph
        try:
            yield
        finally:
            self.capturing_graph = None

    def _wrap_factory(self, factory, copies_host_data):
        @functools.wraps(factory)
        def create_tensor(*args, device=None, **kwargs):
            if copies_host_data and isinstance(args[0], Tensor):
                return args[0].to(device, kwargs.get("dtype"))
            if device is None or not _is_cuda_device(device):
                with self._force_output_device(on_gpu=False):
                    tensor = factory(*args, device=device, **kwargs)
                return _set_default_device(tensor, on_gpu=False)
            if copies_host_data:
                return create_tensor(*args, **kwargs).to(GPU_DEVICE)
            assert getattr(kwargs.get("generator"), "on_gpu", True), "the generator is on the CPU"
            with self._force_output_device(on_gpu=True):
                return factory(*args, **kwargs)

        return create_tensor

    def _patch_tensor_class(self, monkeypatch):
        original_to = Tensor.to
        original_numpy = _bypass_simulation(Tensor.numpy)
        original_tolist = _bypass_simulation(Tensor.tolist)

        def move_tensor(tensor, *args, copy=False, **kwargs):
            if args and isinstance(args[0], Tensor):
                args = (args[0].device, args[0].dtype, *args[1:])
            device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
            if dtype is None:
                dtype = tensor.dtype
            if device is None or _is_cuda_device(device) == tensor.is_cuda:
                return original_to(tensor, dtype, copy=copy)
            if tensor.is_cuda:
                self._record_synchronization()
            else:
                self._record_upload(tensor, non_blocking)
            with self._force_output_device(on_gpu=_is_cuda_device(device)):
                return original_to(tensor, dtype, copy=True)

        def convert_to_numpy(tensor, **kwargs):
            assert not tensor.is_cuda, "numpy cannot read GPU memory"
            return original_numpy(tensor, **kwargs)

        def pin_memory(tensor):
            pinned_copy = tensor.clone()
            pinned_copy.untyped_storage().pinned = True
            return pinned_copy

        _patch_attributes(
            monkeypatch,
            Tensor,
            device=property(lambda tensor: GPU_DEVICE if is_on_gpu(tensor) else CPU_DEVICE),
            is_cuda=property(lambda tensor: bool(is_on_gpu(tensor))),
            is_cpu=property(lambda tensor: not is_on_gpu(tensor)),
            to=move_tensor,
            cpu=lambda tensor: move_tensor(tensor, CPU_DEVICE),
            cuda=lambda tensor, *_: move_tensor(tensor, GPU_DEVICE),
            numpy=convert_to_numpy,
            tolist=lambda tensor: original_tolist(move_tensor(tensor, CPU_DEVICE)),
            pin_memory=pin_memory,
            is_pinned=lambda tensor: getattr(tensor.untyped_storage(), "pinned", False),
        )

    def _patch_torch_functions(self, monkeypatch):
        for name in TENSOR_FACTORIES + HOST_DATA_FACTORIES:
            factory = self._wrap_factory(getattr(torch, name), name in HOST_DATA_FACTORIES)
            monkeypatch.setattr(torch, name, factory)

        original_from_numpy = torch.from_numpy
        _patch_attributes(
            monkeypatch,
            torch,
            from_numpy=lambda array: _set_default_device(original_from_numpy(array), on_gpu=False),
            Generator=SimulatedGenerator,
            save=_bypass_simulation(torch.save),
            load=_bypass_simulation(torch.load),
        )

        original_group_tensors = torch._C._group_tensors_by_device_and_dtype

        def group_by_simulated_device(*args):
            groups = {}
            for (_, dtype), group in original_group_tensors(*args).items():
                tensor_lists, _ = group
                groups[tensor_lists[0][0].device, dtype] = group
            return groups

        monkeypatch.setattr(
            torch._C, "_group_tensors_by_device_and_dtype", group_by_simulated_device
        )

    def _patch_cuda_module(self, monkeypatch):
        stream = SimpleNamespace(wait_stream=lambda _: None, is_capturing=lambda: False)
        return_values = {
            "is_available": True,
            "device_count": 1,
            "current_device": 0,
            "get_device_capability": (9, 0),
            "get_device_name": "Simulated",
            "is_bf16_supported": True,
            "Stream": stream,
            "current_stream": stream,
            "stream": contextlib.nullcontext(),
            "is_current_stream_capturing": False,
            "set_device": None,
            "synchronize": None,
            "empty_cache": None,
        }
        for name, value in return_values.items():
            monkeypatch.setattr(torch.cuda, name, _make_constant_function(value))
        _patch_attributes(
            monkeypatch,
            torch.cuda,
            CUDAGraph=SimulatedGraph,
            graph=self._capture_graph,
            default_generators=(torch.default_generator,),
        )
        monkeypatch.setattr(torch.accelerator, "current_stream", _make_constant_function(stream))
        monkeypatch.setattr(torch.backends.cudnn, "is_acceptable", _make_constant_function(False))


@pytest.fixture
def simulated_gpu(monkeypatch):
    """The `SimulatedGPU`. The test is skipped on a machine with a real GPU."""
    if torch.cuda.is_available():
        pytest.skip("a real GPU is present")
    with SimulatedGPU().install(monkeypatch) as simulation:
        yield simulation


@pytest.fixture(params=["simulated", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request):
    """The `SimulatedGPU`, or None in the variant of the test that uses a real GPU."""
    return request.getfixturevalue("simulated_gpu") if request.param == "simulated" else None
