"""The list of functions that compiled kernels may call.

A rule is plain Python, and runs unchanged on whole arrays. Each compiled kernel set registers
this list with its own compiler, so this package needs no compiler itself.
"""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

SCALAR_FORMS: dict[Callable[..., Any], Callable[..., Any]] = {}
"""For each function, the code that a kernel compiles in its place."""

_Registrar = Callable[[Callable[..., Any], Callable[..., Any]], None]
_REGISTRARS: list[_Registrar] = []


def register_with(registrar: _Registrar) -> None:
    """Call `registrar` with every function and its scalar form, including later imports."""
    _REGISTRARS.append(registrar)
    for function, scalar_form in SCALAR_FORMS.items():
        registrar(function, scalar_form)


def rule(function: Function) -> Function:
    """Mark a function whose one body serves Python, CPU kernels and CUDA kernels."""
    return compiled_as(function)(function)


def compiled_as(scalar_form: Callable[..., Any]) -> Callable[[Function], Function]:
    """Mark an array function that kernels replace with `scalar_form`, of equal results."""

    def register(function: Function) -> Function:
        SCALAR_FORMS[function] = scalar_form
        for registrar in _REGISTRARS:
            registrar(function, scalar_form)
        return function

    return register
