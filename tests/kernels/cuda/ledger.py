"""Count what the host asks of an emulated GPU: launches, array calls and waits."""

import inspect
from collections import Counter

import array_api_strict as strict

from gpuforest._kernels.cuda import compiler
from tests.kernels.cuda.workout import name_of

_Array = type(strict.empty(0))

_NO_WORK = {
    "empty",
    "empty_like",
    "reshape",
    "isdtype",
    "finfo",
    "iinfo",
    "result_type",
    "can_cast",
}
_WAITING = {"__bool__", "__int__", "__float__", "__index__", "nonzero", "repeat"}
_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "and", "or", "xor", "lshift", "rshift")
_METHODS = (
    *(f"__{form}{name}__" for name in _BINARY for form in ("", "r", "i")),
    *(f"__{name}__" for name in ("eq", "ne", "lt", "le", "gt", "ge", "abs", "neg", "invert")),
    *(f"__{name}__" for name in ("getitem", "setitem", "dlpack", "bool", "int", "float", "index")),
)


class Ledger:
    """`totals` has "launches", "array calls" and "waits"; `launches` has each kernel's share."""

    def __init__(self, monkeypatch):
        self.totals, self.launches, self._is_inside = Counter(), Counter(), False
        monkeypatch.setattr(compiler, "_queue", self._noted("launch", compiler._queue))
        functions = (name for name in strict.__all__ if inspect.isfunction(getattr(strict, name)))
        for owner, names in ((strict, functions), (_Array, _METHODS)):
            for name in names:
                if name not in _NO_WORK and "array_" not in name:
                    monkeypatch.setattr(owner, name, self._noted(name, getattr(owner, name)))

    def of(self, work, *arguments, **options):
        """The totals of one call."""
        before = self.totals.copy()
        work(*arguments, **options)
        return self.totals - before

    def _noted(self, name, original):
        def noted(*arguments, **options):
            if self._is_inside:
                return original(*arguments, **options)
            self._is_inside = True
            try:
                result = original(*arguments, **options)
            finally:
                self._is_inside = False
            if name == "launch":
                self.launches[name_of(arguments[0])] += 1
                self.totals["launches"] += 1
            elif result is not arguments[0]:
                self.totals.update(_costs(name, arguments, options))
            return result

        return noted


def _costs(name, arguments, options):
    if name == "__dlpack__":
        return ["waits"] if options.get("dl_device") is not None else []
    if name == "__getitem__":
        key = arguments[1]
        if not isinstance(key, _Array):
            return []
        return ["array calls", "waits"] if key.dtype == strict.bool else ["array calls"]
    waits = name in _WAITING or name.startswith("unique")
    return ["array calls", "waits"] if waits else ["array calls"]
