#ifndef AFFINITY_STDINT_H
#define AFFINITY_STDINT_H
typedef signed char int8_t, int_least8_t, int_fast8_t;
typedef unsigned char uint8_t, uint_least8_t, uint_fast8_t;
typedef short int16_t, int_least16_t;
typedef unsigned short uint16_t, uint_least16_t;
typedef int int32_t, int_least32_t;
typedef unsigned int uint32_t, uint_least32_t;
#undef INT64_C
#undef UINT64_C
#if defined(__AFFINITY_LINUX) && !defined(AFFINITY_LONG_LONG)
typedef long int64_t;
typedef unsigned long uint64_t;
#define INT64_C(n) n##L
#define UINT64_C(n) n##UL
#define AFFINITY_PRI64 "l"
#else
typedef long long int64_t;
typedef unsigned long long uint64_t;
#define INT64_C(n) n##LL
#define UINT64_C(n) n##ULL
#define AFFINITY_PRI64 "ll"
#endif
typedef int64_t intptr_t, intmax_t, int_least64_t, int_fast64_t;
typedef uint64_t uintptr_t, uintmax_t, uint_least64_t, uint_fast64_t;
#ifdef __AFFINITY_LINUX
typedef long int_fast16_t, int_fast32_t, ssize_t;
typedef unsigned long uint_fast16_t, uint_fast32_t;
#else
typedef int int_fast16_t, int_fast32_t;
typedef unsigned int uint_fast16_t, uint_fast32_t;
#endif

#define AFFINITY_WIDE_INTEGERS \
    using ::int64_t; using ::uint64_t; using ::intptr_t; using ::uintptr_t; using ::intmax_t; using ::uintmax_t; \
    using ::int_least64_t; using ::uint_least64_t; using ::int_fast16_t; using ::uint_fast16_t; using ::int_fast32_t; \
    using ::uint_fast32_t; using ::int_fast64_t; using ::uint_fast64_t;
namespace std {
AFFINITY_WIDE_INTEGERS
using ::int8_t; using ::int16_t; using ::int32_t; using ::uint8_t; using ::uint16_t; using ::uint32_t;
using ::int_least8_t; using ::int_least16_t; using ::int_least32_t; using ::uint_least8_t; using ::uint_least16_t;
using ::uint_least32_t; using ::int_fast8_t; using ::uint_fast8_t;
}
#ifdef _LIBCUDACXX_BEGIN_NAMESPACE_STD
_LIBCUDACXX_BEGIN_NAMESPACE_STD AFFINITY_WIDE_INTEGERS _LIBCUDACXX_END_NAMESPACE_STD
#elif defined(AFFINITY_HAS_LIBCUDACXX)
namespace cuda { namespace std { AFFINITY_WIDE_INTEGERS } }
#endif

#undef INT64_MAX
#undef UINT64_MAX
#define INT64_MAX INT64_C(9223372036854775807)
#define UINT64_MAX UINT64_C(18446744073709551615)
#define PRId32 "d"
#define PRId64 AFFINITY_PRI64 "d"
#define PRIi32 "i"
#define PRIi64 AFFINITY_PRI64 "i"
#define PRIu32 "u"
#define PRIu64 AFFINITY_PRI64 "u"
#define PRIx32 "x"
#define PRIx64 AFFINITY_PRI64 "x"
#define PRIX32 "X"
#define PRIX64 AFFINITY_PRI64 "X"
#ifndef INT8_MAX
#define INT8_MAX 127
#define INT16_MAX 32767
#define INT32_MAX 2147483647
#define INT8_MIN (-INT8_MAX - 1)
#define INT16_MIN (-INT16_MAX - 1)
#define INT32_MIN (-INT32_MAX - 1)
#define INT64_MIN (-INT64_MAX - 1)
#define UINT8_MAX 255
#define UINT16_MAX 65535
#define UINT32_MAX 4294967295U
#define INTPTR_MAX INT64_MAX
#define UINTPTR_MAX UINT64_MAX
#define PTRDIFF_MAX INT64_MAX
#define SIZE_MAX UINT64_MAX
#define INT8_C(n) n
#define INT16_C(n) n
#define INT32_C(n) n
#define UINT8_C(n) n
#define UINT16_C(n) n
#define UINT32_C(n) n##U
#endif
#endif
