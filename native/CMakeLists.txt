cmake_minimum_required(VERSION 3.18)
project(c2sr LANGUAGES C ASM)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  message(FATAL_ERROR "c2sr runs on Linux on x86-64 only")
endif()
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)

set(CMAKE_C_STANDARD 11)
option(C2SR_WERROR "Treat warnings as errors" OFF)
set(warnings -Wall -Wextra -Wshadow $<$<BOOL:${C2SR_WERROR}>:-Werror>)
set(table ${CMAKE_CURRENT_SOURCE_DIR}/../app/c2sr/syscalls/table)

add_custom_command(
  OUTPUT syscall_table.c syscall_table.h
  COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/generate_table.py ${table}.py .
  DEPENDS generate_table.py ${table}.py ${table}.txt)

# What runs inside the target. Without vector registers there is no floating-point state to save.
add_library(core OBJECT syscall_table.c
  runtime/attach.c runtime/bases.c runtime/capture.c runtime/descriptors.c runtime/dispatch.c runtime/entry.S
  runtime/exec.c runtime/files.c runtime/filters.c runtime/free.c runtime/log.c runtime/mappings.c runtime/masks.c runtime/memory.c runtime/moves.c
  runtime/passing.c runtime/patch.c runtime/paths.c runtime/programs.c runtime/release.c runtime/seccomp.c
  runtime/signals.c runtime/splice.c runtime/stage.c runtime/support.c runtime/surroundings.c runtime/threads.c
  runtime/hook_entry.S runtime/hooks.c runtime/keys.c runtime/vdso.c runtime/versions.c runtime/waits.c)
target_include_directories(core PUBLIC include ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(core PUBLIC ${warnings} -O2 -fPIC -ffreestanding -fvisibility=hidden -mgeneral-regs-only
  -fno-stack-protector -fno-strict-aliasing -fno-tree-loop-distribute-patterns -fcf-protection=none
  -fasynchronous-unwind-tables -U_FORTIFY_SOURCE $<$<C_COMPILER_ID:GNU>:-mstringop-strategy=unrolled_loop>)
# A call passes through a dozen files, with caches that the kernel has just made cold. The compiler itself
# emits calls of what support.c has, which therefore cannot be optimised along with the rest.
set(whole_program $<$<C_COMPILER_ID:GNU>:-flto -flto-partition=one>)
target_compile_options(core PUBLIC ${whole_program})
set_source_files_properties(runtime/support.c PROPERTIES COMPILE_OPTIONS -fno-lto)
target_link_options(core PUBLIC -nostdlib -O2 ${whole_program})

add_library(c2sr-runtime MODULE runtime/injected.c runtime/preload.c runtime/start.c)
target_link_libraries(c2sr-runtime PRIVATE core)
target_link_options(c2sr-runtime PRIVATE LINKER:-z,initfirst,-z,now,-z,defs,--eh-frame-hdr,--build-id,-e,injected_entry)
set_target_properties(c2sr-runtime PROPERTIES PREFIX "")

add_executable(c2sr-launcher runtime/launcher.c runtime/confine.c)
target_link_libraries(c2sr-launcher PRIVATE core)
target_link_options(c2sr-launcher PRIVATE -static -no-pie)

# What runs on the analyst's side.
add_executable(c2sr-holder host/holder.c)
target_compile_options(c2sr-holder PRIVATE ${warnings})

add_executable(c2sr-injector host/injector.c host/image.c host/tracee.c runtime/filters.c)
target_include_directories(c2sr-injector PRIVATE include)
target_compile_options(c2sr-injector PRIVATE ${warnings})

# The module c2sr._native.NAME, which offers what `header` declares. The other arguments are its sources.
function(c2sr_binding name header)
  get_filename_component(folder ${header} DIRECTORY)
  add_custom_command(
    OUTPUT ${name}.c
    COMMAND Python::Interpreter ${PROJECT_SOURCE_DIR}/generate_binding.py ${name}
      ${CMAKE_CURRENT_SOURCE_DIR}/${header} ${name}.c
    DEPENDS ${PROJECT_SOURCE_DIR}/generate_binding.py ${header})
  Python_add_library(${name} MODULE WITH_SOABI ${name}.c ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/include ./${folder})
  set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS "${warnings}")
  install(TARGETS ${name} DESTINATION c2sr/_native)
endfunction()

c2sr_binding(_ring host/collector.h host/collector.c)
c2sr_binding(_packing host/packing.h host/packing.c)
c2sr_binding(_matching lineage/matching.h lineage/matching.c lineage/scanning.c)
c2sr_binding(_strace strace/strace.h strace/calls.c strace/lines.c strace/taught.c)
add_subdirectory(index)

install(TARGETS c2sr-runtime c2sr-launcher c2sr-holder c2sr-injector DESTINATION c2sr/_native)
install(DIRECTORY ../resources DESTINATION c2sr/_native PATTERN __pycache__ EXCLUDE)
install(DIRECTORY ../packaging/desktop ../packaging/completion DESTINATION c2sr/_native/packaging)
