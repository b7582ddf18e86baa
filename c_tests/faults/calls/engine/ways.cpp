// The ways in which a callback can end.
#include "engine.h"

#include <lua.hpp>
#include <setjmp.h>

struct Thrown {};
struct Guarded {
  void (*body)(void *);
  void *argument;
};

static jmp_buf resume;
static lua_State *lua;

static int run_in_lua(lua_State *) {
  Guarded *guarded = (Guarded *)lua_touserdata(lua, 1);
  guarded->body(guarded->argument);
  return 0;
}

bool is_left_by(Way way, void (*body)(void *), void *argument) {
  if (way == LUA_ERROR) {
    Guarded guarded = {body, argument};
    if (!lua) lua = luaL_newstate();
    lua_settop(lua, 0);
    return lua_cpcall(lua, run_in_lua, &guarded) != 0;
  }
  if (setjmp(resume)) return true;
  try {
    body(argument);
  } catch (Thrown) {
    return true;
  }
  return false;
}

void leave(Way way) {
  if (way == REENTER) use_everything();
  if (way == LONGJMP) longjmp(resume, 1);
  if (way == THROW) throw Thrown{};
  if (way == LUA_ERROR) luaL_error(lua, "leaving");
}

// Takes the locks of every layer, so that one which is still held shows as a hang.
void use_everything() {
  const int64_t sizes[] = {3, 5000}, corner[] = {2, 4999};
  th_scope *scope;
  th_pool *pool;
  th_tensor *lent, *copy;
  double value;
  char table[64];
  CHECK_OK(th_scope_open(0, &scope));
  CHECK_OK(th_pool_new("inner", memory, nullptr, &pool));
  CHECK_OK(th_scope_add(scope, pool));
  CHECK_OK(th_pool_acquire(pool, TH_DTYPE_BYTE, 2, sizes, &lent));
  CHECK_OK(th_tensor_fill(lent, 7));
  CHECK_OK(th_tensor_convert(lent, TH_DTYPE_BYTE, TH_MEMORY_HOST, &copy));
  CHECK_OK(th_scope_add(scope, copy));
  CHECK_OK(th_tensor_get(copy, 2, corner, &value));
  CHECK(value == 7);
  THFloatTensor_free(THFloatTensor_newWithSize2d(3, 4));
  if (state) THCudaTensor_free(state, THCudaTensor_newWithSize2d(state, 3, 4));
  th_stats_text(table, sizeof table);
  CHECK_OK(th_scope_close(scope));
  th_trim();
}
