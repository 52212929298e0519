// Textures and surfaces of every shape, against the same reads done on the CPU.
#include <algorithm>
#include <array>

#include "../clients/check.h"

#pragma clang diagnostic ignored "-Wdeprecated-declarations"

enum Fetch { LINE, PLANE, VOLUME, LINES, PLANES, CUBE, CUBES, LEVEL, GATHER, DECLARED };
const int POINTS = 64;
const hipChannelFormatDesc FLOAT = hipCreateChannelDesc<float>();

texture<float, 2> declared_plane;
texture<int, 1> declared_line;

// gfx90a has no instructions for levels or for gathering.
__global__ void fetch(float *out, const float4 *points, hipTextureObject_t texture, Fetch how) {
  float4 p = points[global_id()];
  float &result = out[global_id()];
  switch (how) {
    case LINE: result = tex1D<float>(texture, p.x); break;
    case PLANE: result = tex2D<float>(texture, p.x, p.y); break;
    case VOLUME: result = tex3D<float>(texture, p.x, p.y, p.z); break;
    case LINES: result = tex1DLayered<float>(texture, p.x, p.z); break;
    case PLANES: result = tex2DLayered<float>(texture, p.x, p.y, p.z); break;
    case CUBE: result = texCubemap<float>(texture, p.x, p.y, p.z); break;
    case CUBES: result = texCubemapLayered<float>(texture, p.x, p.y, p.z, p.w); break;
    case DECLARED: result = tex2D(declared_plane, p.x, p.y); break;
#ifndef __gfx90a__
    case LEVEL: result = tex2DLod<float>(texture, p.x, p.y, p.w); break;
    case GATHER: {
      float4 four = tex2Dgather<float4>(texture, p.x, p.y, 1);
      result = four.x + 2 * four.y + 4 * four.z + 8 * four.w;
      break;
    }
#endif
    default: break;
  }
}

__global__ void fetch_bytes(float4 *out, hipTextureObject_t texture) {
  out[threadIdx.x] = tex2D<float4>(texture, threadIdx.x + 0.5f, 1.5f);
}

__global__ void fetch_by_index(int *out, hipTextureObject_t texture, int skipped) {
  int2 pair = tex1Dfetch<int2>(texture, threadIdx.x);
  out[threadIdx.x] = pair.x - 3 * pair.y + 5 * tex1Dfetch(declared_line, threadIdx.x + skipped);
}

__global__ void double_texels(hipSurfaceObject_t surface, int axes) {
  int x = threadIdx.x * sizeof(float), y = threadIdx.y, z = threadIdx.z;
  float value;
  if (axes == 1) surf1Dread(&value, surface, x), surf1Dwrite(2 * value, surface, x);
  if (axes == 2) surf2Dread(&value, surface, x, y), surf2Dwrite(2 * value, surface, x, y);
  if (axes == 3) surf3Dread(&value, surface, x, y, z), surf3Dwrite(2 * value, surface, x, y, z);
}

struct Image {
  std::array<int, 3> size;
  std::vector<float> texels;

  explicit Image(hipExtent extent, unsigned seed = 1)
      : size{int(extent.width), std::max(int(extent.height), 1), std::max(int(extent.depth), 1)},
        texels(random_below<float>(size[0] * size[1] * size[2], 100, seed)) {}

  void copy(hipArray_t array, hipMemcpyKind kind) {
    hipMemcpy3DParms copy = {};
    (kind == hipMemcpyHostToDevice ? copy.dstArray : copy.srcArray) = array;
    (kind == hipMemcpyHostToDevice ? copy.srcPtr : copy.dstPtr) = make_hipPitchedPtr(texels.data(), 4 * size[0], size[0], size[1]);
    copy.extent = make_hipExtent(size[0], size[1], size[2]), copy.kind = kind;
    CHECK(hipMemcpy3D(&copy));
  }

  float texel(std::array<int, 3> at, const hipTextureDesc &how) const {
    for (int axis = 0; axis < 3; axis++) {
      int &i = at[axis], n = size[axis], period = (i % (2 * n) + 2 * n) % (2 * n);
      hipTextureAddressMode mode = how.addressMode[axis];
      if (mode == hipAddressModeBorder && (i < 0 || i >= n)) return 0;
      if (mode == hipAddressModeWrap && how.normalizedCoords) i = period % n;
      else if (mode == hipAddressModeMirror && how.normalizedCoords) i = period < n ? period : 2 * n - 1 - period;
      else i = std::clamp(i, 0, n - 1);
    }
    return texels[at[0] + size[0] * (at[1] + size[1] * at[2])];
  }

  // The first `axes` coordinates are filtered, and any other is a layer.
  float sample(float4 point, int axes, const hipTextureDesc &how) const {
    float p[3] = {point.x, point.y, point.z}, sum = 0;
    for (int corner = 0; corner < 1 << axes; corner++) {
      std::array<int, 3> at = {0, 0, int(point.z)};
      float weight = 1;
      for (int axis = 0; axis < axes; axis++) {
        bool is_mixed = how.filterMode == hipFilterModeLinear, is_far = corner >> axis & 1;
        float x = p[axis] * (how.normalizedCoords ? size[axis] : 1) - (is_mixed ? 0.5f : 0);
        float share = is_mixed ? x - std::floor(x) : 0;
        at[axis] = std::floor(x) + is_far, weight *= is_far ? share : 1 - share;
      }
      sum += weight * texel(at, how);
    }
    return sum;
  }

  // Odd eighths of a texel, from one image before to one after, and layers that exist.
  std::vector<float4> points(int axes, bool is_normalized) const {
    return tabulate<float4>(POINTS, [&](size_t i) {
      float p[3] = {0, 0, float(i % size[2])};
      for (int axis = 0; axis < axes; axis++) {
        p[axis] = (2 * int(scramble(3 * i + axis + 1) % (12 * size[axis])) + 1) / 8.0f - size[axis];
        if (is_normalized) p[axis] /= size[axis];
      }
      return make_float4(p[0], p[1], p[2], 0);
    });
  }
};

hipResourceDesc in_array(Image &image, hipExtent extent, unsigned flags) {
  hipResourceDesc resource = {hipResourceTypeArray};
  CHECK(hipMalloc3DArray(&resource.res.array.array, &FLOAT, extent, flags));
  image.copy(resource.res.array.array, hipMemcpyHostToDevice);
  return resource;
}

template <class Wanted>
void check(const char *what, Fetch kind, const hipResourceDesc &resource, const hipTextureDesc &how,
           const std::vector<float4> &points, Wanted wanted, const hipResourceViewDesc *view = nullptr) {
  hipTextureObject_t texture;
  DeviceArray<float4> inputs(points);
  DeviceArray<float> results(points.size());
  CHECK(hipCreateTextureObject(&texture, &resource, &how, view));
  fetch<<<1, points.size()>>>(results, inputs, texture, kind);
  CHECK(hipDestroyTextureObject(texture));
  expect_close(what, results.read(), tabulate<float>(points.size(), [&](size_t i) { return wanted(points[i]); }), 1e-5);
}

// Each axis gets each address mode, with each filter and each kind of coordinates.
void check_modes(const char *what, Fetch kind, const hipResourceDesc &resource, const Image &image, int axes, bool mixes) {
  for (int choice = 0; choice < (mixes ? 16 : 8); choice++) {
    hipTextureDesc how = {};
    for (int axis = 0; axis < 3; axis++) how.addressMode[axis] = hipTextureAddressMode((choice + axis) & 3);
    how.normalizedCoords = choice >> 2 & 1, how.filterMode = hipTextureFilterMode(choice >> 3);
    char name[80];
    snprintf(name, sizeof name, "%s, choice %d", what, choice);
    check(name, kind, resource, how, image.points(axes, how.normalizedCoords), [&](float4 p) { return image.sample(p, axes, how); });
  }
}

void check_surface(hipArray_t array, Image image, int axes) {
  hipResourceDesc resource = {hipResourceTypeArray, {{array}}};
  hipSurfaceObject_t surface;
  CHECK(hipCreateSurfaceObject(&surface, &resource));
  double_texels<<<1, dim3(image.size[0], image.size[1], image.size[2])>>>(surface, axes);
  CHECK(hipDestroySurfaceObject(surface));
  auto wanted = tabulate<float>(image.texels.size(), [&](size_t i) { return 2 * image.texels[i]; });
  image.copy(array, hipMemcpyDeviceToHost);
  expect_equal("surface", image.texels, wanted);
}

void check_shapes(bool is_gfx90a) {
  const struct { const char *name; Fetch kind; hipExtent extent; int axes; } shapes[] = {
      {"1D", LINE, {16, 0, 0}, 1},          {"2D", PLANE, {8, 4, 0}, 2},          {"3D", VOLUME, {8, 4, 2}, 3},
      {"layered 1D", LINES, {8, 0, 3}, 1}, {"layered 2D", PLANES, {8, 4, 3}, 2}};
  for (const auto &shape : shapes) {
    const bool is_layered = shape.kind >= LINES;
    Image image(shape.extent);
    hipResourceDesc resource = in_array(image, shape.extent, is_layered ? hipArrayLayered : hipArraySurfaceLoadStore);
    check_modes(shape.name, shape.kind, resource, image, shape.axes, !is_gfx90a || !shape.extent.depth);
    if (shape.kind == PLANES) {
      hipResourceViewDesc view = {hipResViewFormatFloat1, 8, 4, 2, 0, 0, 1, 2};
      check("view", PLANES, resource, {}, {{2, 1, 0, 0}, {5, 3, 1, 0}}, [&](float4 p) { return p.z++, image.sample(p, 2, {}); }, &view);
    }
    if (!is_layered) check_surface(resource.res.array.array, image, shape.axes);
    CHECK(hipFreeArray(resource.res.array.array));
  }
}

void check_memory() {
  Image image({8, 4, 0});
  DeviceArray<char> memory(4 * 512);
  CHECK(hipMemcpy2D(memory, 512, image.texels.data(), 32, 32, 4, hipMemcpyHostToDevice));
  hipResourceDesc resource = {hipResourceTypePitch2D};
  resource.res.pitch2D = {memory, FLOAT, 8, 4, 512};
  check_modes("pitched", PLANE, resource, image, 2, true);

  hipTextureDesc how = {{hipAddressModeBorder, hipAddressModeClamp}, hipFilterModeLinear};
  declared_plane.addressMode[0] = hipAddressModeBorder, declared_plane.filterMode = hipFilterModeLinear;
  CHECK(hipBindTexture2D(nullptr, declared_plane, memory, 8, 4, 512));
  check("bound rows", DECLARED, resource, how, image.points(2, false), [&](float4 p) { return image.sample(p, 2, how); });
  Image other({8, 4, 0}, 2);
  CHECK(hipBindTextureToArray(declared_plane, in_array(other, {8, 4, 0}, 0).res.array.array));
  check("bound array", DECLARED, resource, how, other.points(2, false), [&](float4 p) { return other.sample(p, 2, how); });
  CHECK(hipUnbindTexture(declared_plane));

  auto bytes = random_below<uint8_t>(4 * 512, 256);
  CHECK(hipMemcpy(memory, bytes.data(), bytes.size(), hipMemcpyHostToDevice));
  for (int reading = 0; reading < 3; reading++) {
    hipTextureObject_t texture;
    DeviceArray<float> results(4 * 8);
    resource.res.pitch2D.desc = reading == 1 ? hipCreateChannelDesc<char4>() : hipCreateChannelDesc<uchar4>();
    how = {}, how.readMode = hipReadModeNormalizedFloat, how.sRGB = reading == 2;
    CHECK(hipCreateTextureObject(&texture, &resource, &how, nullptr));
    fetch_bytes<<<1, 8>>>((float4 *)(float *)results, texture);
    expect_close("normalised", results.read(), tabulate<float>(4 * 8, [&](size_t i) {
      float value = reading == 1 ? std::max(int8_t(bytes[512 + i]) / 127.0f, -1.0f) : bytes[512 + i] / 255.0f;
      if (reading < 2 || i % 4 == 3) return value;
      return value <= 0.04045f ? value / 12.92f : std::pow((value + 0.055f) / 1.055f, 2.4f);
    }), 1e-5);
  }

  auto words = random_below<int>(200, 1000);
  DeviceArray<int> line(words), results(POINTS);
  hipTextureObject_t texture;
  size_t offset;
  resource = {hipResourceTypeLinear}, how = {};
  resource.res.linear = {line, hipCreateChannelDesc<int2>(), line.bytes()};
  CHECK(hipCreateTextureObject(&texture, &resource, &how, nullptr));
  CHECK(hipBindTexture(&offset, declared_line, line + 67));
  fetch_by_index<<<1, POINTS>>>(results, texture, offset / sizeof(int));
  expect_equal("by index", results.read(),
               tabulate<int>(POINTS, [&](size_t i) { return words[2 * i] - 3 * words[2 * i + 1] + 5 * words[67 + i]; }));
}

// AMD's device library mirrors the negative faces, so only their middles are read.
void check_cubes() {
  Image image({3, 3, 12});
  hipResourceDesc resource = in_array(image, {3, 3, 12}, hipArrayCubemap | hipArrayLayered);
  hipTextureDesc how = {{hipAddressModeClamp, hipAddressModeClamp}};
  how.normalizedCoords = 1;
  std::vector<float4> points = {{1, 0, 0, 0}, {-1, 0, 0, 1}, {0, 2, 0, 1}, {0, -2, 0, 0}, {0, 0, 3, 0}, {0, 0, -3, 1}, {0.8f, 0.8f, 1, 1}};
  for (Fetch kind : {CUBE, CUBES})
    check("cubes", kind, resource, how, points, [&](float4 p) {
      int cube = kind == CUBES ? p.w : 0, face = p.z ? 4 + (p.z < 0) : p.y ? 2 + (p.y < 0) : p.x < 0;
      return p.x && p.z ? image.texel({2, 0, 6 * cube + 4}, how) : image.texel({1, 1, 6 * cube + face}, how);
    });
}

void check_levels(bool is_gfx90a) {
  const hipExtent shapes[] = {{128, 8, 0}, {70, 5, 4}};
  for (hipExtent extent : shapes) {
    hipResourceDesc resource = {hipResourceTypeMipmappedArray};
    hipMipmappedArray_t &mipmap = resource.res.mipmap.mipmap;
    CHECK(hipMallocMipmappedArray(&mipmap, &FLOAT, extent, 3, hipArraySurfaceLoadStore));
    std::vector<Image> levels;
    hipArray_t arrays[3];
    for (int level = 0; level < 3; level++) {
      levels.emplace_back(make_hipExtent(extent.width >> level, extent.height >> level, extent.depth >> level), level + 1);
      CHECK(hipGetMipmappedArrayLevel(&arrays[level], mipmap, level));
      levels[level].copy(arrays[level], hipMemcpyHostToDevice);
    }
    for (int choice = 0; choice < 3 && !extent.depth && !is_gfx90a; choice++) {
      hipTextureDesc how = {};
      how.normalizedCoords = 1, how.filterMode = hipFilterModeLinear;
      how.mipmapFilterMode = hipTextureFilterMode(choice > 0), how.maxMipmapLevelClamp = choice < 2 ? 2 : 1;
      auto points = levels[2].points(2, true);
      for (int i = 0; i < POINTS; i++) points[i].w = (i % 6) / 2.0f + 0.25f;
      check("levels", LEVEL, resource, how, points, [&](float4 p) {
        float level = std::min(choice ? p.w : std::round(p.w), how.maxMipmapLevelClamp), share = level - int(level);
        return (1 - share) * levels[level].sample(p, 2, how) + share * levels[std::ceil(level)].sample(p, 2, how);
      });
    }
    if (!extent.depth) {
      hipTextureDesc how = {{hipAddressModeBorder, hipAddressModeClamp}, hipFilterModeLinear};
      hipMipmappedArray_t bound;
      how.normalizedCoords = declared_plane.normalized = 1;
      CHECK(hipBindTextureToMipmappedArray(&declared_plane, mipmap, &FLOAT));
      CHECK(hipTexRefGetMipMappedArray(&bound, &declared_plane));
      EXPECT(bound == mipmap);
      check("bound levels", DECLARED, resource, how, levels[0].points(2, true), [&](float4 p) { return levels[0].sample(p, 2, how); });
    }
    for (int level = 1; level < 3; level++) check_surface(arrays[level], levels[level], extent.depth ? 3 : 2);
    CHECK(hipFreeMipmappedArray(mipmap));
  }
}

void check_gather() {
  Image image({8, 4, 0});
  hipTextureDesc how = {{hipAddressModeClamp, hipAddressModeClamp}, hipFilterModeLinear};
  check("gather", GATHER, in_array(image, {8, 4, 0}, hipArrayTextureGather), how, image.points(2, false), [&](float4 p) {
    auto at = [&](int x, int y) { return image.texel({int(std::floor(p.x - 0.5f)) + x, int(std::floor(p.y - 0.5f)) + y, 0}, how); };
    return at(0, 1) + 2 * at(1, 1) + 4 * at(1, 0) + 8 * at(0, 0);
  });
}

int main() {
  hipDeviceProp_t properties;
  CHECK(hipGetDeviceProperties(&properties, 0));
  const bool is_gfx90a = !strncmp(properties.gcnArchName, "gfx90a", 6);
  check_shapes(is_gfx90a);
  check_memory();
  check_cubes();
  check_levels(is_gfx90a);
  if (!is_gfx90a) check_gather();
  return pass("textures");
}
