// Tells the size of the structs that a kernel's parameters point to, in the symbol of an instance of `affinity::elements`.
#ifndef AFFINITY_ELEMENTS_H
#define AFFINITY_ELEMENTS_H
struct __half2;
struct __nv_bfloat162;
namespace affinity {
template <unsigned long long BYTES> struct Size {};
template <class T> auto element(const volatile T*, int) -> Size<(__is_class(T) || __is_union(T)) * sizeof(T)>;
// A buffer of numbers may stand for one of vectors.
#define AFFINITY_VECTOR(T) Size<0> element(const volatile T*, int);
#define AFFINITY_VECTORS(T) AFFINITY_VECTOR(T##2) AFFINITY_VECTOR(T##3) AFFINITY_VECTOR(T##4)
AFFINITY_VECTOR(__half2) AFFINITY_VECTOR(__nv_bfloat162) AFFINITY_VECTORS(float) AFFINITY_VECTORS(double)
AFFINITY_VECTORS(char) AFFINITY_VECTORS(short) AFFINITY_VECTORS(int) AFFINITY_VECTORS(long) AFFINITY_VECTORS(longlong)
AFFINITY_VECTORS(uchar) AFFINITY_VECTORS(ushort) AFFINITY_VECTORS(uint) AFFINITY_VECTORS(ulong) AFFINITY_VECTORS(ulonglong)
Size<0> element(...);
template <class T> const T& value();
template <class T> struct Parameter { typedef Size<0> size; };
template <class T> struct Parameter<T*> { typedef decltype(element(value<T*>(), 0)) size; };
template <unsigned long long... BYTES> struct Sizes {};
template <unsigned long long... BYTES> Sizes<BYTES...> join(Size<BYTES>...);
template <class... P> auto of(void (*)(P...)) -> decltype(join(typename Parameter<P>::size()...));
template <class T> __global__ void elements() {}
}
#endif
