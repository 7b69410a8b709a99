"""State dicts in the format of torch before 1.6, in which LPIPS's and many other published weights come.

`torch.load(weights_only=True)` refuses that format, and without that option it runs the file's pickles. So this reader
stays while the lpips package ships such files. Here opcodes are read as data: a name stays a string, and nothing is
imported or called.
"""

import pickletools
from dataclasses import dataclass
from typing import IO, Any

import torch

DTYPES = {
    "FloatStorage": torch.float32,
    "DoubleStorage": torch.float64,
    "HalfStorage": torch.float16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}
CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}


@dataclass(frozen=True)
class _View:
    key: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def read_state(file: IO[bytes]) -> dict[str, torch.Tensor]:
    """The file is five pickles (magic number, protocol, system, state, storage keys), then each storage's bytes."""
    dtypes: dict[str, torch.dtype] = {}
    *_, state, keys = (_read_pickle(file, dtypes) for _ in range(5))
    storages = {}
    for key in keys:
        count = int.from_bytes(file.read(8), "little")
        storages[key] = torch.frombuffer(
            bytearray(file.read(count * dtypes[key].itemsize)), dtype=dtypes[key], count=count
        )
    views = state.get("state_dict", state)
    return {name: storages[v.key].as_strided(v.shape, v.strides, v.offset) for name, v in views.items()}


def _read_pickle(file: IO[bytes], dtypes: dict[str, torch.dtype]) -> Any:
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[int, Any] = {}

    def take(count: int | None = None) -> list[Any]:
        """That many items, or all since the last mark."""
        start = marks.pop() if count is None else len(stack) - count
        items, stack[start:] = stack[start:], []
        return items

    for opcode, argument, _ in pickletools.genops(file):
        match name := opcode.name:
            case "PROTO" | "STOP":
                pass
            case "MARK":
                marks.append(len(stack))
            case "BINPUT" | "LONG_BINPUT":
                memo[int(str(argument))] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[int(str(argument))])
            case "EMPTY_LIST" | "EMPTY_DICT":
                stack.append([] if name == "EMPTY_LIST" else {})
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(take(int(name[5:]) if name[5:] else None)))
            case "APPEND" | "APPENDS":
                items = take(1 if name == "APPEND" else None)
                stack[-1].extend(items)
            case "SETITEM" | "SETITEMS":
                items = take(2 if name == "SETITEM" else None)
                stack[-1].update(zip(items[::2], items[1::2], strict=True))
            case "BUILD":  # a state dict's metadata
                stack.pop()
            case "BINPERSID":
                _, kind, key, *_ = stack.pop()
                dtypes[key] = DTYPES[kind.split()[-1]]
                stack.append(key)
            case "REDUCE":
                stack.append(_stand_in(*take(2)))
            case _:  # a number, a string or a global's name
                stack.append(CONSTANTS[name] if argument is None else argument)
    return stack.pop()


def _stand_in(name: str, arguments: tuple[Any, ...]) -> Any:
    match name:
        case "collections OrderedDict":
            return dict(*arguments)
        case "torch._utils _rebuild_tensor" | "torch._utils _rebuild_tensor_v2":
            return _View(*arguments[:4])
        case "torch._utils _rebuild_parameter":
            return arguments[0]
    raise ValueError(f"{name} is no part of a state dict")
