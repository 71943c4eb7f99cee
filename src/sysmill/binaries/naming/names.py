"""What a function is called, and which functions must share a split."""

import re
from collections.abc import Sequence

import pycxxfilt

from sysmill.binaries.naming import cxx, go, rust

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
_GROUP_END = re.compile(r"[.@#]")


def is_runtime(symbol: str, windows: bool) -> bool:
    """Whether a function is start-up code that the toolchain adds to every program."""
    if _RUNTIME.fullmatch(symbol):
        return True
    return windows and bool(_WINDOWS_RUNTIME.fullmatch(_GROUP_END.split(symbol)[0]))


def is_stub(symbol: str) -> bool:
    """Whether a symbol names a linker's stub, which calls are followed through."""
    return ("." in symbol or symbol.startswith("__")) and bool(_STUB.search(symbol))


def is_fragment(symbol: str) -> bool:
    return ".cold" in symbol and bool(_COLD.search(symbol))


def identities(
    symbols: Sequence[str], sources: Sequence[str], prefix: str = ""
) -> tuple[list[str], list[str]]:
    """Return the names and groups of one binary's symbols, which come by address."""
    seen: dict[str, int] = {}
    names, groups, has_go = [], [], go.is_program(symbols, prefix)
    for symbol, source in zip(symbols, sources, strict=True):
        # A `__fastcall` function has `@` in place of the prefix.
        if prefix and symbol.startswith((prefix, "@")):
            symbol = symbol[1:] or symbol
        name, group = identity(symbol)
        if source and not rust.is_symbol(symbol):
            name = f"{name}@{source}"
        seen[name] = count = seen.get(name, 0) + 1
        names.append(f"{name}#{count}" if count > 1 else name)
        groups.append(go.group_of(symbol) if has_go and go.is_symbol(symbol) else group)
    return names, groups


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
    if "." in name:
        name = _CLONE.sub("", name) or name
    is_rust = rust.is_symbol(name)
    # Rust's older symbols hold dots of their own, before the `E` that closes them.
    dot = name.find(".", name.rfind("E") if is_rust and name.startswith("_Z") else 0)
    mangled, suffix = (name[:dot], name[dot:]) if dot > 0 else (name, "")
    mangled, clone = cxx.original(mangled)
    if name.startswith(("_Z", "_R", "?")) and (text := _demangle(mangled)):
        if is_rust:
            text = rust.readable(text)
            return text + suffix, rust.group_of(text) or text
        text = cxx.readable(text)
        return clone + text + suffix, cxx.group_of(text) or text
    return name, name[:1] + _GROUP_END.split(name[1:], maxsplit=1)[0]


def _demangle(mangled: str) -> str | None:
    try:
        return pycxxfilt.demangle(mangled)
    except ValueError:
        return None
