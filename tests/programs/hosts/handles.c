/* Every kind of handle, when it is stale, freed twice, of another kind, or no handle at all. */
#include "hosts.h"

#include <stdint.h>

typedef void *handle;

int hipStreamQuery(handle), hipEventQuery(handle), hipHostFree(handle);
int hipFuncGetAttribute(int *value, int which, handle function);
int hipHostGetFlags(unsigned *flags, handle memory);
int hipMemGetAddressRange(void **base, size_t *size, handle memory);
int hipLibraryLoadData(handle *library, const void *image, void *, void *, unsigned, void *, void *, unsigned);
int hipLibraryUnload(handle), hipLibraryGetKernel(handle *kernel, handle library, const char *name);
int hipKernelGetName(const char **name, handle kernel);
int hipMemPoolCreate(handle *pool, const void *properties), hipMemPoolDestroy(handle), hipMemPoolTrimTo(handle, size_t);
int hipMemCreate(handle *memory, size_t size, const void *properties, unsigned long long flags), hipMemRelease(handle);
int hipMemGetAllocationPropertiesFromHandle(void *properties, handle memory);
int hipMemExportToShareableHandle(int *descriptor, handle memory, int type, unsigned long long flags);
int hipImportExternalMemory(handle *memory, const void *description), hipDestroyExternalMemory(handle);
int hipExternalMemoryGetMappedBuffer(void **address, handle memory, const void *description);
int hipGraphCreate(handle *graph, unsigned flags), hipGraphDestroy(handle), hipGraphGetNodes(handle, handle *, size_t *);
int hipGraphAddEmptyNode(handle *node, handle graph, handle *after, size_t count);
int hipGraphDestroyNode(handle), hipGraphNodeGetType(handle node, int *type);
int hipGraphInstantiate(handle *executable, handle graph, handle *, char *, size_t);
int hipGraphExecDestroy(handle), hipGraphLaunch(handle executable, handle stream);
int hipUserObjectCreate(handle *object, void *data, void (*end)(void *), unsigned count, unsigned flags);
int hipUserObjectRetain(handle, unsigned count), hipUserObjectRelease(handle, unsigned count);
int hipMallocArray(handle *array, const int format[5], size_t width, size_t height, unsigned flags), hipFreeArray(handle);
int hipArrayGetDescriptor(void *description, handle array);
int hipMipmappedArrayCreate(handle *mipmap, const void *description, unsigned levels), hipMipmappedArrayDestroy(handle);
int hipMipmappedArrayGetLevel(handle *array, handle mipmap, unsigned level);
int hipCreateTextureObject(handle *, const void *resource, const void *sampling, const void *view);
int hipDestroyTextureObject(handle), hipGetTextureObjectResourceDesc(void *resource, handle texture);
int hipCreateSurfaceObject(handle *, const void *resource), hipDestroySurfaceObject(handle);
int hipCtxGetCurrent(handle *context), hipCtxSetCurrent(handle);

static void *image;
static handle lasting_graph, lasting_array, module_of_function, library_of_kernel;
/* Room for any result that is not looked at. */
static _Alignas(16) char out[512];
#define OUT ((void *)out)

static const int PINNED_ON_DEVICE_0[24] = {1, 1, 1, 0};
static const struct { size_t size[3]; int format, channels, flags; } MIPMAP = {{8, 8}, 1, 1};
#define ARRAY_RESOURCE (void *[8]){0, lasting_array}

static int endings;
static void end(void *data) { endings++; }
static int new_array(handle *it) { return hipMallocArray(it, (int[5]){32}, 8, 8, 2); }
static int new_library(handle *it) { return hipLibraryLoadData(it, image, 0, 0, 0, 0, 0, 0); }
static int new_physical(handle *it) { return hipMemCreate(it, 2 << 20, PINNED_ON_DEVICE_0, 0); }

static int new_external(handle *it) {
  int descriptor;
  OK(new_physical(it) || hipMemExportToShareableHandle(&descriptor, *it, 1, 0));
  return hipImportExternalMemory(it, (size_t[16]){1, descriptor, 0, 2 << 20});
}

/* Each kind has a way to make `*it`, and to use and to destroy `it`. */
#define KINDS(KIND)                                                                                                    \
  KIND(stream, hipStreamCreate(it), hipStreamQuery(it), hipStreamDestroy(it))                                          \
  KIND(event, hipEventCreate(it), hipEventQuery(it), hipEventDestroy(it))                                              \
  KIND(module, hipModuleLoadData(it, image), hipModuleGetFunction(OUT, it, "count"), hipModuleUnload(it))              \
  KIND(module_library, new_library(it), hipLibraryGetKernel(OUT, it, "count"), hipLibraryUnload(it))                   \
  KIND(function, hipModuleLoadData(&module_of_function, image) || hipModuleGetFunction(it, module_of_function, "count"), \
       hipFuncGetAttribute(OUT, 0, it), hipFuncGetAttribute(OUT, 0, it) || hipModuleUnload(module_of_function))        \
  KIND(function_kernel, new_library(&library_of_kernel) || hipLibraryGetKernel(it, library_of_kernel, "count"),        \
       hipKernelGetName(OUT, it), hipKernelGetName(OUT, it) || hipLibraryUnload(library_of_kernel))                    \
  KIND(pool, hipMemPoolCreate(it, PINNED_ON_DEVICE_0), hipMemPoolTrimTo(it, 0), hipMemPoolDestroy(it))                 \
  KIND(physical, new_physical(it), hipMemGetAllocationPropertiesFromHandle(OUT, it), hipMemRelease(it))                \
  KIND(external, new_external(it), hipExternalMemoryGetMappedBuffer(OUT, it, (size_t[16]){0, 4096}),                   \
       hipDestroyExternalMemory(it))                                                                                   \
  KIND(graph, hipGraphCreate(it, 0), hipGraphGetNodes(it, NULL, OUT), hipGraphDestroy(it))                             \
  KIND(node, hipGraphAddEmptyNode(it, lasting_graph, NULL, 0), hipGraphNodeGetType(it, OUT), hipGraphDestroyNode(it))  \
  KIND(executable, hipGraphInstantiate(it, lasting_graph, 0, 0, 0), hipGraphLaunch(it, NULL), hipGraphExecDestroy(it)) \
  KIND(user_object, hipUserObjectCreate(it, out, end, 1, 1), hipUserObjectRetain(it, 1) || hipUserObjectRelease(it, 1), \
       hipUserObjectRelease(it, 1))                                                                                    \
  KIND(array, new_array(it), hipArrayGetDescriptor(OUT, it), hipFreeArray(it))                                         \
  KIND(mipmap, hipMipmappedArrayCreate(it, &MIPMAP, 2), hipMipmappedArrayGetLevel(OUT, it, 1), hipMipmappedArrayDestroy(it)) \
  KIND(texture, hipCreateTextureObject(it, ARRAY_RESOURCE, (int[32]){0}, NULL), hipGetTextureObjectResourceDesc(OUT, it), \
       hipDestroyTextureObject(it))                                                                                    \
  KIND(surface, hipCreateSurfaceObject(it, ARRAY_RESOURCE), SUCCESS, \
       hipDestroySurfaceObject(it))                                                                                    \
  KIND(memory, hipMalloc(it, 100), hipMemGetAddressRange(OUT, OUT, it), hipFree(it))                                   \
  KIND(memory_pinned, hipHostMalloc(it, 100, 0), hipHostGetFlags(OUT, it), hipHostFree(it))

/* No call but a kernel's uses a surface. */
#define SURFACE kind_surface
#define NUMBER(name, ...) kind_##name,
enum { KINDS(NUMBER) KIND_COUNT };
static handle live[KIND_COUNT];

#define FUNCTIONS(name, make, use, destroy)          \
  static int make_##name(handle *it) { return make; } \
  static int use_##name(handle it) { return use; }    \
  static int destroy_##name(handle it) { return destroy; }
KINDS(FUNCTIONS)

#define ROW(name, ...) {#name, make_##name, use_##name, destroy_##name},
static const struct { const char *name; int (*make)(handle *), (*use)(handle), (*destroy)(handle); } kinds[] = {KINDS(ROW)};

static void expect(int kind, int is_right, const char *what, const char *whose) {
  if (!is_right) printf("%s: %s %s (%s)\n", kinds[kind].name, what, whose, barehipGetLastErrorMessage());
}

static void expect_refusal(int kind, handle it, const char *whose) {
  /* A texture's handle is an address in pinned memory, and so can be asked about. */
  int is_memory = kind >= kind_memory && (it == live[kind_texture] || it == live[SURFACE]);
  if (kind != SURFACE && !is_memory) expect(kind, kinds[kind].use(it) != SUCCESS, "used", whose);
  expect(kind, kinds[kind].destroy(it) != SUCCESS, "destroyed", whose);
}

/* A library is a module, a kernel is a function, and either call frees any memory. */
static int are_akin(int one, int other) {
  const char *name = kinds[one].name;
  return strncmp(name, kinds[other].name, strcspn(name, "_")) == 0;
}

static void bad_handles(void) {
  handle context, junk[] = {(handle)8, (handle)0xdeadbeef, (handle)UINTPTR_MAX, out, calloc(1, 4096)};
  image = read_image("kernels/probes.bundle");
  OK(hipGraphCreate(&lasting_graph, 0) || new_array(&lasting_array) || hipCtxGetCurrent(&context));
  for (int kind = 0; kind < KIND_COUNT; kind++) expect(kind, kinds[kind].make(&live[kind]) == SUCCESS, "not", "made");
  for (int kind = 0; kind < KIND_COUNT; kind++) {
    for (int other = 0; other < KIND_COUNT; other++)
      if (!are_akin(kind, other)) expect_refusal(kind, live[other], kinds[other].name);
    for (int i = 0; i < 5; i++) expect_refusal(kind, junk[i], "junk");
    expect_refusal(kind, context, "a context");
    expect(kind, hipCtxSetCurrent(live[kind]) != SUCCESS, "taken for", "a context");
  }
  for (int kind = 0; kind < KIND_COUNT; kind++) {
    expect(kind, kinds[kind].use(live[kind]) == SUCCESS && kinds[kind].destroy(live[kind]) == SUCCESS, "not", "usable");
    /* As in ROCm, a user object that has ended is no error, and nothing is done with it. */
    if (kind == kind_user_object) {
      expect(kind, kinds[kind].use(live[kind]) == SUCCESS && endings == 1, "ended", "other than once");
      continue;
    }
    expect_refusal(kind, live[kind], "when stale");
    /* Handles that are addresses may come again, as those of `malloc` do. */
    handle next;
    expect(kind, kinds[kind].make(&next) == SUCCESS, "not", "made again");
    if (kind < kind_array) expect_refusal(kind, live[kind], "when its place has been taken");
  }
}

SCENARIOS(SCENARIO(bad_handles))
