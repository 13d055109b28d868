"""A stand-in for NVIDIA's driver and NVML, which variables steer.

GPU and SECOND_GPU are the chips on the bus, such as 90. INIT is an error for cuInit, and CUDA the
release that the driver supports. As in the real driver, CUDA counts the fastest GPU first, reads
CUDA_VISIBLE_DEVICES once, and fails in a child that was forked after cuInit.
"""

from support import finished

_SOURCE = r"""
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int number(const char* name) { return getenv(name) ? atoi(getenv(name)) : 0; }
static int chip(long index) { return number(index ? "SECOND_GPU" : "GPU"); }
static int on_bus(void) { return !!chip(0) + !!chip(1); }

#ifdef NVML
int nvmlInit_v2(void) { return number("NVML_INIT"); }
int nvmlShutdown(void) { return 0; }
int nvmlSystemGetDriverVersion(char* text, unsigned size) { strcpy(text, "580.65.06"); return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { *count = on_bus(); return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long* handle) { *handle = index; return 0; }
int nvmlDeviceGetName(long handle, char* text, unsigned size) { strcpy(text, "NVML's"); return 0; }
int nvmlDeviceGetUUID(long handle, char* text, unsigned size) {
    sprintf(text, "GPU-%d-abcd", chip(handle));
    return 0;
}
int nvmlDeviceGetMigMode(long handle, unsigned* current, unsigned* pending) {
    *current = *pending = number("MIG");
    return 0;
}
int nvmlDeviceGetCudaComputeCapability(long handle, int* major, int* minor) {
    *major = chip(handle) / 10;
    *minor = chip(handle) % 10;
    return number("NVML_CAPABILITY");
}
#else
static pid_t owner;
static int visible[2], count;

static int started(void) { return number("STUB") ? 34 : owner == getpid() ? 0 : 3; }

int cuInit(unsigned flags) {
    if (owner || number("STUB")) return started();
    if (number("SIGNAL")) raise(number("SIGNAL"));
    if (number("INIT")) return number("INIT");
    const char* chosen = getenv("CUDA_VISIBLE_DEVICES");
    int swapped = !getenv("CUDA_DEVICE_ORDER") && chip(1) > chip(0);
    count = 0;
    for (int index = 0; index < on_bus(); index++)
        if (!chosen || strchr(chosen, '0' + index)) visible[count++] = chip(index ^ swapped);
    if (!count) return 100;
    owner = getpid();
    return 0;
}
int cuDeviceGetCount(int* answer) { *answer = count; return started(); }
int cuDeviceGet(int* device, int index) { *device = index; return started(); }
int cuDeviceGetName(char* text, int size, int device) { strcpy(text, "CUDA's"); return started(); }
int cuDeviceGetAttribute(int* value, int attribute, int device) {
    *value = attribute == 75 ? visible[device] / 10 : visible[device] % 10;
    return started();
}
int cuDriverGetVersion(int* version) {
    *version = number("CUDA") ? number("CUDA") : 13000;
    return 0;
}
#endif
"""


def install(folder):
    """Compile both libraries into a folder for LD_LIBRARY_PATH, and return it."""
    (folder / "driver.c").write_text(_SOURCE)
    compile_it = ["gcc", "-shared", "-fPIC", "driver.c", "-o"]
    finished([*compile_it, "libcuda.so.1"], cwd=folder)
    finished([*compile_it, "libnvidia-ml.so.1", "-DNVML"], cwd=folder)
    return folder
