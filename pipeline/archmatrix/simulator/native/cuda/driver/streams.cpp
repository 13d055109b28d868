// Streams and events, which have nothing to wait for.
#include "api/streams.h"

#include <cuda.h>

using namespace sim;

struct CUstream_st : Stream {};
struct CUevent_st : Event {};

constexpr int kGreatestPriority = -5;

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

CUresult cuEventRecord(CUevent event, CUstream) { return record(event); }

CUresult cuEventElapsedTime_v2(float* milliseconds, CUevent start, CUevent end) {
  return time_between(milliseconds, start, end);
}
}
