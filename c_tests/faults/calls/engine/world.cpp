#include "engine.h"

#include <stdarg.h>

static Object objects[32];
static size_t count;
long known_in_result;

Object &watch(const Kind &kind, void *pointer, long known) {
  CHECK(count < COUNT_OF(objects));
  Object &object = objects[count++] = Object{};
  object.kind = &kind, object.pointer = pointer, object.known = known;
  return object;
}

Object &object_of(const void *pointer) {
  for (size_t at = count; at--;)
    if (objects[at].pointer == pointer) return objects[at];
  fail("the trial does not hold %p", pointer);
}

void say(Object &object, const char *format, ...) {
  size_t used = strlen(object.text);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(object.text + used, TEXT - used, format, arguments);
  va_end(arguments);
}

// Contents come last, after a '#'.
void say_bytes(Object &object, const void *data, size_t bytes) {
  unsigned hash = 0;
  for (size_t at = 0; at < bytes; at++) hash = hash * 31 + ((const unsigned char *)data)[at];
  say(object, "#%x", hash);
}

void describe_world() {
  for (Object *object = objects; object < objects + count; object++) {
    object->text[0] = '\0';
    object->is_empty = !object->pointer;
    if (!object->pointer) say(*object, "nothing");
    else if (object->kind->describe) object->kind->describe(*object);
  }
}

void remember_world() {
  describe_world();
  for (size_t at = 0; at < count; at++) strcpy(objects[at].before, objects[at].text);
}

void check_world_unchanged(bool targets_too) {
  describe_world();
  for (Object *object = objects; object < objects + count; object++) {
    size_t compared = object->is_target && !targets_too ? strcspn(object->before, "#") : (size_t)TEXT;
    if (strncmp(object->before, object->text, compared) && !(object->may_empty && object->is_empty))
      fail("the call failed, yet changed <%s> to <%s>", object->before, object->text);
  }
}

void drop_given() {
  for (size_t at = 0; at < count; at++)
    if (objects[at].is_given) objects[at].pointer = nullptr;
}

void world_text(char *text, size_t capacity) {
  describe_world();
  *text = '\0';
  for (size_t at = 0, used = 0; at < count && used < capacity; at++)
    used += (size_t)snprintf(text + used, capacity - used, "<%s>", objects[at].text);
}

void release_world() {
  for (; count; count--)
    if (objects[count - 1].pointer) objects[count - 1].kind->release(objects[count - 1].pointer);
  known_in_result = 0;
}
