// What our libcuda offers beyond NVIDIA's, to our libcudart and to the Python in guest/.
#pragma once

#include <cuda.h>

extern "C" {

// Reports that the running test can't be simulated. Returns the error for the call that found it.
CUresult simGiveUp(const char* reason);
// Returns the error that a kernel has left, if any.
CUresult simPendingError();

enum class SimSide { host, device, either };
// Reports a fault unless the pointer is on the side of the bus that the caller has said.
CUresult simCheckSide(const void* pointer, SimSide side);

void simBeginTest();
// Reports a kernel's error that nobody has asked for, and clears it for the next test.
void simEndTest();
unsigned simTestsEnded();
// Returns where the host can reach the memory behind a device pointer, or 0 if that was freed.
CUdeviceptr simHostView(CUdeviceptr pointer);
void simMarkWritten(CUdeviceptr pointer, size_t size);
}
