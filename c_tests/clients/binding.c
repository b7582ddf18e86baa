/* A Lua module that binds float tensors as Torch7 does: TH errors become Lua errors, and the GC
 * hook runs Lua's collector, whose finalizers free tensors. */
#include <TH/TH.h>
#include <thalloc.h>

#include <lauxlib.h>
#include <lua.h>

static void raise_error(const char *message, void *L) { luaL_error(L, "%s", message); }

static void raise_arg_error(int argument, const char *message, void *L) {
  luaL_error(L, "argument %d: %s", argument, message);
}

static void call_lua_hook(void *L) {
  lua_getfield(L, LUA_REGISTRYINDEX, "hook");
  lua_call(L, 0, 0);
}

static THFloatTensor *self(lua_State *L) {
  return *(THFloatTensor **)luaL_checkudata(L, 1, "tensor");
}

static long number(lua_State *L, int index) { return (long)luaL_checknumber(L, index); }

static int push_tensor(lua_State *L, THFloatTensor *t) {
  *(THFloatTensor **)lua_newuserdata(L, sizeof t) = t;
  luaL_getmetatable(L, "tensor");
  lua_setmetatable(L, -2);
  return 1;
}

static int new_tensor(lua_State *L) {
  return push_tensor(L, THFloatTensor_newWithSize2d(number(L, 1), number(L, 2)));
}

static int narrow(lua_State *L) {
  return push_tensor(
      L, THFloatTensor_newNarrow(self(L), (int)number(L, 2), number(L, 3), number(L, 4)));
}

static int resize(lua_State *L) {
  THFloatTensor_resize2d(self(L), number(L, 2), number(L, 3));
  return 0;
}

static int get(lua_State *L) {
  lua_pushnumber(L, THFloatTensor_get2d(self(L), number(L, 2), number(L, 3)));
  return 1;
}

static int set(lua_State *L) {
  THFloatTensor_set2d(self(L), number(L, 2), number(L, 3), (float)luaL_checknumber(L, 4));
  return 0;
}

static int shape(lua_State *L) {
  lua_pushstring(L, THFloatTensor_sizeDesc(self(L)).str);
  return 1;
}

static int complain(lua_State *L) {
  THError("%s is %d by %.1f", luaL_checkstring(L, 1), 3, 4.5);
  return 0;
}

static int finalize(lua_State *L) {
  THFloatTensor_free(self(L));
  return 0;
}

static int live_bytes(lua_State *L) {
  lua_pushnumber(L, (lua_Number)th_heap_bytes());
  return 1;
}

static int set_hook(lua_State *L) {
  lua_settop(L, 1);
  THSetGCHandler(lua_isnil(L, 1) ? NULL : call_lua_hook, L);
  lua_setfield(L, LUA_REGISTRYINDEX, "hook");
  return 0;
}

int luaopen_binding(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"new", new_tensor},        {"narrow", narrow},     {"resize", resize},
      {"get", get},               {"set", set},           {"shape", shape},
      {"complain", complain},     {"__gc", finalize},     {"set_hook", set_hook},
      {"live_bytes", live_bytes}, {NULL, NULL}};
  THSetErrorHandler(raise_error, L);
  THSetArgErrorHandler(raise_arg_error, L);
  luaL_newmetatable(L, "tensor");
  luaL_register(L, NULL, functions);
  lua_pushvalue(L, -1);
  lua_setfield(L, -2, "__index");
  return 1;
}
