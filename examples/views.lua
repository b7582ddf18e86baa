-- Tensors that LuaJIT's collector owns.
--   luajit views.lua
local ffi = require("ffi")

ffi.cdef([[
typedef struct th_tensor th_tensor;
enum { TH_DTYPE_FLOAT = 5, TH_MEMORY_HOST = 0 };
int32_t th_tensor_new(int32_t dtype, int32_t dims, const int64_t *sizes, uint32_t memory, th_tensor **out);
int32_t th_tensor_select(const th_tensor *tensor, int32_t dim, int64_t index, th_tensor **out);
int32_t th_tensor_fill(th_tensor *tensor, double value);
int32_t th_tensor_release(th_tensor *tensor);
void *th_tensor_data(const th_tensor *tensor);
size_t th_heap_bytes(void);
const char *th_last_error(void);
]])
local th = ffi.load("libthalloc.so.0")

local function check(status)
  if status ~= 0 then error(ffi.string(th.th_last_error()), 2) end
end

local out = ffi.new("th_tensor *[1]")
local function owned(status)
  check(status)
  return ffi.gc(out[0], th.th_tensor_release)
end

local matrix = owned(th.th_tensor_new(th.TH_DTYPE_FLOAT, 2, ffi.new("int64_t[2]", 2, 3), th.TH_MEMORY_HOST, out))
check(th.th_tensor_fill(matrix, 0))
check(th.th_tensor_fill(owned(th.th_tensor_select(matrix, 1, 1, out)), 7))
local elements = ffi.cast("float *", th.th_tensor_data(matrix))
print(("row 1: %g %g %g"):format(elements[3], elements[4], elements[5]))

matrix = nil
collectgarbage()
print(("bytes in use: %d"):format(tonumber(th.th_heap_bytes())))
