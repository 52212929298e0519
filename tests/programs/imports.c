/* For `barehip doctor`: it imports IMPORT, and may carry the bundle FATBIN. With EXPORT, it stands in for a library. */
#ifdef EXPORT
int EXPORT(void) { return 0; }
#else
int IMPORT(void);
int main(void) { return IMPORT(); }
#endif

#ifdef FATBIN
__asm__(".section .hip_fatbin, \"a\"; .balign 4096; .incbin \"" FATBIN "\"; .text");
#endif
#ifdef SECOND_FATBIN
__asm__(".section .hip_fatbin, \"a\"; .balign 4096; .incbin \"" SECOND_FATBIN "\"; .text");
#endif
