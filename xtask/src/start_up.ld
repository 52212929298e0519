/* Puts the code that leads to a program's first kernel together. Linux maps 64 KiB of a library at each
   page fault, so scattered it takes thirty faults, and nearly all the library's pages.

   The patterns are names as rustc spells them. A function that they miss only costs its 64 KiB, which
   shows in `cargo xtask bench --only resident`. */
SECTIONS {
  /* First, so that the patterns for the standard library leave out what only a panic needs. */
  .text.panic : { *(.text*gimli* .text*addr2line* .text*backtrace* .text*rustc_demangle*) }
  /* Likewise for HSA, which HIP's start-up never enters. */
  .text.hsa : { *(.text.hsa_* .text*hsa_capi*) }
  .text.start_up : {
    *(.text .text.*pthread_atfork)
    *(.text*_ZN9kfd_ioctl* .text*_ZN*_$LT$kfd_ioctl* .text*_ZN9aql_queue*)
    *(.text*_ZN13amdgpu_loader* .text*_ZN*_$LT$amdgpu_loader* .text*_ZN*rmp*)

    *(.text*_ZN6hip_rt4base* .text*_ZN6hip_rt4code* .text*_ZN*_$LT$hip_rt..base* .text*_ZN*_$LT$hip_rt..code*)
    *(.text*_ZN6hip_rt6device* .text*_ZN6hip_rt6kernel* .text*_ZN6hip_rt6module*)
    *(.text*_ZN6hip_rt5queue5lease* .text*_ZN6hip_rt5queue4pool* .text*_ZN6hip_rt5queue10assignment*)
    *(.text*_ZN6hip_rt6stream6Stream* .text*_ZN6hip_rt6launch9slow_path*)
    *(.text*_ZN6hip_rt6submit* .text*_ZN6hip_rt3raw6stream*)
    *(.text*_ZN6hip_rt8services4trap* .text*learn_printf_formats*)
    *(.text*_ZN6hip_rt6memory4heap* .text*_ZN6hip_rt6memory5table* .text*_ZN6hip_rt6memory10allocation*)
    *(.text*_ZN6hip_rt6memory8borrowed* .text*pop_passed* .text*reclaim_memory*)

    *(.text.barehip_load .text*_ZN8hip_capi5entry8siblings* .text*_ZN8hip_capi5tools5start*)
    *(.text*_ZN8hip_capi5state* .text*_ZN6hip_rt5trace7records* .text*own_start* .text*leave_calls_to_caller* .text*_ZN8hip_capi3api6memory8allocate*)
    *(.text*_ZN8hip_capi3api6module4load* .text*_ZN8hip_capi3api6module9load_data*)
    *(.text*_ZN8hip_capi3api6module12get_function* .text*_ZN8hip_capi3api6stream6create*)
    *(.text.__hipRegister* .text.__hipP* .text.hipMalloc .text.hipLaunchKernel .text.hipModuleLaunchKernel)
    *(.text.hipModuleLoadData .text.hipModuleGetFunction .text.hipStreamCreate .text.hipStreamSynchronize)

    /* The standard library's own code, and then the generic code of which start-up uses some instance. */
    *(.text._R* .text.unlikely._R*)
    *(.text*_ZN3std* .text*_ZN*_$LT$std..* .text*_ZN*_$LT$core..* .text*_ZN*_$LT$alloc..* .text*_ZN44_$LT$$RF$T*)
    *(.text*_ZN4core4iter* .text*_ZN4core3str* .text*_ZN4core4hash* .text*_ZN4core3ops* .text*insertion_sort*)
    *(.text*_ZN5alloc7raw_vec* .text*_ZN5alloc3vec* .text*_ZN5alloc4sync* .text*_ZN5alloc5slice*)
    *(.text*_ZN5alloc11collections5btree3map* .text*5btree8navigate* .text*5btree6remove*)
    *(.text*_ZN9hashbrown3raw* .text*rustc_entry*)
    *(.text*drop_in_place*amdgpu_loader* .text*drop_in_place*kfd_ioctl* .text*drop_in_place*aql_queue*)
    *(.text*drop_in_place$LT$hip_rt..base* .text*drop_in_place$LT$hip_rt..stream* .text*drop_in_place*fat_binary*)
  }
} INSERT BEFORE .text;
