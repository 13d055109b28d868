// Makes one call into the library, for tests whose Python cannot load it.
//
//   call FUNCTION ARGUMENT... < buffers > buffers
//
// An argument is a number; SIZE@OFFSET, a pointer OFFSET bytes into the next SIZE bytes of the
// input; or =N, the same pointer as argument N, counted from 0. The output is the status as an
// int32, then every buffer as the call left it.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "example_kernels.h"

namespace {

constexpr int kMostArguments = 9;

[[noreturn]] void fail(const char* reason) {
  fprintf(stderr, "call: %s\n", reason);
  exit(2);
}

struct Argument {
  const char* text = "0";
  void* buffer = nullptr;
  void* pointer = nullptr;
  size_t size = 0;

  void read(const char* word, const Argument* earlier, size_t count) {
    text = word;
    size_t offset, same;
    if (sscanf(word, "=%zu", &same) == 1) {
      if (same >= count) fail("=N must name an earlier argument");
      pointer = earlier[same].pointer;
    }
    if (sscanf(word, "%zu@%zu", &size, &offset) != 2) return;
    if (offset > size || ek_alloc(&buffer, size, nullptr)) {
      fail("a buffer's size or offset is out of range");
    }
    if (fread(buffer, 1, size, stdin) != size) fail("the input is shorter than the buffers");
    pointer = static_cast<char*>(buffer) + offset;
  }
  operator int64_t() const { return strtoll(text, nullptr, 10); }
  operator float() const { return strtof(text, nullptr); }
  template <class T>
  operator T*() const {
    return static_cast<T*>(pointer);
  }
};

int32_t call(const char* name, const Argument* a, int count) {
  if (!strcmp(name, "ek_token_bitmask") && count == 9) {
    return ek_token_bitmask(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], nullptr);
  }
  if (!strcmp(name, "ek_rms_norm") && count == 8) {
    return ek_rms_norm(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], nullptr);
  }
  if (!strcmp(name, "ek_gemm") && count == 9) {
    return ek_gemm(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], nullptr);
  }
  fail("no function has that name and that many arguments");
}

}  // namespace

int main(int argc, char** argv) {
  const int count = argc - 2;
  if (count < 0 || count > kMostArguments) {
    fail("usage: call FUNCTION ARGUMENT... < buffers > buffers");
  }
  Argument arguments[kMostArguments];
  for (int i = 0; i < count; ++i) arguments[i].read(argv[i + 2], arguments, i);
  const int32_t status = call(argv[1], arguments, count);
  fwrite(&status, sizeof status, 1, stdout);
  for (const Argument& argument : arguments) {
    if (argument.buffer) fwrite(argument.buffer, 1, argument.size, stdout);
    ek_free(argument.buffer, nullptr);
  }
  return fflush(stdout) != 0;
}
