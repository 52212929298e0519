/* Stands in for a comgr 3 that reads SPIR-V, which Debian's cannot. Its "SPIR-V" is that format's magic number and then
   a finished code object. Each action checks what it is given, by the numbers of amd_comgr.h, and passes the bytes on. */
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { LOG = 5, BITCODE, RELOCATABLE, EXECUTABLE, SPIRV = 0x15 };
enum { LINK_BITCODE = 3, GENERATE, LINK_EXECUTABLE = 7, COMPILE_SPIRV = 0x10, TRANSLATE_SPIRV = 0x13 };

/* A set holds one item, and is the same struct. */
typedef struct { int kind; size_t size; char bytes[1 << 16]; } Data;
typedef struct { bool knows_target, has_libraries; } Info;

void amd_comgr_get_version(size_t *major, size_t *minor) { *major = 3, *minor = 0; }
int amd_comgr_create_data_set(Data **set) { return !(*set = calloc(1, sizeof **set)); }
int amd_comgr_create_data(int kind, Data **data) { return amd_comgr_create_data_set(data) || !((*data)->kind = kind); }
int amd_comgr_create_action_info(Info **info) { return !(*info = calloc(1, sizeof **info)); }
int amd_comgr_release_data(Data *data) { return free(data), 0; }
int amd_comgr_destroy_data_set(Data *set) { return free(set), 0; }
int amd_comgr_destroy_action_info(Info *info) { return free(info), 0; }
int amd_comgr_set_data(Data *data, size_t size, const char *bytes) { return !memcpy(data->bytes, bytes, data->size = size); }
int amd_comgr_set_data_name(Data *data, const char *name) { return !data || !strchr(name, '.'); }
int amd_comgr_data_set_add(Data *set, Data *data) { return set->kind || !(*set = *data).kind; }
int amd_comgr_action_data_count(Data *set, int kind, size_t *count) { return *count = set->kind == kind, 0; }
int amd_comgr_action_info_set_logging(Info *info, bool is_on) { return !info || !is_on; }
int amd_comgr_action_info_set_option_list(Info *info, const char **list, size_t count) { return !info || (count && **list != '-'); }
int amd_comgr_action_info_set_device_lib_linking(Info *info, bool is_on) { return info->has_libraries = is_on, 0; }

int amd_comgr_action_info_set_isa_name(Info *info, const char *name) {
  return !(info->knows_target = !strcmp(name, "amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-"));
}

int amd_comgr_action_data_get_data(Data *set, int kind, size_t index, Data **data) {
  return index || amd_comgr_create_data(kind, data) || amd_comgr_set_data(*data, set->size, set->bytes);
}

int amd_comgr_get_data(Data *data, size_t *size, char *bytes) {
  if (bytes) memcpy(bytes, data->bytes, *size);
  return *size = data->size, 0;
}

int amd_comgr_do_action(int action, Info *info, Data *in, Data *out) {
  int takes = action >= COMPILE_SPIRV ? SPIRV : action == LINK_EXECUTABLE ? RELOCATABLE : BITCODE, skip = takes == SPIRV ? 4 : 0;
  out->kind = action == LINK_EXECUTABLE ? EXECUTABLE : action == GENERATE || action == COMPILE_SPIRV ? RELOCATABLE : BITCODE;
  if (in->kind == takes && info->knows_target && info->has_libraries == (out->kind == RELOCATABLE) && in->bytes[skip] == 0x7f)
    return amd_comgr_set_data(out, in->size - skip, in->bytes + skip);
  return out->kind = LOG, amd_comgr_set_data(out, 17, "error: bad module"), 1;
}
