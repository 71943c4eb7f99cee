"""What a function is called, and which functions must share a split."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import pycxxfilt

from sysmill.binaries import rust
from sysmill.binaries.formats.image import Symbol

_RUNTIME = re.compile(
    r"_start|__start|_init|_fini|frame_dummy|call_weak_fn|(de)?register_tm_clones|load_gp|hlt"
    r"|__do_global_\w+|__libc_csu_\w+|__(x86|i686)\.get_pc_thunk\.\w+|_(save|rest)(gpr|fpr|vr)\w*"
    r"|_dl_relocate_static_pie|call_(gmon_start|frame_dummy|__+do_global_\w+)"
    r"|__stack_chk_fail_local|\.pic\..*"
)
_WINDOWS_RUNTIME = re.compile(
    r"_*(w?(Win)?[mM]ain|tmain|DllMain)CRTStartup|_*CRT_INIT|pre_c(pp)?_init|__main|_*setargv"
    r"|__(dyn_tls_\w+|tlregdtor|mingw_\w+|mingwthr_\w+|w64_mingwthr_\w+|gcc_(de)?register_frame)"
    r"|_pei386_runtime_relocator|__report_error|mark_section_writable|_gnu_exception_handler"
    r"|_(Validate|Find|Get|Is)\w*(Image|PESection)\w*|_?fpreset|_+chkstk(_ms)?|_matherr|atexit"
    r"|register_frame_ctor|_+(initialize|register|execute)_onexit_\w+|__(acrt|scrt|security)_\w+"
    r"|DllEntryPoint|_(get|set)_invalid_parameter_handler|mingw_\w+_handler|__p__\w+"
    r"|_(un)?lock_file"
)
_STUB = re.compile(
    r"^__(plt_|long_branch_|\w*Thunk_|\w+_(veneer|from_arm|from_thumb)$)"
    r"|\.(plt_(call|pic|branch)\d*|long_branch)\."
)
_COLD = re.compile(r"\.cold(\.\d+)?$")
_CLONE = re.compile(
    r"\.(?:isra|constprop|lto_priv|llvm|localalias|__uniq)(?:\.\d+)?|(?<=\.part)\.\d+"
)
_LONG = re.compile(r"\b(?:long long|long(?! double)|__int64)\b")
_LONG_LITERAL = re.compile(r"(?<=\d)(u?)l{1,2}\b")
_GROUP_END = re.compile(r"[.@#]")
_PARTS = re.compile(
    r"\(anonymous namespace\)|\boperator(?:\(\)|\[\]| (?:new|delete)(?:\[\])?|<=>|>>=?|->\*?"
    r"|<<=?(?=[(<\[])(?!\(anonymous)"  # `operator<<int>` is a template of `operator<`
    r"|[<>]=?| )|\[abi:\w+\]|->|[<>() ]|(?:(?!\boperator\b|\[abi:|->)[^<>() ])+|."
)
_NOISE = re.compile(
    r"^(?:non-virtual|virtual|covariant return) thunk to "
    r"|(?<=\))(?: const| volatile| &&?| noexcept)+"
)


class Identity(NamedTuple):
    name: str
    group: str


def is_runtime(symbol: str, windows: bool) -> bool:
    """Whether a function is start-up code that the toolchain adds to every program."""
    if _RUNTIME.fullmatch(symbol):
        return True
    return windows and bool(_WINDOWS_RUNTIME.fullmatch(_GROUP_END.split(symbol)[0]))


def is_stub(symbol: str) -> bool:
    """Whether a symbol names a linker's stub, which calls are followed through."""
    return bool(_STUB.search(symbol))


def is_fragment(symbol: str) -> bool:
    return ".cold" in symbol and bool(_COLD.search(symbol))


def identities(symbols: Iterable[Symbol], prefix: str = "") -> list[Identity]:
    """Name the functions of one binary, which come by address. The nameless get empty strings."""
    seen: Counter[str] = Counter()
    result = []
    for symbol in symbols:
        # A `__fastcall` function has `@` in place of the prefix.
        bare = symbol.name[1:] if prefix and symbol.name.startswith((prefix, "@")) else ""
        name, group = identity(bare or symbol.name)
        if name:
            if symbol.source and not rust.is_symbol(bare or symbol.name):
                name = f"{name}@{symbol.source}"
            seen[name] += 1
            name = f"{name}#{seen[name]}" if seen[name] > 1 else name
        result.append(Identity(name, group))
    return result


def identity(symbol: str) -> tuple[str, str]:
    """Return a symbol's name and group.

    >>> identity("inflate.part.3.isra.0")
    ('inflate.part', 'inflate')
    >>> identity("_ZN4shop5Stock4takeEl")
    ('shop::Stock::take(int)', 'shop::Stock::take')
    """
    if symbol.isidentifier() and not symbol.startswith(("_Z", "_R")):
        return symbol, symbol
    name = symbol if symbol.startswith("?") else symbol[:1] + symbol[1:].partition("@")[0]
    name = _CLONE.sub("", name) or name
    is_rust = rust.is_symbol(name)
    # Rust's older symbols hold dots of their own, before the `E` that closes them.
    dot = name.find(".", name.rfind("E") if is_rust and name.startswith("_Z") else 0)
    mangled, suffix = (name[:dot], name[dot:]) if dot > 0 else (name, "")
    if name.startswith(("_Z", "_R", "?")) and (text := _demangle(mangled)):
        if is_rust:
            text = rust.readable(text)
            return text + suffix, rust.group_of(text) or text
        text = _LONG_LITERAL.sub(r"\1", _LONG.sub("int", text))
        return text + suffix, _without_types(text) or text
    return name, name[:1] + _GROUP_END.split(name[1:], maxsplit=1)[0]


def _demangle(mangled: str) -> str | None:
    try:
        return pycxxfilt.demangle(mangled)
    except ValueError:
        return None


def _without_types(text: str) -> str:
    """Drop the return type, the template arguments and the parameters of a demangled name."""
    words, depth = [""], 0
    for part in _PARTS.findall(_NOISE.sub("", text)):
        if part in ("<", "("):
            depth += 1
        elif part in (">", ")"):
            depth = max(depth - 1, 0)
        elif depth or part.startswith("[abi:"):
            continue
        elif part == " " and "operator " not in words[-1]:
            words.append("")
        else:
            words[-1] += part
    return next((word for word in reversed(words) if word), "")
