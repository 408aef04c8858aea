#ifndef AFFINITY_STDDEF_H
#define AFFINITY_STDDEF_H
// libcu++ has one that is no constant expression.
#undef offsetof
#define offsetof(type, member) ((size_t)__INTADDR__(&((type*)0)->member))
#define RAND_MAX 2147483647
#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
namespace std {
typedef decltype(nullptr) nullptr_t;
using ::size_t; using ::ptrdiff_t; using ::abs; using ::printf;
using ::malloc; using ::free; using ::memcpy; using ::memset;
}
#endif
