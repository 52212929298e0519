// libhsa-runtime64.so.1, which HIP has started.
// oracle: only HIP 7
#include "oracle.h"

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <algorithm>
#include <functional>
#include <thread>

#define NO_QUEUES "barehip's HSA has no queues, executables, images or shared virtual memory, and reports none."
#define MET_BY "ROCr gives the value that ended the wait only for the first signal."

template <class T> static hsa_status_t append(T item, void *list) {
  static_cast<std::vector<T> *>(list)->push_back(item);
  return HSA_STATUS_SUCCESS;
}
template <class T> static hsa_status_t stop(T, void *) { return HSA_STATUS_INFO_BREAK; }
template <class T, class Of> static std::vector<T> list(hsa_status_t iterate(Of, hsa_status_t(T, void *), void *), Of of) {
  std::vector<T> all;
  iterate(of, append<T>, &all);
  return all;
}

// The CPU, and two GPUs.
static std::vector<hsa_agent_t> agents() {
  std::vector<hsa_agent_t> all;
  hsa_iterate_agents(append<hsa_agent_t>, &all);
  return {all[0], all[all.size() - 2], all.back()};
}
static hsa_agent_t cpu() { return agents()[0]; }
static hsa_agent_t gpu(int number = 0) { return agents()[1 + number]; }
static int number_of(hsa_agent_t agent) {
  for (int number = 0; number < 3; number++)
    if (agents()[number].handle == agent.handle) return number;
  return -1;
}
static std::vector<hsa_amd_memory_pool_t> pools(hsa_agent_t agent) { return list(hsa_amd_agent_iterate_memory_pools, agent); }

// The status of a query and the bytes that it wrote, which shows their number too.
static std::string written(std::function<hsa_status_t(void *)> query) {
  alignas(8) unsigned char bytes[160];
  memset(bytes, 0xa5, sizeof bytes);
  std::string text = oracle::text(query(bytes)) + " ";
  // ROCr leaves the last byte of a GPU's name alone.
  size_t size = 63;
  while (size && bytes[size - 1] == 0xa5) size--;
  for (size_t at = 0; at < size; at++) text += "0123456789abcdef"[bytes[at] >> 4], text += "0123456789abcdef"[bytes[at] & 15];
  return text;
}
#define WRITTEN(label, call) printf("%d: %s %#x -> %s\n", __LINE__, #call, label, written([&](void *out) { return call; }).c_str())
#define RANGE(name, first, last) for (int name = first; name <= last; name++)

template <class T> static T of_agent(hsa_agent_t agent, int attribute) {
  T value{};
  hsa_agent_get_info(agent, hsa_agent_info_t(attribute), &value);
  return value;
}
template <class T> static T of_system(int attribute) {
  T value{};
  hsa_system_get_info(hsa_system_info_t(attribute), &value);
  return value;
}
static bool among(int value, std::vector<int> values) { return std::count(values.begin(), values.end(), value); }

SECTION(system) {
  VALUE(hsa_init());
  VALUE(hsa_shut_down());
  for (int key : {0, 1, 3, 4, 5, 6, 8, 0x202, 0x203, 0x204, 0x205, 0x206, 0x207, 0x208, 0x300})
    WRITTEN(key, hsa_system_get_info(hsa_system_info_t(key), out));
  VALUE(hsa_system_get_info(HSA_SYSTEM_INFO_VERSION_MAJOR, nullptr));
  timespec now;
  clock_gettime(CLOCK_BOOTTIME, &now);
  VALUE(of_system<uint64_t>(HSA_SYSTEM_INFO_TIMESTAMP) / 1000000000 - now.tv_sec < 600);
  VALUE(strlen(of_system<const char *>(HSA_AMD_SYSTEM_INFO_BUILD_VERSION)) > 0);
  DIFFERS(of_system<bool>(HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED), true, false, NO_QUEUES);

  const char *text;
  for (int first : {0, 39, 0x1000})
    RANGE(status, first, first + (first == 0x1000 ? 40 : 6)) {
      bool is_known = !hsa_status_string(hsa_status_t(status), &text);
      VALUE(is_known ? std::string(text, strcspn(text, ":")) : "unknown");
    }
  for (int extension : {0, 1, 2, 3, 4, 0x200, 0x201, 0x202, 0x300}) VALUE(hsa_extension_get_name(extension, &text) ? "none" : text);

  bool has = true;
  uint16_t minor;
  VALUE(hsa_system_extension_supported(HSA_EXTENSION_PERFORMANCE_COUNTERS, 1, 0, &has) + has);
  VALUE(hsa_system_extension_supported(77, 1, 0, &has));
  DIFFERS((hsa_system_major_extension_supported(HSA_EXTENSION_AMD_LOADER, 1, &minor, &has), has), true, false, NO_QUEUES);
  DIFFERS((hsa_agent_extension_supported(HSA_EXTENSION_IMAGES, gpu(), 1, 0, &has), has), true, false, NO_QUEUES);
  VALUE(hsa_agent_major_extension_supported(HSA_EXTENSION_IMAGES, cpu(), 1, &minor, &has) + has);
  VALUE(hsa_agent_major_extension_supported(77, gpu(), 1, &minor, &has));
}

SECTION(agents) {
  VALUE(hsa_iterate_agents(nullptr, nullptr));
  VALUE(hsa_iterate_agents(stop<hsa_agent_t>, nullptr));
  uint32_t word;
  VALUE(hsa_agent_get_info({0}, HSA_AGENT_INFO_NODE, &word));
  VALUE(hsa_agent_get_info(gpu(), HSA_AGENT_INFO_NODE, nullptr));
  for (hsa_agent_t agent : agents()) {
    bool is_gpu = number_of(agent) > 0;
    for (auto [first, last] : {std::pair{0, 25}, {0xa000, 0xa017}, {0xa107, 0xa118}})
      RANGE(key, first, last) {
        // Handles, addresses and readings, and what is listed below.
        if (is_gpu && among(key, {12, 13, 14, 19, 20, 0xa009, 0xa00e, 0xa015, 0xa113, 0xa116, 0xa117, 0xa118})) continue;
        // ROCr gives the CPU's caches 1,024 times their size.
        if (!is_gpu && key == HSA_AGENT_INFO_CACHE_SIZE) continue;
        WRITTEN(key, hsa_agent_get_info(agent, hsa_agent_info_t(key), out));
      }
    VALUE(number_of(of_agent<hsa_agent_t>(agent, HSA_AMD_AGENT_INFO_NEAREST_CPU)));
    WRITTEN(0, hsa_agent_get_exception_policies(agent, HSA_PROFILE_BASE, (uint16_t *)out));
    WRITTEN(0, hsa_agent_get_exception_policies(agent, hsa_profile_t(5), (uint16_t *)out));

    auto caches = list(hsa_agent_iterate_caches, agent);
    VALUE(caches.size());
    if (caches.empty()) continue;
    for (hsa_cache_t cache : {caches[0], caches.back()}) {
      for (int key : {0, 2, 2 + is_gpu, 4}) WRITTEN(key, hsa_cache_get_info(cache, hsa_cache_info_t(key), out));
      const char *name;
      VALUE((hsa_cache_get_info(cache, HSA_CACHE_INFO_NAME, &name), name));
    }
  }
  VALUE(hsa_cache_get_info({0}, HSA_CACHE_INFO_LEVEL, &word));
  DIFFERS(of_agent<uint32_t>(gpu(), HSA_AGENT_INFO_QUEUES_MAX), 128, 0, NO_QUEUES);
  size_t free, total;
  CODE(hipMemGetInfo(&free, &total));
  uint64_t available = of_agent<uint64_t>(gpu(), HSA_AMD_AGENT_INFO_MEMORY_AVAIL);
  VALUE(available <= total && available > total / 2);
  auto clocks = of_agent<hsa_amd_clock_counters_t>(gpu(), HSA_AMD_AGENT_INFO_CLOCK_COUNTERS);
  VALUE(clocks.system_clock_frequency);
  VALUE(clocks.gpu_clock_counter > 0 && clocks.system_clock_counter > 0);
}

SECTION(isas) {
  VALUE(list(hsa_agent_iterate_isas, cpu()).size());
  auto isas = list(hsa_agent_iterate_isas, gpu());
  VALUE(of_agent<hsa_isa_t>(gpu(), HSA_AGENT_INFO_ISA).handle == isas[0].handle);
  hsa_isa_t named;
  for (hsa_isa_t isa : isas) {
    RANGE(key, 0, 18) WRITTEN(key, hsa_isa_get_info_alt(isa, hsa_isa_info_t(key), out));
    RANGE(index, 0, 1) WRITTEN(index, hsa_isa_get_info(isa, HSA_ISA_INFO_NAME, index, out));
    char name[100] = "";
    hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME, name);
    VALUE(hsa_isa_from_name(name, &named) || named.handle != isa.handle);
    for (hsa_wavefront_t wave : list(hsa_isa_iterate_wavefronts, isa))
      RANGE(key, 0, 1) WRITTEN(key, hsa_wavefront_get_info(wave, hsa_wavefront_info_t(key), out));
  }
  WRITTEN(0, hsa_isa_get_exception_policies(isas[0], HSA_PROFILE_FULL, (uint16_t *)out));
  RANGE(type, 2, 3) WRITTEN(type, hsa_isa_get_round_method(isas[0], hsa_fp_type_t(type), HSA_FLUSH_MODE_FTZ, (hsa_round_method_t *)out));
  WRITTEN(0, hsa_isa_get_info_alt({0}, HSA_ISA_INFO_NAME, out));
  VALUE(hsa_isa_from_name("gfx90a", &named));
  VALUE(hsa_isa_from_name("amdgcn-amd-amdhsa--gfx1100:xnack+", &named));
  VALUE(hsa_isa_from_name(nullptr, &named));
  VALUE(hsa_isa_from_name("amdgcn-amd-amdhsa--" MODEL, &named));
  WRITTEN(0, hsa_isa_compatible(named, isas[0], (bool *)out));
  if (!is_model("gfx90a")) return;
  VALUE(hsa_isa_from_name("amdgcn-amd-amdhsa--gfx90a:xnack+", &named));
  WRITTEN(0, hsa_isa_compatible(named, isas[0], (bool *)out));
}

// ROCr counts the host's memory twice in its largest allocation, so that is compared only for a GPU.
static int largest(hsa_agent_t owner, int key) { return number_of(owner) ? key : 2; }

SECTION(pools) {
  for (hsa_agent_t owner : {cpu(), gpu()}) {
    for (hsa_amd_memory_pool_t pool : pools(owner)) {
      for (int key : {0, 1, 2, 3, 5, 6, 7, 15, largest(owner, 16), 17, 18, 19})
        WRITTEN(key, hsa_amd_memory_pool_get_info(pool, hsa_amd_memory_pool_info_t(key), out));
      for (hsa_agent_t user : agents()) {
        for (int key : {0, 1, 3}) WRITTEN(key, hsa_amd_agent_memory_pool_get_info(user, pool, hsa_amd_agent_memory_pool_info_t(key), out));
        hsa_amd_memory_pool_link_info_t link;
        hsa_amd_agent_memory_pool_get_info(user, pool, HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO, &link);
        printf("link -> %d %u %u %u %d %d %d\n", link.link_type, link.numa_distance, link.max_bandwidth, link.min_latency,
               link.atomic_support_32bit, link.atomic_support_64bit, link.coherent_support);
      }
    }
    // A machine with more NUMA nodes has more of the host's, so only the first few are compared.
    auto regions = list(hsa_agent_iterate_regions, owner);
    VALUE(regions.size());
    regions.resize(std::min<size_t>(regions.size(), 8));
    for (hsa_region_t region : regions)
      for (int key : {0, 1, 2, 5, 6, 7, 9, 0xa000}) WRITTEN(key, hsa_region_get_info(region, hsa_region_info_t(key), out));
  }
  for (int key : {4, 0xa001, 0xa002, 0xa003})
    WRITTEN(key, hsa_region_get_info(list(hsa_agent_iterate_regions, gpu())[0], hsa_region_info_t(key), out));
  WRITTEN(0, hsa_amd_memory_pool_get_info({0}, HSA_AMD_MEMORY_POOL_INFO_SIZE, out));
  WRITTEN(0, hsa_region_get_info({0}, HSA_REGION_INFO_SIZE, out));
  VALUE(hsa_amd_agent_iterate_memory_pools({0}, stop<hsa_amd_memory_pool_t>, nullptr));
}

static hsa_amd_pointer_info_t info(const void *address) {
  hsa_amd_pointer_info_t it = {sizeof it};
  hsa_amd_pointer_info(address, &it, nullptr, nullptr, nullptr);
  return it;
}

// An address's type, its offset in its allocation, that one's size, and its owner.
static std::string described(const void *address) {
  auto it = info(address);
  if (it.type == HSA_EXT_POINTER_TYPE_UNKNOWN) return "unknown";
  const void *base = it.type == HSA_EXT_POINTER_TYPE_LOCKED ? it.hostBaseAddress : it.agentBaseAddress;
  char text[100];
  snprintf(text, sizeof text, "type %d, %td of %zu, agent %d", it.type, (char *)address - (char *)base, it.sizeInBytes, number_of(it.agentOwner));
  return text;
}

static bool can_use(hsa_agent_t agent, const void *address) {
  hsa_amd_pointer_info_t it = {sizeof it};
  uint32_t count = 0;
  hsa_agent_t *users = nullptr;
  hsa_amd_pointer_info(address, &it, malloc, &count, &users);
  return std::any_of(users, users + count, [&](hsa_agent_t user) { return user.handle == agent.handle; });
}

__global__ void count_up(int *words, int from) { words[threadIdx.x] = from + threadIdx.x; }

static void write_on(int device, void *words, int from) {
  (void)hipSetDevice(device);
  count_up<<<1, 64>>>((int *)words, from);
  (void)hipDeviceSynchronize();
  (void)hipSetDevice(0);
}

static int word_at(const void *words, size_t index) {
  int word = -1;
  hsa_memory_copy(&word, (const int *)words + index, 4);
  return word;
}

static char *allocate(hsa_agent_t owner, size_t size) {
  void *memory = nullptr;
  hsa_amd_memory_pool_allocate(pools(owner)[0], size, 0, &memory);
  if (number_of(owner) == 0) hsa_amd_agents_allow_access(2, &agents()[1], nullptr, memory);
  return (char *)memory;
}

static int freed;
static void note_free(void *, void *weight) { freed += (intptr_t)weight; }

SECTION(allocations) {
  void *memory;
  for (hsa_agent_t owner : {cpu(), gpu(1)})
    for (hsa_amd_memory_pool_t pool : pools(owner)) {
      hsa_status_t status = hsa_amd_memory_pool_allocate(pool, 5000, 0, &memory);
      VALUE(status);
      if (status) continue;
      VALUE((uintptr_t)memory % 4096);
      VALUE(described((char *)memory + 100));
      VALUE(hsa_amd_agents_allow_access(2, &agents()[1], nullptr, memory));
      VALUE(can_use(gpu(0), memory) && can_use(gpu(1), memory));
      write_on(0, memory, 10);
      VALUE(word_at(memory, 63));
      VALUE(hsa_amd_memory_pool_free(memory));
    }
  hsa_amd_memory_pool_t pool = pools(gpu())[0];
  VALUE(hsa_amd_memory_pool_allocate(pool, 0, 0, &memory));
  VALUE(hsa_amd_memory_pool_allocate(pool, 64, 0, nullptr));
  VALUE(hsa_amd_memory_pool_allocate({0}, 64, 0, &memory));
  VALUE(hsa_amd_memory_pool_allocate(pool, 1ull << 50, 0, &memory));
  VALUE(hsa_amd_memory_pool_free(nullptr));
  VALUE(hsa_memory_allocate({0}, 64, &memory));
  VALUE(hsa_memory_allocate(list(hsa_agent_iterate_regions, gpu())[0], 64 << 20, &memory));
  VALUE(described(memory));
  VALUE(info(memory).global_flags);
  VALUE(can_use(gpu(0), memory) + 2 * can_use(gpu(1), memory));
  hsa_agent_t none = {0};
  VALUE(hsa_amd_agents_allow_access(0, &none, nullptr, memory));
  VALUE(hsa_amd_agents_allow_access(1, &none, nullptr, memory));
  VALUE(hsa_amd_agents_allow_access(1, &agents()[1], nullptr, &none));
  VALUE(hsa_memory_assign_agent(memory, gpu(), HSA_ACCESS_PERMISSION_RW));
  VALUE(hsa_memory_assign_agent(memory, gpu(), hsa_access_permission_t(9)));
  VALUE(hsa_memory_register(&none, 8) + hsa_memory_deregister(&none, 8));
  VALUE(hsa_memory_register(&none, 0));
  VALUE(hsa_amd_pointer_info_set_userdata(memory, (void *)77));
  VALUE((intptr_t)info(memory).userData);
  VALUE(hsa_amd_pointer_info_set_userdata(&none, nullptr));
  VALUE(hsa_amd_register_deallocation_callback(memory, note_free, (void *)1));
  VALUE(hsa_amd_register_deallocation_callback((char *)memory + 8, note_free, (void *)10));
  VALUE(hsa_amd_register_deallocation_callback(&none, note_free, nullptr));
  RANGE(round, 0, 1) VALUE(hsa_amd_deregister_deallocation_callback(memory, note_free));
  VALUE(hsa_memory_free(memory));
  VALUE(freed);
  VALUE(described(memory));
}

SECTION(hips_memory) {
  char *device, *pinned, *managed;
  static char registered[3 * 4096];
  CODE(hipMalloc(&device, 8 << 20));
  CODE(hipHostMalloc(&pinned, 8192));
  CODE(hipMallocManaged(&managed, 8192));
  CODE(hipHostRegister(registered + 64, 5000, 0));
  VALUE(described(device + 9));
  VALUE(described(pinned + 9));
  VALUE(info(managed + 9).type);
  VALUE(described(registered + 70));
  VALUE(described(&device));
  VALUE(hsa_amd_pointer_info(device, nullptr, nullptr, nullptr, nullptr));
  // The struct of an older release ends sooner.
  hsa_amd_pointer_info_t old = {32};
  old.userData = &old;
  VALUE(hsa_amd_pointer_info(device, &old, nullptr, nullptr, nullptr));
  VALUE(old.size + old.sizeInBytes + (old.userData == &old));
  CODE(hipHostUnregister(registered + 64));
  CODE(hipFree(device));
}

static hsa_signal_t new_signal(int value) {
  hsa_signal_t signal;
  hsa_signal_create(value, 0, nullptr, &signal);
  return signal;
}
static int64_t await_below(hsa_signal_t signal, int value) {
  int64_t seen;
  while ((seen = hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_LT, value, UINT64_MAX, HSA_WAIT_STATE_BLOCKED)) >= value) {}
  return seen;
}

SECTION(locks) {
  char *host = (char *)aligned_alloc(4096, 1 << 16);
  void *view, *other;
  hsa_agent_t user = gpu();
  VALUE(hsa_amd_memory_lock(host + 256, 8192, nullptr, 0, &view));
  VALUE(described(host + 300));
  DIFFERS(view == host + 256, true, false, "Locked memory has a second address, so that HIP still takes the first for pageable memory.");
  VALUE(hsa_amd_memory_lock_to_pool(host + 4096, 16384, &user, 1, pools(cpu())[0], 0, &other));
  write_on(0, view, 5);
  write_on(0, other, 500);
  VALUE(((int *)host)[64 + 3] + ((int *)host)[1024 + 3]);
  VALUE(hsa_amd_memory_unlock(host + 256) + hsa_amd_memory_unlock(host + 4096));
  VALUE(described(host + 300));
  VALUE(hsa_amd_memory_lock(nullptr, 64, nullptr, 0, &view));
  VALUE(hsa_amd_memory_lock(host, 0, nullptr, 0, &view));
  VALUE(hsa_amd_memory_lock(host, 64, &user, 0, &view));
  VALUE(hsa_amd_memory_lock(host, 64, nullptr, 1, &view));
  VALUE(hsa_amd_memory_lock_to_pool(host, 64, nullptr, 0, pools(gpu())[0], 0, &view));
}

SECTION(copies) {
  const size_t size = 256 << 10, last = size / 4 - 1;
  char *first = allocate(gpu(0), size), *second = allocate(gpu(1), size), *host = allocate(cpu(), size);
  hsa_amd_agents_allow_access(2, &agents()[1], nullptr, first);
  hsa_amd_agents_allow_access(2, &agents()[1], nullptr, second);
  VALUE(hsa_amd_memory_fill(first, 11, size / 4));
  VALUE(hsa_amd_memory_fill(host, 12, size / 4));
  VALUE(word_at(first, last) + word_at(host, last));
  VALUE(hsa_amd_memory_fill(first + 1, 0, 1));
  VALUE(hsa_amd_memory_fill(&first, 0, 1));
  VALUE(hsa_memory_copy(nullptr, first, 4));
  VALUE(hsa_memory_copy(first, first, 0));

  // Each waits for the one before, and the first for the host.
  hsa_signal_t gate = new_signal(1), middle = new_signal(1), done = new_signal(5);
  VALUE(hsa_amd_memory_async_copy(second, gpu(1), first, gpu(0), size, 1, &gate, middle));
  VALUE(hsa_amd_memory_async_copy(host, cpu(), second, gpu(1), size, 1, &middle, done));
  VALUE(hsa_signal_wait_relaxed(done, HSA_SIGNAL_CONDITION_LT, 5, 1000000, HSA_WAIT_STATE_BLOCKED));
  VALUE(((int *)host)[last]);
  hsa_signal_store_screlease(gate, 0);
  VALUE(await_below(done, 5));
  VALUE(((int *)host)[last]);

  RANGE(at, 0, 4095) ((int *)host)[at] = at;
  uint32_t engines = 0;
  VALUE(hsa_amd_memory_copy_engine_status(gpu(), cpu(), &engines) || !(engines & 1));
  VALUE(hsa_amd_memory_get_preferred_copy_engine(gpu(1), gpu(0), &engines));
  VALUE(hsa_amd_memory_async_copy_on_engine(first, gpu(), host, cpu(), 40, 0, nullptr, done, HSA_AMD_SDMA_ENGINE_0, false));
  VALUE(await_below(done, 4));
  VALUE(word_at(first, 9) + word_at(first, 10));

  VALUE(hsa_amd_memory_async_copy(first, gpu(), host, cpu(), 0, 0, nullptr, done));
  VALUE(hsa_amd_memory_async_copy(nullptr, gpu(), host, cpu(), 4, 0, nullptr, done));
  VALUE(hsa_amd_memory_async_copy(first, {0}, host, cpu(), 4, 0, nullptr, done));
  VALUE(hsa_amd_memory_async_copy(first, gpu(), host, cpu(), 4, 1, nullptr, done));
  VALUE(hsa_amd_memory_async_copy(first, gpu(), host, cpu(), 4, 0, &gate, done));
  VALUE(hsa_amd_memory_async_copy(first, gpu(), host, cpu(), 4, 0, nullptr, {0}));
  VALUE(hsa_signal_load_scacquire(done));

  hsa_pitched_ptr_t target = {first, 64, 512}, source = {host, 128, 1024};
  hsa_dim3_t to = {4, 1, 1}, from = {8, 2, 0}, box = {16, 3, 2};
  VALUE(hsa_amd_memory_async_copy_rect(&target, &to, &source, &from, &box, cpu(), hsaHostToDevice, 0, nullptr, done));
  VALUE(hsa_amd_memory_async_copy_rect(&target, &to, &source, &from, &box, gpu(), hsaHostToHost, 0, nullptr, done));
  VALUE(hsa_amd_memory_async_copy_rect(&target, &to, &source, &from, &box, gpu(), hsaHostToDevice, 0, nullptr, done));
  VALUE(await_below(done, 3));
  for (int index : {144, 145, 148, 149, 161, 305, 308, 321}) VALUE(word_at(first, index));
}

// Runs `step` with the function of each memory order that the library has for a stem.
#define IN_EACH_ORDER(stem, step)                                                                            \
  for (std::string order : {"relaxed", "acquire", "release", "acq_rel", "scacquire", "screlease", "scacq_screl"}) \
    if (auto function = (decltype(&stem##_relaxed))dlsym(RTLD_DEFAULT, (#stem "_" + order).c_str()))         \
  VALUE(order + " " + oracle::text(step) + " " + oracle::text(hsa_signal_load_relaxed(signal)))

static bool count_down(hsa_signal_value_t value, void *signals) {
  hsa_signal_t *pair = (hsa_signal_t *)signals;
  hsa_signal_store_screlease(pair[0], 100);
  hsa_signal_subtract_screlease(pair[1], value);
  return value != 3;
}

SECTION(signals) {
  hsa_signal_t signal = new_signal(1000);
  int64_t step = 1;
  IN_EACH_ORDER(hsa_signal_load, function(signal));
  IN_EACH_ORDER(hsa_signal_add, (function(signal, 1ll << 40), 0));
  IN_EACH_ORDER(hsa_signal_subtract, (function(signal, 7), 0));
  IN_EACH_ORDER(hsa_signal_or, (function(signal, 1 << step++), 0));
  IN_EACH_ORDER(hsa_signal_and, (function(signal, ~(1 << --step)), 0));
  IN_EACH_ORDER(hsa_signal_xor, (function(signal, 0x55), 0));
  IN_EACH_ORDER(hsa_signal_store, (function(signal, step++), 0));
  IN_EACH_ORDER(hsa_signal_silent_store, (function(signal, step++), 0));
  IN_EACH_ORDER(hsa_signal_exchange, (step++, function(signal, step)));
  IN_EACH_ORDER(hsa_signal_cas, (step++, function(signal, 1, 0) + function(signal, step - 1, step)));
  RANGE(condition, 0, 3) IN_EACH_ORDER(hsa_signal_wait, function(signal, hsa_signal_condition_t(condition), 3, 1000, HSA_WAIT_STATE_ACTIVE));

  hsa_signal_t pair[] = {new_signal(5), new_signal(6)}, which;
  hsa_signal_condition_t conditions[] = {HSA_SIGNAL_CONDITION_EQ, HSA_SIGNAL_CONDITION_LT};
  hsa_signal_value_t values[] = {0, 3}, seen[2] = {};
  std::thread other([&] { usleep(2000), hsa_signal_store_screlease(pair[1], 2); });
  VALUE(hsa_amd_signal_wait_any(2, pair, conditions, values, UINT64_MAX, HSA_WAIT_STATE_BLOCKED, seen));
  other.join();
  DIFFERS(seen[0], 0, 2, MET_BY);
  VALUE(hsa_amd_signal_wait_all(2, pair, conditions, values, 1000, HSA_WAIT_STATE_BLOCKED, seen));
  hsa_signal_group_t group;
  hsa_agent_t consumers[] = {cpu(), gpu(), gpu()};
  VALUE(hsa_signal_group_create(0, pair, 1, consumers, &group));
  VALUE(hsa_signal_group_create(2, pair, 1, consumers, &group));
  VALUE(hsa_signal_group_wait_any_relaxed(group, conditions, values, HSA_WAIT_STATE_BLOCKED, &which, seen));
  VALUE(hsa_signal_group_wait_any_scacquire(group, conditions, values, HSA_WAIT_STATE_BLOCKED, &which, seen));
  VALUE(which.handle == pair[1].handle);
  VALUE(hsa_signal_group_destroy(group));
  hsa_signal_store_relaxed(pair[0], 0);
  VALUE(hsa_amd_signal_wait_all(2, pair, conditions, values, UINT64_MAX, HSA_WAIT_STATE_BLOCKED, seen));
  VALUE(seen[0] + 10 * seen[1]);

  static hsa_signal_t watched[] = {new_signal(100), new_signal(20)};
  VALUE(hsa_amd_signal_async_handler(watched[0], HSA_SIGNAL_CONDITION_LT, 10, nullptr, nullptr));
  VALUE(hsa_amd_signal_async_handler(watched[0], HSA_SIGNAL_CONDITION_LT, 10, count_down, watched));
  hsa_signal_store_screlease(watched[0], 2);
  VALUE(await_below(watched[1], 20));
  hsa_signal_store_screlease(watched[0], 3);
  VALUE(await_below(watched[1], 18));
  VALUE(hsa_amd_async_function([](void *) { hsa_signal_store_screlease(watched[1], 0); }, nullptr));
  VALUE(await_below(watched[1], 1));

  volatile hsa_signal_value_t *address;
  VALUE(hsa_amd_signal_value_pointer(signal, &address));
  VALUE(hsa_signal_destroy(signal));
  VALUE(hsa_signal_destroy({0}));
  VALUE(hsa_signal_create(0, 0, nullptr, nullptr));
  VALUE(hsa_signal_create(0, 3, consumers, &signal));
  VALUE(hsa_amd_signal_create(9, 0, nullptr, HSA_AMD_SIGNAL_AMD_GPU_ONLY, &signal));
  VALUE(hsa_amd_signal_value_pointer(signal, &address) ? -1 : *address);
}

SECTION(sharing) {
  char *memory = allocate(gpu(), 4 << 20), *host = allocate(cpu(), 4096);
  write_on(0, memory + 8192, 30);
  hsa_amd_ipc_memory_t handle;
  VALUE(hsa_amd_ipc_memory_create(memory + 64, 64, &handle));
  VALUE(hsa_amd_ipc_memory_create(memory, 4 << 20, nullptr));
  VALUE(hsa_amd_ipc_memory_create(memory, 4 << 20, &handle));
  void *attached = nullptr;
  VALUE(hsa_amd_ipc_memory_attach(&handle, 4 << 20, 0, nullptr, nullptr));
  VALUE(hsa_amd_ipc_memory_attach(&handle, 4 << 20, 0, nullptr, &attached));
  VALUE(described(attached));
  VALUE(word_at(attached, 2048 + 3));
  VALUE(hsa_amd_ipc_memory_detach(attached));

  hsa_signal_t signal, copy;
  hsa_amd_ipc_signal_t of_signal;
  VALUE(hsa_amd_ipc_signal_create(new_signal(0), &of_signal));
  VALUE(hsa_amd_signal_create(4, 0, nullptr, HSA_AMD_SIGNAL_IPC, &signal));
  VALUE(hsa_amd_ipc_signal_create(signal, &of_signal));
  VALUE(hsa_amd_ipc_signal_attach(&of_signal, &copy));
  hsa_signal_add_screlease(copy, 3);
  VALUE(hsa_signal_load_scacquire(signal));

  int fd;
  uint64_t offset;
  memory = allocate(gpu(), 4 << 20);
  write_on(0, memory + 8192, 40);
  VALUE(hsa_amd_portable_export_dmabuf(memory, 0, &fd, &offset));
  VALUE(hsa_amd_portable_export_dmabuf(memory, 8 << 20, &fd, &offset));
  VALUE(hsa_amd_portable_export_dmabuf(host, 64, &fd, &offset));
  VALUE(hsa_amd_portable_export_dmabuf_v2(memory, 64, &fd, &offset, HSA_AMD_DMABUF_MAPPING_TYPE_PCIE));
  VALUE(hsa_amd_portable_close_dmabuf(fd));
  VALUE(hsa_amd_portable_close_dmabuf(-1));
  VALUE(hsa_amd_portable_export_dmabuf(memory + 8200, 64, &fd, &offset));
  size_t size = 0;
  hsa_agent_t user = gpu();
  VALUE(hsa_amd_interop_map_buffer(1, &user, fd, 0, &size, &attached, nullptr, nullptr));
  VALUE(size >= offset + 64);
  VALUE(info(attached).type);
  VALUE(word_at(attached, offset / 4));
  VALUE(hsa_amd_interop_unmap_buffer(attached));
}

SECTION(virtual_memory) {
  const size_t size = 2 << 20;
  void *range, *aligned;
  hsa_amd_vmem_alloc_handle_t handle, retained, imported;
  hsa_amd_memory_pool_t pool;
  hsa_amd_memory_type_t type;
  hsa_access_permission_t permission;
  int fd;
  VALUE(hsa_amd_vmem_address_reserve(&range, 0, 0, 0));
  VALUE(hsa_amd_vmem_address_reserve(&range, 2 * size, 0, 0));
  VALUE(hsa_amd_vmem_address_reserve_align(&aligned, size, 0, 64 << 20, 0));
  VALUE((uintptr_t)aligned % (64 << 20));
  VALUE(hsa_amd_vmem_handle_create(pools(gpu())[0], 100, MEMORY_TYPE_PINNED, 0, &handle));
  VALUE(hsa_amd_vmem_handle_create(pools(gpu())[0], size, MEMORY_TYPE_PINNED, 0, &handle));
  VALUE(hsa_amd_vmem_get_alloc_properties_from_handle(handle, &pool, &type));
  VALUE((pool.handle == pools(gpu())[0].handle) + 2 * type);
  VALUE(info(range).type);
  VALUE(hsa_amd_vmem_map(range, size, 0, handle, 0));
  DIFFERS(hsa_amd_vmem_get_access(range, &permission, cpu()) ? -1 : permission, -1, 0, "The host's access can be read, as in later releases of ROCr.");
  VALUE(hsa_amd_vmem_get_access(range, &permission, gpu()) ? -1 : permission);
  hsa_amd_memory_access_desc_t access = {HSA_ACCESS_PERMISSION_RW, gpu()};
  VALUE(hsa_amd_vmem_set_access(range, size, &access, 0));
  VALUE(hsa_amd_vmem_set_access(range, size, &access, 1));
  VALUE(hsa_amd_vmem_get_access(range, &permission, gpu()) ? -1 : permission);
  VALUE(described(range));
  write_on(0, range, 70);
  VALUE(hsa_amd_vmem_retain_alloc_handle(&retained, range) || retained.handle != handle.handle);
  VALUE(hsa_amd_vmem_handle_release(retained));
  VALUE(hsa_amd_vmem_export_shareable_handle(&fd, handle, 0));
  VALUE(hsa_amd_vmem_import_shareable_handle(fd, &imported));
  VALUE(hsa_amd_vmem_map(aligned, size, 0, imported, 0));
  VALUE(hsa_amd_vmem_set_access(aligned, size, &access, 1));
  write_on(0, (int *)aligned + 1, 700);
  VALUE(word_at(range, 0) + word_at(range, 2));
  VALUE(hsa_amd_vmem_unmap(aligned, size) + hsa_amd_vmem_unmap(range, size));
  VALUE(hsa_amd_vmem_unmap(range, size));
  VALUE(hsa_amd_vmem_retain_alloc_handle(&retained, range));
  VALUE(hsa_amd_vmem_handle_release(imported) + hsa_amd_vmem_handle_release(handle));
  VALUE(hsa_amd_vmem_address_free(aligned, size) + hsa_amd_vmem_address_free(range, 2 * size));
}
