#include "workload.h"

enum { STREAMS = 6, FIRST_CREATED = 2, ADOPTED = 5, SLOTS = 40, MOST_ROWS = 64 };

/* Each row of a block starts with its tag. Blocks that overlap have a row in common. */
typedef struct {
  char *address;
  size_t pitch, rows;
  uint32_t tag;
  bool on_host;
  int stream;
} Block;

typedef struct {
  Workload plan;
  CUstream streams[STREAMS];
  Block blocks[SLOTS];
  CUevent written[SLOTS];
  uint32_t *seen, *expected;
  size_t reads;
  long calls_before;
  bool faulted;
} Run;

static unsigned below(Run *run, unsigned bound) { return (unsigned)rand_r(&run->plan.seed) / 16 % bound; }

static void arm(Run *run) {
  if (run->plan.failing_call <= 0) return;
  run->calls_before = standin_calls();
  standin_fail_at(run->plan.failing_call, run->plan.fault);
}

/* Only the injected fault, or a lack of memory, may make a call fail. */
static bool judge(Run *run, th_status status, const char *call) {
  bool hit = false;
  if (run->plan.failing_call > 0) {
    run->plan.failing_call -= standin_calls() - run->calls_before;
    run->faulted = hit = standin_failed_call();
    standin_fail_at(0, 0);
  }
  if (status && !hit && status != TH_ERR_NO_MEMORY) fail("%s: %s", call, th_last_error());
  if (status && status != TH_ERR_NO_MEMORY) CHECK_MESSAGE(standin_failed_call());
  return !status;
}

#define ATTEMPT(call) (arm(run), judge(run, call, #call))

static th_status new_on_host(bool pinned, size_t bytes, void **address) {
  *address = pinned ? th_cuda_alloc_pinned(bytes) : th_cuda_alloc_managed(bytes);
  return *address ? TH_OK : strstr(th_last_error(), "out of memory") ? TH_ERR_NO_MEMORY : TH_ERR_DEVICE;
}

static void create(Run *run, int slot) {
  static _Atomic uint32_t last_tag;
  bool large = below(run, 2), on_host = below(run, 5) == 0;
  Block block = {NULL, large ? 256 * KIB : 256, 5 + below(run, MOST_ROWS - 4), ++last_tag, on_host, below(run, STREAMS)};
  CUstream stream = run->streams[block.stream];
  size_t bytes = block.pitch * block.rows - below(run, 252);
  void *address;
  /* On some real devices the host cannot touch managed memory while they work. */
  if (on_host ? !ATTEMPT(new_on_host(!on_standin() || below(run, 2), bytes, &address))
              : !ATTEMPT(th_cuda_block_new(bytes, 0, stream, run->plan.flags, &address)))
    return;
  block.address = address;
  run->blocks[slot] = block;
  if (on_host)
    for (size_t row = 0; row < block.rows; row++) memcpy(block.address + row * block.pitch, &block.tag, 4);
  else CU(cuMemsetD2D32Async((CUdeviceptr)address, block.pitch, block.tag, 1, block.rows, stream));
  CU(cuEventRecord(run->written[slot], stream));
}

static uint32_t *expect(Run *run, uint32_t tag, size_t count) {
  for (size_t i = 0; i < count; i++) run->expected[run->reads++] = tag;
  return run->seen + run->reads - count;
}

static void queue_read(Run *run, int slot, CUstream stream) {
  Block *block = &run->blocks[slot];
  CUDA_MEMCPY2D copy = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED, .srcDevice = (CUdeviceptr)block->address,
                        .srcPitch = block->pitch, .dstMemoryType = CU_MEMORYTYPE_HOST, .dstPitch = 4,
                        .dstHost = expect(run, block->tag, block->rows), .WidthInBytes = 4, .Height = block->rows};
  CU(cuStreamWaitEvent(stream, run->written[slot], 0));
  CU(cuMemcpy2DAsync(&copy, stream));
}

/* Each way in which a block may be used, and thalloc told of it. */
static void use(Run *run, int slot) {
  Block *block = &run->blocks[slot];
  CUstream stream = run->streams[below(run, STREAMS)];
  unsigned way = below(run, 3);
  if (way == 0 && !block->on_host) queue_read(run, slot, run->streams[block->stream]);
  else if (way == 1) {
    CU(cuStreamWaitEvent(stream, run->written[slot], 0));
    if (!ATTEMPT(th_cuda_copy(run->seen + run->reads, block->address, 4, 0, stream))) CU(cuStreamSynchronize(stream));
    else expect(run, block->tag, 1);
  } else if (ATTEMPT(th_cuda_record_stream(block->address + below(run, 256), 0, stream))) queue_read(run, slot, stream);
}

static void destroy(Run *run, int slot) {
  Block *block = &run->blocks[slot];
  unsigned way = below(run, 6);
  CUstream stream = run->streams[way == 1 ? (int)below(run, STREAMS) : block->stream];
  if (block->on_host || way == 0) CHECK(ATTEMPT(th_cuda_release(block->address)));
  else {
    queue_read(run, slot, stream);
    CHECK(ATTEMPT(th_cuda_block_free(block->address, 0, stream)));
  }
  block->address = NULL;
}

/* Its live blocks pass to the new stream, which may get the same handle. */
static void replace_stream(Run *run, int index) {
  CHECK(ATTEMPT(th_cuda_stream_forget(run->streams[index])));
  CU(cuStreamDestroy(run->streams[index]));
  CUstream stream = run->streams[index] = new_stream();
  if (index == ADOPTED) ATTEMPT(th_cuda_stream_adopt(stream));
  for (Block *block = run->blocks; block < run->blocks + SLOTS; block++)
    if (block->address && block->stream == index) {
      CU(cuStreamWaitEvent(stream, run->written[block - run->blocks], 0));
      while (!ATTEMPT(th_cuda_record_stream(block->address, 0, stream))) {}
    }
}

static void step(Run *run) {
  unsigned choice = below(run, 100);
  int slot = below(run, run->plan.steps < 500 ? 8 : SLOTS);
  CUstream stream = run->streams[below(run, STREAMS)];
  if (choice == 0) ATTEMPT(th_cuda_trim(below(run, 2) ? DEVICE_0 : TH_MEMORY_PINNED, NULL));
  else if (choice < 3) replace_stream(run, FIRST_CREATED + below(run, STREAMS - FIRST_CREATED));
  else if (choice < 15 && on_standin()) standin_run(stream, below(run, 20));
  else if (choice < 4) delay(stream);
  else if (!run->blocks[slot].address) create(run, slot);
  else if (choice < 50) use(run, slot);
  else destroy(run, slot);
}

static void check_nothing_is_left(Run *run) {
  th_memory memories[] = {DEVICE_0, TH_MEMORY_PINNED, TH_MEMORY_MANAGED};
  for (size_t i = 0; i < COUNT_OF(memories); i++) {
    while (!ATTEMPT(th_cuda_trim(memories[i], NULL))) {}
    th_device_stats left = stats_of(memories[i]);
    if (left.reserved)
      fail("%zu bytes are left in memory %#x: %zu live, %zu pending, %zu captured", left.reserved, memories[i],
           left.allocated, left.pending, left.captured);
  }
  if (on_standin()) CHECK_EQ(standin_used_bytes(0) + standin_pinned_bytes() + standin_reserved_ranges(), 0);
}

bool run_workload(Workload workload) {
  Run *run = calloc(1, sizeof *run);
  CUcontext context = use_device(0);
  size_t most_reads = (size_t)(workload.steps + SLOTS) * MOST_ROWS;
  *run = (Run){workload, {NULL, CU_STREAM_PER_THREAD}, .seen = new_witness(most_reads), .expected = calloc(most_reads, 4)};
  for (int i = FIRST_CREATED; i < STREAMS; i++) run->streams[i] = new_stream();
  for (int i = 0; i < SLOTS; i++) CU(cuEventCreate(&run->written[i], CU_EVENT_DISABLE_TIMING));
  ATTEMPT(th_cuda_stream_adopt(run->streams[ADOPTED]));
  for (int i = 0; i < workload.steps; i++) step(run);
  for (int i = 0; i < SLOTS; i++)
    if (run->blocks[i].address) destroy(run, i);

  CHECK(current_context() == context);
  check_capture_mode_is_global();
  CU(cuCtxSynchronize());
  for (size_t i = 0; i < run->reads; i++)
    if (run->seen[i] != run->expected[i])
      fail("seed %u: corrupt data: block %u was read as %#x", workload.seed, run->expected[i], run->seen[i]);
  CU(cuMemFreeHost(run->seen));
  for (int i = FIRST_CREATED; i < STREAMS; i++) ATTEMPT(th_cuda_stream_destroy(run->streams[i]));
  if (!workload.shares_device) check_nothing_is_left(run);
  check_driver_was_not_misused();
  bool faulted = run->faulted;
  free(run->expected);
  free(run);
  return faulted;
}
