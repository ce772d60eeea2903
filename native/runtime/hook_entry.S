/* A hooked function jumps here with its struct hook pushed. Every register but %rax is kept, since
 * a compiler that has seen a small function may rely on those that it leaves alone. */
  .text
  .globl enter_hook
  .hidden enter_hook
enter_hook:
  .cfi_startproc
  .cfi_def_cfa_offset 16
  push %rbp
  .cfi_def_cfa_offset 24
  .cfi_offset %rbp, -24
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  .irp name, r11, r10, r9, r8, rcx, rdx, rsi, rdi, rax
  push %\name
  .endr
  mov 8(%rbp), %rdi
  mov %rsp, %rsi
  and $-16, %rsp
  call *(%rdi)
  lea -72(%rbp), %rsp
  .irp name, rax, rdi, rsi, rdx, rcx, r8, r9, r10, r11
  pop %\name
  .endr
  pop %rbp
  .cfi_restore %rbp
  .cfi_def_cfa %rsp, 16
  lea 8(%rsp), %rsp
  .cfi_def_cfa_offset 8
  ret
  .cfi_endproc

  .section .note.GNU-stack, "", @progbits
