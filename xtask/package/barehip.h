/* What barehip's libamdhip64 has beyond HIP. For HIP's own functions, include HIP's headers. */
#ifndef BAREHIP_H
#define BAREHIP_H

#define BAREHIP_VERSION "@VERSION@"

#ifdef __cplusplus
extern "C" {
#endif

/* The cause of this thread's latest failed call, with its remedy, or an empty string. The text belongs to the library,
   and stays until the thread's next failure.

   A program that calls this does not load with AMD's runtime. To run with both, look it up with dlsym. */
const char *barehipGetLastErrorMessage(void);

#ifdef __cplusplus
}
#endif

#endif
