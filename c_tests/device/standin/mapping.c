/* Virtual memory management, which the old profile lacks. */
#include "internal.h"

#include <sys/mman.h>

enum { PAGE = 2 << 20 };

typedef struct {
  CUdeviceptr address, reservation;
  size_t bytes;
} Range;

static Range *ranges;
static size_t range_count;

static Range *range_at(CUdeviceptr address) {
  for (size_t i = 0; i < range_count; i++)
    if (address - ranges[i].address < ranges[i].bytes) return &ranges[i];
  return NULL;
}

bool is_in_range(CUdeviceptr address) { return range_at(address); }
size_t standin_reserved_ranges(void) { return range_count; }

#ifndef STANDIN_OLD

#define MAPPING_CALL \
  CALL; \
  REQUIRE(can_map, CUDA_ERROR_NOT_SUPPORTED)
#define OBEY(condition, what) TRY((condition) ? CUDA_SUCCESS : misuse(what, CUDA_ERROR_INVALID_VALUE))

static bool is_device(CUmemLocation location) {
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE && location.id >= 0 && location.id < DEVICES;
}

static bool is_device_memory(const CUmemAllocationProp *kind) {
  return kind && kind->type == CU_MEM_ALLOCATION_TYPE_PINNED && is_device(kind->location);
}

static bool is_unmapped(CUdeviceptr address, size_t bytes) {
  for (size_t offset = 0; offset < bytes; offset += PAGE)
    if (region_at(address + offset)) return false;
  return true;
}

static bool is_whole_mappings(CUdeviceptr address, size_t bytes) {
  CUdeviceptr next = address;
  for (Region *region; next < address + bytes; next += region->bytes)
    if (!(region = region_at(next)) || region->address != next || region->kind != MAPPED) return false;
  return bytes && next == address + bytes;
}

CUresult cuMemGetAllocationGranularity(size_t *bytes, const CUmemAllocationProp *kind,
                                       CUmemAllocationGranularity_flags option) {
  MAPPING_CALL;
  VALID(bytes && is_device_memory(kind) && option <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
  *bytes = PAGE;
  return CUDA_SUCCESS;
}

/* Valgrind spends a second on each mapping of many gigabytes. It keeps a program's own far below
 * UNUSED, so under it a range is taken from there, with no mapping. */
#define UNUSED (1UL << 45)

static bool is_under_valgrind(void) {
  const char *preloads = getenv("LD_PRELOAD");
  return preloads && strstr(preloads, "vgpreload_");
}

static CUdeviceptr reserve_range(size_t bytes) {
  static size_t taken;
  if (!is_under_valgrind()) return reserve_addresses(bytes);
  if (bytes > UNUSED - taken) return 0;
  taken += bytes;
  return UNUSED + taken - bytes;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t bytes, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags) {
  MAPPING_CALL;
  OBEY(address && bytes && bytes % PAGE == 0 && alignment <= PAGE && hint % PAGE == 0 && !flags,
       "cuMemAddressReserve with a bad size or flags");
  CUdeviceptr reservation = reserve_range(bytes + 2 * PAGE);
  REQUIRE(reservation, CUDA_ERROR_OUT_OF_MEMORY);
  /* The default alignment is not said to suit cuMemMap. */
  *address = (reservation + PAGE - 1) / PAGE * PAGE + (alignment == PAGE ? 0 : PAGE / 2);
  APPEND(ranges, range_count, (Range){*address, reservation, bytes});
  return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes) {
  MAPPING_CALL;
  Range *range = range_at(address);
  OBEY(range && range->address == address && range->bytes == bytes && is_unmapped(address, bytes),
       "cuMemAddressFree of what is not a whole, empty range");
  if (!is_under_valgrind()) munmap((void *)range->reservation, bytes + 2 * PAGE);
  *range = ranges[--range_count];
  return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes, const CUmemAllocationProp *kind,
                     unsigned long long flags) {
  MAPPING_CALL;
  Physical *physical;
  OBEY(handle && bytes && bytes % PAGE == 0 && is_device_memory(kind) && !flags, "cuMemCreate with a bad size");
  TRY(forbid_during_capture());
  TRY(new_physical(&physical, kind->location.id, bytes));
  *handle = (uintptr_t)physical;
  return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  MAPPING_CALL;
  Physical *physical = (Physical *)handle;
  OBEY(physical && !physical->released, "cuMemRelease of a released handle");
  physical->released = true;
  drop_physical(physical);
  return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  MAPPING_CALL;
  Physical *physical = (Physical *)handle;
  Range *range = range_at(address);
  OBEY(physical && !physical->released && bytes == physical->bytes && !offset && !flags,
       "cuMemMap of what is not a whole, live handle");
  OBEY(range && range == range_at(address + bytes - 1) && address % PAGE == 0 && is_unmapped(address, bytes),
       "cuMemMap at addresses that are not reserved and unmapped");
  physical->references++;
  add_region((Region){address, bytes, MAPPED, physical, .granted = false});
  return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc *access, size_t count) {
  MAPPING_CALL;
  OBEY(is_whole_mappings(address, bytes) && count == 1 && is_device(access->location),
       "cuMemSetAccess on what is not whole mappings");
  for (CUdeviceptr next = address; next < address + bytes; next += region_at(next)->bytes)
    if (region_at(next)->physical->device == access->location.id)
      region_at(next)->granted = access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  return CUDA_SUCCESS;
}

/* It waits for nothing: queued work that uses the addresses will fault. */
CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
  MAPPING_CALL;
  OBEY(is_whole_mappings(address, bytes), "cuMemUnmap of what is not whole mappings");
  for (CUdeviceptr next = address; next < address + bytes;) {
    Region *region = region_at(next);
    next += region->bytes;
    remove_region(region);
  }
  return CUDA_SUCCESS;
}

#endif
