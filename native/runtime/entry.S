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

  .text

/* The SIGSYS handler returns to here, with the thread in %rdi and an aligned stack. */
label enter_runtime
  cld
  call dispatch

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
label gate_check
  cmpl $0, THREAD_HELD(%rbx)
  jne gate_restart
  syscall
label gate_done
  pop %rbx
  ret
label gate_restart
  mov $RESTART, %rax
  pop %rbx
  ret

/* The child wakes up on its own runtime stack. */
label clone_gate
  load_call
  syscall
  test %rax, %rax
  jz 1f
  pop %rbx
  ret
1:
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

  .section .note.GNU-stack, "", @progbits
