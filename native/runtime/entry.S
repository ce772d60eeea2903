/* The ways into and out of the runtime. signals.c knows these addresses. */
#include <asm/unistd.h>

#include "layout.h"

/* Offsets into a gregset_t. */
#define R8 0
#define R9 8
#define R10 16
#define R12 32
#define R13 40
#define R14 48
#define R15 56
#define RDI 64
#define RSI 72
#define RBP 80
#define RBX 88
#define RDX 96
#define RAX 104
#define RSP 120
#define RIP 128
#define EFL 136
#define SIG_SETMASK 2
#define RED_ZONE 128

.macro label name
  .globl \name
  .hidden \name
\name:
.endm

/* From (thread, number, args) to the kernel's registers, with the thread in %rbx. */
.macro load_call
  push %rbx
  mov %rdi, %rbx
  mov %rsi, %rax
  mov 0(%rdx), %rdi
  mov 8(%rdx), %rsi
  mov 24(%rdx), %r10
  mov 32(%rdx), %r8
  mov 40(%rdx), %r9
  mov 16(%rdx), %rdx
.endm

/* DWARF: the register with that number is kept at this offset from %rbx. */
#define DEFINE_FRAME 0x0f
#define REGISTER_AT 0x10
#define FROM_RBX 0x73
#define DEREFERENCE 0x06
.macro saved_at number, offset
  .cfi_escape REGISTER_AT, \number, 3, FROM_RBX, 0x80 | (\offset & 0x7f), \offset >> 7
.endm

/* A debugger finds the program's frames through the registers that the thread has saved. */
.macro program_frame
  .cfi_escape DEFINE_FRAME, 4, FROM_RBX, 0x80 | RSP, 0, DEREFERENCE
  saved_at 16, RIP
  saved_at 0, RAX
  saved_at 1, RDX
  saved_at 3, RBX
  saved_at 4, RSI
  saved_at 5, RDI
  saved_at 6, RBP
  saved_at 8, R8
  saved_at 9, R9
  saved_at 10, R10
  saved_at 12, R12
  saved_at 13, R13
  saved_at 14, R14
  saved_at 15, R15
.endm

  .text

/* The SIGSYS handler returns to here, with the thread in %rdi and an aligned stack. */
label enter_runtime
  cld
  mov %rdi, %rbx
  .cfi_startproc simple
  .cfi_signal_frame /* or gdb takes the change of stacks for corruption */
  program_frame
  call dispatch
  ud2
  .cfi_endproc

/* A stub jumps here with the thread in %r11 and the address to return to in %rcx. The program's
 * stack is not touched: Go keeps no room below it. */
label enter_patched
  mov %r8, R8(%r11)
  mov %r9, R9(%r11)
  mov %r10, R10(%r11)
  mov %r12, R12(%r11)
  mov %r13, R13(%r11)
  mov %r14, R14(%r11)
  mov %r15, R15(%r11)
  mov %rdi, RDI(%r11)
  mov %rsi, RSI(%r11)
  mov %rbp, RBP(%r11)
  mov %rbx, RBX(%r11)
  mov %rdx, RDX(%r11)
  mov %rax, RAX(%r11)
  mov %rsp, RSP(%r11)
  mov %rcx, RIP(%r11)
  lahf
  seto %al
  /* Off the alternate stack, the kernel would put the next signal's frame over the live ones. */
  mov %r11, %rdx
  lea -RED_ZONE(%rsp), %rsi
  and $-16, %rsi
  mov %rsp, %rcx
  sub THREAD_ALTERNATE_START(%r11), %rcx
  cmp THREAD_ALTERNATE_BYTES(%r11), %rcx
  cmovb %rsi, %rdx
  mov %rdx, %rsp
  add $127, %al
  sahf
  pushfq
  popq EFL(%r11)
  mov %r11, %rdi
  jmp enter_runtime

/* Resumes the program. A signal that lands before leave_end finishes the job in its own frame.
 * %rcx and %r11 are free, because the syscall instruction overwrites them too. */
label leave_runtime
  mov %rdi, %rbx
  cmpl $0, THREAD_HELD(%rbx)
  je 1f
  movl $0, THREAD_HELD(%rbx)
  mov $__NR_rt_sigprocmask, %eax
  mov $SIG_SETMASK, %edi
  lea THREAD_RESUME_MASK(%rbx), %rsi
  xor %edx, %edx
  mov $8, %r10d
  mov seccomp_pass(%rip), %r9
  syscall
1:
  mov %rbx, %r11
  pushq EFL(%r11)
  popfq
  mov R8(%r11), %r8
  mov R9(%r11), %r9
  mov R10(%r11), %r10
  mov R12(%r11), %r12
  mov R13(%r11), %r13
  mov R14(%r11), %r14
  mov R15(%r11), %r15
  mov RDI(%r11), %rdi
  mov RSI(%r11), %rsi
  mov RBP(%r11), %rbp
  mov RBX(%r11), %rbx
  mov RDX(%r11), %rdx
  mov RAX(%r11), %rax
  mov RIP(%r11), %rcx
  mov RSP(%r11), %rsp
  movl $0, THREAD_BUSY(%r11)
  mov EFL(%r11), %r11
  jmp *%rcx
label leave_end

/* Runs the program's call, unless a signal is waiting: then the handler must run first. A signal
 * that lands between gate_check and gate_done moves the thread to gate_restart. That includes a
 * blocked call which the kernel is about to restart. */
label gate
  load_call
  .cfi_startproc simple
  program_frame
label gate_check
  cmpl $0, THREAD_HELD(%rbx)
  jne gate_restart
  syscall
label gate_done
  pop %rbx
  .cfi_endproc
  ret
label gate_restart
  mov $RESTART, %rax
  pop %rbx
  ret

/* The child moves to its own runtime stack at once. */
label clone_gate
  load_call
  syscall
label clone_done
  test %rax, %rax
  jz 1f
  pop %rbx
  ret
1:
  mov %rbx, %rsp
  mov %rbx, %rdi
  call start_child

/* Once the channel is free, another thread may take it and this stack with it. */
label exit_gate
  mov %rdi, %rax
  mov %rsi, %rdi
  movq $0, (%rdx)
  syscall
  ud2

/* Unwinders recognise a signal frame by exactly these bytes, if no unwind entry covers them. */
  nop
label return_from_signal
  movq $__NR_rt_sigreturn, %rax
  syscall
  ud2

/* patch.c makes a copy of this for each call site, and fills in the first instruction and the data.
 * It finds the thread as bases.c does, with the two registers that a syscall instruction overwrites
 * and without touching a flag. So until it sets `busy`, a signal can simply undo it. */
  .section .rodata
label stub_start
  mov $0, %eax
  rdfsbase %r11
  mov $0, %ecx
  crc32 %r11, %rcx
  movzwl %cx, %ecx
  mov stub_data(%rip), %r11
  mov (%r11, %rcx, 8), %rcx
  jrcxz stub_slow
  mov %rcx, %r11
  rdfsbase %rcx
  crc32l THREAD_BASE(%r11), %ecx /* zero exactly if the two are equal */
  jrcxz stub_fast
label stub_slow
  syscall
label stub_slow_done
  jmp *stub_data + 8(%rip)
label stub_fast
  movl $1, THREAD_BUSY(%r11)
  mov stub_data + 16(%rip), %rcx
  jmp *stub_data + 24(%rip)
  .org stub_start + STUB_CODE_BYTES, 0xcc
label stub_data

  .section .note.GNU-stack, "", @progbits
