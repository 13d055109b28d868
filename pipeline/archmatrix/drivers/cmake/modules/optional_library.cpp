// Stands between a module and a library that comes with a GPU's driver, so that the module can be
// imported where there is none.
//
// The build defines SONAME, FUNCTIONS (their names, with commas between) and ERROR_CODE. Each
// function jumps through a slot, which leaves its arguments as they are, whatever their types.

#include <dlfcn.h>

namespace {

struct Slot {
  void* function;
  const char* name;
};

int missing() { return ERROR_CODE; }

}  // namespace

#if defined(__x86_64__)
#define JUMP "jmp *.Lslot_\\name(%rip)\n"
#elif defined(__aarch64__)
#define JUMP "adrp x16, .Lslot_\\name\n ldr x16, [x16, :lo12:.Lslot_\\name]\n br x16\n"
#else
#error "no jump is known for this CPU"
#endif

asm(".pushsection .data\n .balign 8\n"
    ".Lslots:\n"
    ".irp name, " FUNCTIONS "\n"
    "  .Lslot_\\name: .quad 0, .Lname_\\name\n"
    "  .pushsection .rodata\n"
    "    .Lname_\\name: .asciz \"\\name\"\n"
    "  .popsection\n"
    "  .pushsection .text\n .balign 4\n"
    "    .globl \\name\n .hidden \\name\n .type \\name, %function\n"
    "    \\name: " JUMP
    "    .size \\name, . - \\name\n"
    "  .popsection\n"
    ".endr\n"
    ".quad 0, 0\n"
    ".popsection\n");

extern Slot slots[] asm(".Lslots") __attribute__((visibility("hidden")));

// Before the module's own constructors, which may call the library.
__attribute__((constructor(101))) static void fill_slots() {
  void* library = dlopen(SONAME, RTLD_NOW);
  for (Slot* slot = slots; slot->name; ++slot) {
    void* found = library ? dlsym(library, slot->name) : nullptr;
    slot->function = found ? found : reinterpret_cast<void*>(missing);
  }
}
