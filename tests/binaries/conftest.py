import pytest

from tests.binaries.toolchain import SAMPLE, TARGETS, compile_object, link, run


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    """The sample in every format: the file, and the outlines that clang gave, by format."""
    folder, built = tmp_path_factory.mktemp("samples"), {}

    def add(name, target, *flags):
        built[name] = folder / name, compile_object(SAMPLE, folder / f"{name}.o", target, *flags)
        return folder / f"{name}.o"

    elf_object = add("elf", TARGETS["x86_64"], "-O2", "-fPIC")
    link(folder / "elf", elf_object)
    built["object"] = elf_object, built["elf"][1]
    built["archive"] = folder / "archive", built["elf"][1]
    run("llvm-ar-22", "rc", folder / "archive", elf_object, SAMPLE)

    (folder / "c.def").write_text("LIBRARY c.dll\nEXPORTS\nsink\nsay\nabort\n")
    for machine, target in {"i386": "i686", "i386:x86-64": "x86_64", "arm64": "aarch64"}.items():
        name, imports = f"pe-{target}", folder / f"{target}.lib"
        run("llvm-dlltool-22", "-m", machine, "-d", folder / "c.def", "-l", imports)
        flags = "-dll", "-noentry", "-debug:symtab", "-safeseh:no", "-opt:noref"
        unit = add(name, f"{target}-pc-windows-msvc", "-O2")
        run("lld-link-22", *flags, unit, imports, f"-out:{folder / name}")

    for cpu in ("x86_64", "arm64"):
        unit = add(f"macho-{cpu}", f"{cpu}-apple-macos13", "-O2", "-fno-stack-protector")
        flags = "-dylib", "-arch", cpu, "-platform_version", "macos", "13", "13"
        run("ld64.lld-22", *flags, "-undefined", "dynamic_lookup", unit, "-o", unit.with_suffix(""))
    thin = folder / "macho-x86_64", folder / "macho-arm64"
    run("llvm-lipo-22", "-create", *thin, "-output", folder / "fat")
    built["fat"] = folder / "fat", built["macho-arm64"][1]
    return built
