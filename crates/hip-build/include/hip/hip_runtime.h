// HIP's kernel language from clang's builtins, for a machine with no ROCm. Every name here is one that
// AMD's headers have too, apart from those that start with `barehip` or `BAREHIP`.
#pragma once

#include "../barehip/atomics.h"
#include "../barehip/block.h"
#include "../barehip/integers.h"
#include "../barehip/math.h"
#include "../barehip/printf.h"
#include "../barehip/wave.h"
#include "hip_vector_types.h"
