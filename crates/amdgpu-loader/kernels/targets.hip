// The smallest kernel, bundled for targets that compete for the same devices.
// build: targets.bundle -mcode-object-version=6 --offload-arch=gfx11-generic,gfx1101,gfx90a:xnack+,gfx90a:xnack-
// build: targets.zstd.bundle --offload-arch=gfx1030,gfx1100,gfx90a:sramecc+:xnack- --offload-compress
// build: targets.v3.bundle clang-15 -mcode-object-version=3 --offload-arch=gfx906:sramecc-:xnack+
// build: targets.v2.gfx900.co clang-15 -mcode-object-version=2

extern "C" __attribute__((global)) void store(int *out) { *out = 7; }
