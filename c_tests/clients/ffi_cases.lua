-- ffi_cases.lua LIB: LuaJIT declares the structs for itself, and writes its handlers in Lua.
local ffi, cases = require 'ffi', require 'cases'
local equal, raises = cases.equal, cases.raises

ffi.cdef [[
typedef struct {
  void *(*malloc)(void *, ptrdiff_t);
  void *(*realloc)(void *, void *, ptrdiff_t);
  void (*free)(void *, void *);
} Allocator;
typedef struct Storage {
  float *data; ptrdiff_t size; int refcount; char flag;
  Allocator *allocator; void *allocatorContext; struct Storage *view;
} Storage;
typedef struct {
  long *size, *stride; int nDimension; Storage *storage; ptrdiff_t storageOffset;
  int refcount; char flag;
} Tensor;

extern Allocator THDefaultAllocator;
void THSetErrorHandler(void (*)(const char *, void *), void *);
void THSetArgErrorHandler(void (*)(int, const char *, void *), void *);
void THSetGCHandler(void (*)(void *), void *);
void _THError(const char *, int, const char *, ...);
Storage *THFloatStorage_newWithData(float *, ptrdiff_t);
Storage *THFloatStorage_newWithAllocator(ptrdiff_t, Allocator *, void *);
void THFloatStorage_free(Storage *);
Tensor *THFloatTensor_newWithSize2d(long, long);
Tensor *THFloatTensor_newWithStorage1d(Storage *, ptrdiff_t, long, long);
Tensor *THFloatTensor_newSelect(Tensor *, int, long);
float THFloatTensor_get1d(Tensor *, long);
void THFloatTensor_free(Tensor *);
size_t th_heap_bytes(void);
]]
local C = ffi.load(arg[1])
local HUGE = 2 ^ 28

local function live_bytes() return tonumber(C.th_heap_bytes()) end
local function new(rows, columns)
  return ffi.gc(C.THFloatTensor_newWithSize2d(rows, columns), C.THFloatTensor_free)
end

C.THSetErrorHandler(function(message) error(ffi.string(message)) end, nil)
C.THSetArgErrorHandler(function(argument, message)
  error('argument ' .. argument .. ': ' .. ffi.string(message))
end, nil)

cases.run('ffi_compiled_loop_reads_the_structs', function()
  local start, sum = live_bytes(), 0
  local t = C.THFloatTensor_newWithSize2d(100, 3)
  for i = 0, 299 do t.storage.data[i] = i end
  for i = 0, 99999 do
    local row = C.THFloatTensor_newSelect(t, 0, i % 100)
    sum = sum + row.storage.data[row.storageOffset + 2 * row.stride[0]]
    C.THFloatTensor_free(row)
  end
  equal(sum, 1000 * (3 * 4950 + 200))
  equal(t.storage.refcount, 1)
  equal(t.storage.allocator == ffi.cast('Allocator *', C.THDefaultAllocator), true)
  C.THFloatTensor_free(t)
  equal(live_bytes(), start)
end)

-- LuaJIT allows callbacks only from calls that its interpreter makes.
jit.off()
jit.flush()

cases.run('ffi_writes_flags_and_counts_directly', function()
  local values = ffi.new('float[3]', 1, 2, 3)
  local storage = C.THFloatStorage_newWithData(values, 3)
  storage.flag = 1 -- counted, but neither resizable nor ours to free
  local t = C.THFloatTensor_newWithStorage1d(storage, 0, 3, 1)
  storage.refcount = storage.refcount - 1
  t.refcount = 2
  C.THFloatTensor_free(t)
  equal(C.THFloatTensor_get1d(t, 2), 3)
  C.THFloatTensor_free(t)
  equal(values[0], 1)
end)

cases.run('ffi_handlers_raise_and_nothing_leaks', function()
  local t = new(4, 5)
  local before = live_bytes()
  for _ = 1, 2000 do
    raises('argument 3: out of range', C.THFloatTensor_newSelect, t, 0, 4)
    raises('not enough memory: you tried to allocate', new, HUGE, HUGE)
    raises('x 2.5 at a.c:7', C._THError, 'a.c', 7, '%s %.1f', 'x', 2.5)
  end
  equal(live_bytes(), before)
  equal(t.storage.refcount, 1)
end)

cases.run('ffi_allocator_may_raise', function()
  local allocator = ffi.new('Allocator', {malloc = function() error('refused') end})
  local before = live_bytes()
  for _ = 1, 100 do raises('refused', C.THFloatStorage_newWithAllocator, 10, allocator, nil) end
  equal(live_bytes(), before)
end)

cases.run('ffi_gc_hook_runs_finalizers', function()
  local calls, peak = 0, 0
  C.THSetGCHandler(function()
    calls = calls + 1
    collectgarbage()
    collectgarbage('stop')
  end, nil)
  collectgarbage('stop')
  for _ = 1, 300 do
    new(2500, 1000)
    peak = math.max(peak, live_bytes())
  end
  C.THSetGCHandler(nil, nil)
  assert(calls >= 9 and calls <= 11, calls .. ' collections for 3 GB of garbage')
  assert(peak <= 320e6, 'a peak of ' .. peak)
end)

cases.run('ffi_gc_hook_may_raise', function()
  local before = live_bytes()
  C.THSetGCHandler(function() error('from the hook') end, nil)
  for _ = 1, 100 do raises('from the hook', new, HUGE, HUGE) end
  C.THSetGCHandler(nil, nil)
  equal(live_bytes(), before)
end)

cases.finish()
