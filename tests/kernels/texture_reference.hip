// A module's texture reference is a variable with the size of HIP's struct.
// build: texture_reference.bundle --offload-arch=gfx90a,gfx942,gfx1030,gfx1100,gfx1201 --offload-compress
struct TextureReference {
  int modes[18];
  void *object;
  int format[2];
};

extern "C" {
__attribute__((device)) TextureReference reference;
__attribute__((device)) int other;

__attribute__((global)) void bound_object(void **out) { *out = reference.object; }
}
