// What the SYCL kernels share.
#pragma once

#include <sycl/sycl.hpp>

#include "arguments.h"

namespace ek {

// It is never destroyed: at exit, the SYCL runtime may be gone before this library.
inline sycl::queue& default_queue() {
  static auto* queue = new sycl::queue(sycl::property::queue::in_order{});
  return *queue;
}

// No exception may cross the C interface.
template <class Work>
int on_queue(void* stream, Work work) noexcept {
  try {
    work(stream ? *static_cast<sycl::queue*>(stream) : default_queue());
    return EK_OK;
  } catch (const std::bad_alloc&) {
    return EK_NO_MEMORY;
  } catch (const std::exception&) {
    return EK_DEVICE_ERROR;
  }
}

// DPC++ refuses a range of more than INT_MAX items, so kernels stride over their work. This bounds
// one of two axes.
inline size_t groups(int64_t wanted) { return wanted < 2048 ? wanted : 2048; }

}  // namespace ek
