#ifndef TENSORFLOW_C_TF_TSTRING_H_
#define TENSORFLOW_C_TF_TSTRING_H_

// The elements of a string tensor.

#include "tensorflow/c/c_api_macros.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum TF_TString_Type {
  TF_TSTR_SMALL = 0,   // The text is inside.
  TF_TSTR_LARGE = 1,   // It owns the text.
  TF_TSTR_OFFSET = 2,  // The text lies at some distance from it.
  TF_TSTR_VIEW = 3,    // It borrows the text.
} TF_TString_Type;

typedef struct TF_TString {
  size_t words[3];
} TF_TString;

TF_CAPI_EXPORT void TF_StringInit(TF_TString* string);     // Comes before any other use.
TF_CAPI_EXPORT void TF_StringDealloc(TF_TString* string);  // Leaves it empty.
TF_CAPI_EXPORT void TF_StringCopy(TF_TString* string, const char* text, size_t size);
TF_CAPI_EXPORT void TF_StringAssignView(TF_TString* string, const char* text, size_t size);

TF_CAPI_EXPORT const char* TF_StringGetDataPointer(const TF_TString* string);
TF_CAPI_EXPORT size_t TF_StringGetSize(const TF_TString* string);
TF_CAPI_EXPORT size_t TF_StringGetCapacity(const TF_TString* string);
TF_CAPI_EXPORT TF_TString_Type TF_StringGetType(const TF_TString* string);

// The same, by the names that are inline in TensorFlow's headers. Go cannot call a macro.
static inline void TF_TString_Init(TF_TString* s) { TF_StringInit(s); }
static inline void TF_TString_Dealloc(TF_TString* s) { TF_StringDealloc(s); }
static inline void TF_TString_Copy(TF_TString* s, const char* text, size_t n) { TF_StringCopy(s, text, n); }
static inline void TF_TString_AssignView(TF_TString* s, const char* text, size_t n) {
  TF_StringAssignView(s, text, n);
}
static inline const char* TF_TString_GetDataPointer(const TF_TString* s) {
  return TF_StringGetDataPointer(s);
}
static inline size_t TF_TString_GetSize(const TF_TString* s) { return TF_StringGetSize(s); }
static inline size_t TF_TString_GetCapacity(const TF_TString* s) { return TF_StringGetCapacity(s); }
static inline TF_TString_Type TF_TString_GetType(const TF_TString* s) { return TF_StringGetType(s); }

#ifdef __cplusplus
}
#endif

#endif
