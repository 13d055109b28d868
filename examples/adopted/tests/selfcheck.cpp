#include <adopted.h>

#include <cstdio>

int main() {
  float values[] = {1, 20, 300};
  const int error = adopted_scale(values, 3, 2);
  std::printf("%s: error %d, values %g %g %g\n", adopted_label(), error, values[0], values[1],
              values[2]);
  return error || values[0] != 2 || values[1] != 40 || values[2] != 100;
}
