// Stands for each header that only the host can use. Its types may be named, as in a host function that is only declared.
#ifndef AFFINITY_HOST_H
#define AFFINITY_HOST_H
typedef struct _IO_FILE FILE;
namespace at {} namespace c10 {} namespace thrust {} namespace torch {}
namespace std {
namespace chrono {} namespace chrono_literals {} namespace filesystem {} namespace literals {}
class exception; class istream; class mutex; class ostream; class string; class thread;
template <class...> class function;
template <class...> class map;
template <class...> class shared_ptr;
template <class...> class unique_ptr;
template <class...> class unordered_map;
template <class...> class vector;
}
#endif
