// The runtime's own copy and fill kernels. Each moves `rows` rows of `width` bytes.
//
// Neighbouring lanes store neighbouring aligned 16-byte pieces. The bytes before a row's first
// piece and after its last go one to a lane. Loads may be unaligned, which the hardware allows.
//
// build: transfer.bundle --offload-arch=gfx90a

typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long u64;
typedef u32 Piece __attribute__((ext_vector_type(4)));
typedef u32 UnalignedPiece __attribute__((ext_vector_type(4), aligned(1)));

#define KERNEL extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, 256))) void
#define DEVICE static inline __attribute__((device, always_inline))

// It is passed in, and not read from hidden arguments, to keep the arguments in one cache line.
struct Shape {
  u64 width, rows;
  u32 group_size, groups_across, groups_down, unused;
};

template <class PieceAt, class ByteAt>
DEVICE void write_rows(u8 *target, u64 pitch, Shape shape, PieceAt piece_at, ByteAt byte_at) {
  u32 lane = __builtin_amdgcn_workgroup_id_x() * shape.group_size + __builtin_amdgcn_workitem_id_x();
  u64 stride = 16ul * shape.groups_across * shape.group_size;
  for (u64 row = __builtin_amdgcn_workgroup_id_y(); row < shape.rows; row += shape.groups_down) {
    u8 *start = target + row * pitch;
    u64 head = -(u64)start & 15;
    head = head < shape.width ? head : shape.width;
    u64 tail = shape.width - ((shape.width - head) & 15);
    for (u64 at = head + 16ul * lane; at < tail; at += stride)
      *(Piece *)(start + at) = piece_at(row, at);
    if (lane < head) start[lane] = byte_at(row, lane);
    if (tail + lane < shape.width) start[tail + lane] = byte_at(row, tail + lane);
  }
}

KERNEL copy(u8 *target, u64 target_pitch, const u8 *source, u64 source_pitch, Shape shape) {
  write_rows(
      target, target_pitch, shape,
      [=](u64 row, u64 at) { return *(const UnalignedPiece *)(source + row * source_pitch + at); },
      [=](u64 row, u64 at) { return source[row * source_pitch + at]; });
}

// Each row starts with the pattern's lowest byte.
KERNEL fill(u8 *target, u64 target_pitch, u64 pattern, u64 unused, Shape shape) {
  auto from = [=](u64 at) { return __builtin_rotateright32((u32)pattern, 8 * (at & 3)); };
  write_rows(
      target, target_pitch, shape, [=](u64, u64 at) { return (Piece)from(at); },
      [=](u64, u64 at) { return (u8)from(at); });
}
