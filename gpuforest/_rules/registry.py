"""The list of functions that compiled kernels may call.

A rule is plain Python, and runs as it stands on whole arrays. Each compiled kernel set hands
this list to its own compiler, so this package needs no compiler itself.
"""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

SCALAR_FORMS: dict[Callable[..., Any], Callable[..., Any]] = {}
"""For each function, the code that a kernel compiles in its place."""

_Teacher = Callable[[Callable[..., Any], Callable[..., Any]], None]
_TEACHERS: list[_Teacher] = []


def register_with(teacher: _Teacher) -> None:
    """Hand a compiler each function and its scalar form, those of later imports too."""
    _TEACHERS.append(teacher)
    for function, scalar_form in SCALAR_FORMS.items():
        teacher(function, scalar_form)


def rule(function: Function) -> Function:
    """Mark a function whose one body serves Python, CPU kernels and CUDA kernels."""
    return compiled_as(function)(function)


def compiled_as(scalar_form: Callable[..., Any]) -> Callable[[Function], Function]:
    """Mark an array function that kernels replace with `scalar_form`, of equal results."""

    def register(function: Function) -> Function:
        SCALAR_FORMS[function] = scalar_form
        for teacher in _TEACHERS:
            teacher(function, scalar_form)
        return function

    return register
