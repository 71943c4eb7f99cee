#!/bin/sh
# Compile the demo's binaries. Needs Debian's gcc and its cross compilers for the targets below.
set -eu
cd "$(dirname "$0")"
out=../../src/sysmill/demo/inputs/bin

compile() {
  target=$1 arch=$2
  shift 2
  for level; do
    "$target-gcc" "-$level" -fPIC -shared -Wl,-z,max-page-size=4096,-z,noseparate-code \
      text.c numbers.c -o "$out/kit-1.0_gcc-$("$target-gcc" -dumpfullversion)_${arch}_${level}_libkit.so.elf"
  done
}

mkdir -p "$out"
compile x86_64-linux-gnu x86_64 O0 O2 Os
compile i686-linux-gnu x86_32 O0 O2
compile aarch64-linux-gnu arm_64 O0 O2 Os
compile arm-linux-gnueabihf arm_32 O0 O2
compile mips-linux-gnu mipseb_32 O0 O2
compile riscv64-linux-gnu riscv_64 O0 O2
chmod a-x "$out"/*
