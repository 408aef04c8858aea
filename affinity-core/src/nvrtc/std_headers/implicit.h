// What nvcc gives every file unasked.

// Under NVRTC, libcu++ makes the widest integers `long long`. It is read first, and its names are put aside.
#if __has_include(<cuda/std/cstdint>)
#define int64_t affinity_int64_t
#define uint64_t affinity_uint64_t
#define intptr_t affinity_intptr_t
#define uintptr_t affinity_uintptr_t
#define intmax_t affinity_intmax_t
#define uintmax_t affinity_uintmax_t
#define int_least64_t affinity_int_least64_t
#define uint_least64_t affinity_uint_least64_t
#define int_fast16_t affinity_int_fast16_t
#define uint_fast16_t affinity_uint_fast16_t
#define int_fast32_t affinity_int_fast32_t
#define uint_fast32_t affinity_uint_fast32_t
#define int_fast64_t affinity_int_fast64_t
#define uint_fast64_t affinity_uint_fast64_t
#include <cuda/std/cstddef>
#include <cuda/std/cstdint>
#undef int64_t
#undef uint64_t
#undef intptr_t
#undef uintptr_t
#undef intmax_t
#undef uintmax_t
#undef int_least64_t
#undef uint_least64_t
#undef int_fast16_t
#undef uint_fast16_t
#undef int_fast32_t
#undef uint_fast32_t
#undef int_fast64_t
#undef uint_fast64_t
#define AFFINITY_HAS_LIBCUDACXX
#endif

// Only now, as libcu++ would take these for its compiler.
#define __NVCC__ 1
#define __extension__
#define __asm__ asm
#define __volatile__ volatile
#ifdef __AFFINITY_LINUX
#define __linux__ 1
#define __unix__ 1
#define __GNUC__ 12
#define __GNUG__ 12
#define __GNUC_MINOR__ 0
#define __GNUC_PATCHLEVEL__ 0
#define __ORDER_LITTLE_ENDIAN__ 1234
#define __ORDER_BIG_ENDIAN__ 4321
#define __ORDER_PDP_ENDIAN__ 3412
#define __BYTE_ORDER__ __ORDER_LITTLE_ENDIAN__
#define __LP64__ 1
#define _LP64 1
#define __WORDSIZE 64
#define __CHAR_BIT__ 8
#define __SIZEOF_SHORT__ 2
#define __SIZEOF_INT__ 4
#define __SIZEOF_LONG__ 8
#define __SIZEOF_LONG_LONG__ 8
#define __SIZEOF_INT128__ 16
#define __SIZEOF_POINTER__ 8
#define __SIZEOF_SIZE_T__ 8
#define __SIZEOF_FLOAT__ 4
#define __SIZEOF_DOUBLE__ 8
#endif

// A host function that kept code names is only declared, and NVRTC refuses even that with this mark.
#undef __host__
#define __host__

#include "affinity/stdint.h"
#include "affinity/limits.h"
#include "affinity/math.h"
#include "affinity/stddef.h"
#include "affinity/elements.h"
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

#if defined(__AFFINITY_NAMES_RUNTIME) && __has_include(<cuda_device_runtime_api.h>)
#include <cuda_device_runtime_api.h>
#endif
#if defined(__AFFINITY_NAMES_STD) && defined(AFFINITY_HAS_LIBCUDACXX)
#include <algorithm>
#include <limits>
#include <type_traits>
#include <utility>
#endif
