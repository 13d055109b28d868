// Streams and events, which have nothing to wait for.
#include <chrono>
#include <optional>

#include "cuda/driver/calls.h"

using namespace sim;

struct CUstream_st {
  unsigned flags;
  int priority;
};

struct CUevent_st {
  unsigned flags;
  std::optional<std::chrono::steady_clock::time_point> recorded;
};

namespace {

constexpr int kGreatestPriority = -5;

bool is_built_in(CUstream stream) { return stream <= CU_STREAM_PER_THREAD; }

}  // namespace

extern "C" {

CUresult cuCtxSynchronize() { return simPendingError(); }
CUresult cuStreamSynchronize(CUstream) { return simPendingError(); }
CUresult cuStreamQuery(CUstream) { return simPendingError(); }
CUresult cuEventSynchronize(CUevent) { return simPendingError(); }
CUresult cuEventQuery(CUevent) { return simPendingError(); }

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  if (least) *least = 0;
  if (greatest) *greatest = kGreatestPriority;
  return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int priority) {
  return answer(stream, new CUstream_st{flags, priority});
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return cuStreamCreateWithPriority(stream, flags, 0);
}

CUresult cuStreamDestroy(CUstream stream) {
  if (is_built_in(stream)) return CUDA_ERROR_INVALID_HANDLE;
  delete stream;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetFlags(CUstream stream, unsigned* flags) {
  return answer(flags, is_built_in(stream) ? 0 : stream->flags);
}

CUresult cuStreamGetPriority(CUstream stream, int* priority) {
  return answer(priority, is_built_in(stream) ? 0 : stream->priority);
}

CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  return answer(id, reinterpret_cast<u64>(stream));
}

CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus* status) {
  return answer(status, CU_STREAM_CAPTURE_STATUS_NONE);
}

CUresult cuStreamAddCallback(CUstream stream, CUstreamCallback callback, void* data, unsigned) {
  callback(stream, simPendingError(), data);
  return CUDA_SUCCESS;
}

CUresult cuLaunchHostFunc(CUstream, CUhostFn function, void* data) {
  const CUresult error = simPendingError();
  if (!error) function(data);
  return error;
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return answer(event, new CUevent_st{flags, {}});
}

CUresult cuEventDestroy(CUevent event) {
  delete event;
  return event ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuEventRecord(CUevent event, CUstream) {
  if (!event) return CUDA_ERROR_INVALID_HANDLE;
  event->recorded = std::chrono::steady_clock::now();
  return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime_v2(float* milliseconds, CUevent start, CUevent end) {
  for (const CUevent event : {start, end}) {
    const bool has_time = event && event->recorded && !(event->flags & CU_EVENT_DISABLE_TIMING);
    if (!has_time) return CUDA_ERROR_INVALID_HANDLE;
  }
  const std::chrono::duration<float, std::milli> elapsed = *end->recorded - *start->recorded;
  return answer(milliseconds, elapsed.count());
}
}
