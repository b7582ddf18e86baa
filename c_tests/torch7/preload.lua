-- Fails unless Torch7's memory really comes from libthalloc, and from its cache.
require 'torch'
local ffi = require 'ffi'
ffi.cdef 'size_t th_heap_bytes(void); size_t th_trim(void); int omp_get_max_threads(void);'

local function live_bytes()
  collectgarbage()
  collectgarbage()
  return tonumber(ffi.C.th_heap_bytes())
end

local start = live_bytes()
local made_by_lua = torch.FloatTensor(1e6):fill(1)
assert(live_bytes() - start >= 4e6, 'constructors bypass libthalloc')
local made_inside_libth = torch.add(made_by_lua, 1)
assert(live_bytes() - start >= 8e6, "libTH's own calls bypass libthalloc")
assert(made_inside_libth:sum() == 2e6)

ffi.C.th_trim()
made_by_lua, made_inside_libth = nil, nil
assert(live_bytes() - start < 1e4, 'frees bypass libthalloc')
assert(ffi.C.th_trim() >= 8e6, 'freed tensors were not cached')

local maps = io.open('/proc/self/maps'):read('*a')
local runtime = maps:match('/%S*/libgomp%S*') or maps:match('/%S*/libi?omp%S*')
if runtime then
  torch.setnumthreads(3)
  assert(ffi.load(runtime).omp_get_max_threads() == 3, 'torch.setnumthreads misses OpenMP')
end
