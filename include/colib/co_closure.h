// Closures for C++98. They need no library and have nothing to do with coroutines.
#pragma once

// The macros are variadic, which C++98 has only as an extension, and their classes shadow on purpose.
#if __INCLUDE_LEVEL__ > 0
#pragma GCC system_header
#endif

// NOLINTBEGIN

/// What `co_func` derives from.
struct stCoClosure_t {
  virtual void exec() = 0;
  virtual ~stCoClosure_t() {}
};

/// `co_ref(r, a, b);` declares a copyable `r`, of class `type_r`, whose members `r.a` and `r.b` refer to
/// those variables. It takes six at most.
#define co_ref(...) TWILL_CO_REF(TWILL_CO_FIRST(__VA_ARGS__, ~), __VA_ARGS__)

/// `co_func(F, x, y) { body } co_func_end;` declares a local class `F` whose `exec()` is the body. `F(x, y)`
/// copies its arguments into members of those names. It takes six variables at most.
#define co_func(...) TWILL_CO_FUNC(TWILL_CO_FIRST(__VA_ARGS__, ~), __VA_ARGS__)
#define co_func_end }

// clang-format off
#define TWILL_CO_REF(name, ...)                                                                  \
  TWILL_CO_EACH(TWILL_CO_TYPEDEF, __VA_ARGS__)                                                   \
  class TWILL_CO_JOIN(type_, name) {                                                             \
   public:                                                                                       \
    TWILL_CO_EACH(TWILL_CO_REFERENCE, __VA_ARGS__)                                               \
    TWILL_CO_JOIN(type_, name)(TWILL_CO_LIST(TWILL_CO_BOUND, __VA_ARGS__))                       \
        TWILL_CO_COLON(__VA_ARGS__) TWILL_CO_LIST(TWILL_CO_INITIALISER, __VA_ARGS__) {}          \
  } name = TWILL_CO_JOIN(type_, name)(TWILL_CO_LIST(TWILL_CO_VARIABLE, __VA_ARGS__));

#define TWILL_CO_FUNC(name, ...)                                                                 \
  TWILL_CO_EACH(TWILL_CO_TYPEDEF, __VA_ARGS__)                                                   \
  class name : public ::stCoClosure_t {                                                          \
   public:                                                                                       \
    TWILL_CO_EACH(TWILL_CO_COPY, __VA_ARGS__)                                                    \
    name(TWILL_CO_LIST(TWILL_CO_COPIED, __VA_ARGS__))                                            \
        TWILL_CO_COLON(__VA_ARGS__) TWILL_CO_LIST(TWILL_CO_INITIALISER, __VA_ARGS__) {}          \
    void exec()
// clang-format on

// A member hides the variable that it is named after, so the variable's type gets a name first.
#define TWILL_CO_TYPE(name, v) twill_co_type_##name##_of_##v
#if __cplusplus >= 201103L
#define TWILL_CO_TYPEDEF(name, v) typedef decltype(v) TWILL_CO_TYPE(name, v);
#else
#define TWILL_CO_TYPEDEF(name, v) typedef __typeof__(v) TWILL_CO_TYPE(name, v);
#endif

#define TWILL_CO_REFERENCE(name, v) TWILL_CO_TYPE(name, v) & v;
#define TWILL_CO_COPY(name, v) TWILL_CO_TYPE(name, v) v;
#define TWILL_CO_BOUND(name, v) TWILL_CO_TYPE(name, v) & twill_co_##v
#define TWILL_CO_COPIED(name, v) const TWILL_CO_TYPE(name, v) & twill_co_##v
#define TWILL_CO_INITIALISER(name, v) v(twill_co_##v)
#define TWILL_CO_VARIABLE(name, v) v

// Both apply `each(name, variable)` to the arguments after the name. The second puts commas between.
#define TWILL_CO_EACH(each, ...) TWILL_CO_APPLY(each, TWILL_CO_NOTHING, __VA_ARGS__)
#define TWILL_CO_LIST(each, ...) TWILL_CO_APPLY(each, TWILL_CO_COMMA, __VA_ARGS__)

#define TWILL_CO_APPLY(each, gap, ...) \
  TWILL_CO_JOIN(TWILL_CO_APPLY_, TWILL_CO_EIGHTH(__VA_ARGS__, 6, 5, 4, 3, 2, 1, 0, ~))(each, gap, __VA_ARGS__)
#define TWILL_CO_APPLY_0(each, gap, name)
#define TWILL_CO_APPLY_1(each, gap, name, v) each(name, v)
#define TWILL_CO_APPLY_2(each, gap, name, v, ...) \
  each(name, v) gap() TWILL_CO_APPLY_1(each, gap, name, __VA_ARGS__)
#define TWILL_CO_APPLY_3(each, gap, name, v, ...) \
  each(name, v) gap() TWILL_CO_APPLY_2(each, gap, name, __VA_ARGS__)
#define TWILL_CO_APPLY_4(each, gap, name, v, ...) \
  each(name, v) gap() TWILL_CO_APPLY_3(each, gap, name, __VA_ARGS__)
#define TWILL_CO_APPLY_5(each, gap, name, v, ...) \
  each(name, v) gap() TWILL_CO_APPLY_4(each, gap, name, __VA_ARGS__)
#define TWILL_CO_APPLY_6(each, gap, name, v, ...) \
  each(name, v) gap() TWILL_CO_APPLY_5(each, gap, name, __VA_ARGS__)

// A colon, unless there is no variable to initialise.
#define TWILL_CO_COLON(...) TWILL_CO_EIGHTH(__VA_ARGS__, :, :, :, :, :, :, , ~)

#define TWILL_CO_FIRST(first, ...) first
#define TWILL_CO_EIGHTH(a, b, c, d, e, f, g, eighth, ...) eighth
#define TWILL_CO_JOIN(a, b) TWILL_CO_PASTE(a, b)
#define TWILL_CO_PASTE(a, b) a##b
#define TWILL_CO_NOTHING()
#define TWILL_CO_COMMA() ,

// NOLINTEND
