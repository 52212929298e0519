// Maths functions in single precision.
#include "maths.h"

int main() {
  check_maths<float>(2e-6);
  return pass("float maths functions");
}
