#pragma once

// Cap'n Proto 0.9 compares `const char*` with kj::StringPtr through a reversed operator, which Clang 16 and
// later no longer consider. Clang builds include this first. Only inline functions that we never call use it.
#include <capnp/common.h>

#if CAPNP_VERSION < 10000
namespace capnp {
inline bool operator==(const char* text, const kj::StringPtr& other) { return other.operator==(kj::StringPtr(text)); }
inline bool operator!=(const char* text, const kj::StringPtr& other) { return !other.operator==(kj::StringPtr(text)); }
}  // namespace capnp
#endif
