// Maths functions in double precision.
#include "maths.h"

int main() {
  check_maths<double>(4e-15);
  return pass("double maths functions");
}
