#pragma once

extern "C" {
const char* adopted_label();

// Multiplies values in host memory by `factor`, up to the library's limit. Returns 0, or the
// device's error code.
int adopted_scale(float* values, int count, float factor);
}
