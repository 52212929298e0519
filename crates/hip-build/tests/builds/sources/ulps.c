// ulps FUNCTION BITS: reads triples of doubles (x, y, result), and prints the worst error, in units in the last place
// of a type of that many bits, with its x and y. The right answer is the C library's, in long double.
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static long double rsqrtl(long double x, long double y) { return 1 / sqrtl(x); }

int main(int count, char **words) {
  char name[32];
  snprintf(name, sizeof name, "%sl", words[1]);
  // A function of one argument takes no notice of a second.
  long double (*exact)(long double, long double) = strcmp(name, "rsqrtl") ? dlsym(dlopen("libm.so.6", RTLD_NOW), name) : rsqrtl;
  int is_float = !strcmp(words[2], "32"), digits = is_float ? 24 : 53, least = is_float ? -126 : -1022;
  int is_either_zero_right = !strcmp(name, "fminl") || !strcmp(name, "fmaxl");
  long double beyond = ldexpl(1, 2 - least), worst = 0;
  double row[3], x = 0, y = 0;
  while (fread(row, sizeof row, 1, stdin)) {
    long double right = exact(row[0], row[1]), found = row[2], error;
    if (isnan(right) || isnan(found)) {
      error = isnan(right) && isnan(found) ? 0 : INFINITY;
    } else if (right == 0 || isinf(right)) {
      error = right == found && (is_either_zero_right || !signbit(right) == !signbit(found)) ? 0 : INFINITY;
    } else {
      right = fmaxl(fminl(right, beyond), -beyond), found = fmaxl(fminl(found, beyond), -beyond);
      error = ldexpl(fabsl(found - right), digits - 1 - (ilogbl(right) < least ? least : ilogbl(right)));
    }
    if (error > worst) worst = error, x = row[0], y = row[1];
  }
  printf("%.3Lf at %.17g, %.17g", worst, x, y);
}
