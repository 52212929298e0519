// Data that needs relocating. The linker emits only R_AMDGPU_ABS64 and R_AMDGPU_RELATIVE64, so the
// tests make the other kinds by changing the type of the one at `to_imported`.
// build: pointers.gfx90a.co -Wl,-z,undefs -Wl,--unresolved-symbols=ignore-all

.macro object name, size
  .globl \name
  .type \name, @object
  .size \name, \size
\name:
.endm

.weak optional

.data
.p2align 3
object preemptible, 8
  .quad 1
object marker, 8
private:
  .quad 2
object to_imported, 8
  .quad imported + 0x10
object to_imported_again, 8
  .quad imported - 8
object to_optional, 8
  .quad optional
object to_preemptible, 8
  .quad preemptible + 4
object to_marker, 8
  .quad private + 2
