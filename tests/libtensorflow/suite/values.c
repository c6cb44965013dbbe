// Statuses, buffers, tensors and strings.

#include <stdalign.h>

#include "support.h"

static const char kLong[] = "more than the 22 bytes that fit inside";

static void count_call(void* data, size_t length, void* calls) {
  EXPECT(data && length > 0);
  ++*(int*)calls;
}

static void statuses_and_buffers(void) {
  TF_SetStatus(status, TF_ABORTED, "why");
  EXPECT(TF_GetCode(status) == TF_ABORTED && strcmp(TF_Message(status), "why") == 0);
  TF_SetStatus(status, TF_OK, "unheard");
  EXPECT_OK();

  char text[] = "abc";
  TF_Buffer* buffer = TF_NewBufferFromString(text, 3);
  text[0] = 'x';
  EXPECT(TF_GetBuffer(buffer).length == 3 && memcmp(buffer->data, "abc", 3) == 0);
  TF_DeleteBuffer(buffer);
}

static void deleting_null(void) {
  TF_DeleteStatus(NULL);
  TF_DeleteBuffer(NULL);
  TF_DeleteTensor(NULL);
  TF_DeleteGraph(NULL);
  TF_DeleteImportGraphDefOptions(NULL);
  TF_DeleteSessionOptions(NULL);
  TF_DeleteDeviceList(NULL);
  TFE_DeleteTensorHandle(NULL);
  TFE_DeleteOp(NULL);
  TFE_DeleteContext(NULL);
  TF_SetStatus(status, TF_UNKNOWN, "stale");
  TF_DeleteSession(NULL, status);
  EXPECT_OK();
}

static void sizes_of_types(void) {
  const size_t sizes[] = {4, 8, 4, 1, 2, 1, 0, 8, 8, 1, 1, 1, 4, 2, 2, 2, 2, 16, 2, 0, 0, 4, 8};
  for (int type = TF_FLOAT; type <= TF_UINT64; ++type)
    EXPECT(TF_DataTypeSize(type) == sizes[type - TF_FLOAT]);
}

static void borrowing(void) {
  alignas(64) float numbers[] = {0, 1, 2, 3, 4, 5, 6};
  int calls = 0;
  TF_Tensor* tensor = TF_NewTensor(TF_FLOAT, SHAPE(2, 3), numbers, 24, count_call, &calls);
  EXPECT(TF_TensorData(tensor) == numbers && TF_TensorElementCount(tensor) == 6 && calls == 0);
  TFE_TensorHandle* handle = TFE_NewTensorHandle(tensor, status);
  TF_DeleteTensor(tensor);
  EXPECT(calls == 0);
  TFE_DeleteTensorHandle(handle);
  EXPECT(calls == 1);

  tensor = TF_NewTensor(TF_FLOAT, SHAPE(6), numbers + 1, 24, count_call, &calls);
  EXPECT(TF_TensorData(tensor) != numbers + 1 && calls == 2);
  EXPECT_TENSOR(tensor, TF_FLOAT, SHAPE(6), numbers + 1);

  EXPECT(!TF_NewTensor(TF_FLOAT, SHAPE(7), numbers, 24, count_call, &calls) && calls == 3);

  alignas(64) TF_TString strings[2];
  tensor = TF_NewTensor(TF_STRING, SCALAR, strings + 1, sizeof *strings, count_call, &calls);
  EXPECT(TF_TensorData(tensor) == strings + 1 && calls == 3);
  TF_DeleteTensor(tensor);
  EXPECT(calls == 4);
}

static void allocating(void) {
  for (int64_t count = 0; count < 1 << 22; count = count * 9 + 1) {
    TF_Tensor* tensor = TF_AllocateTensor(TF_UINT8, &count, 1, count);
    EXPECT(TF_TensorData(tensor) && (uintptr_t)TF_TensorData(tensor) % 64 == 0 &&
           TF_TensorByteSize(tensor) == (size_t)count);
    TF_DeleteTensor(tensor);
  }
  EXPECT(!TF_AllocateTensor(TF_FLOAT, SHAPE(2), 7));
}

static void bitcasting(void) {
  TF_Tensor* from = tensor_of(TF_UINT16, SHAPE(2), (uint16_t[]){0x0201, 0x0403});
  TF_Tensor* to = TF_AllocateTensor(TF_UINT8, SHAPE(0), 0);
  TF_TensorBitcastFrom(from, TF_UINT8, to, SHAPE(3), status);
  EXPECT_CODE(TF_INVALID_ARGUMENT);
  TF_TensorBitcastFrom(from, TF_UINT8, to, SHAPE(2, 2), status);
  EXPECT_OK();
  TF_DeleteTensor(from);
  EXPECT_TENSOR(to, TF_UINT8, SHAPE(2, 2), "\1\2\3\4");
}

// With TensorFlow's headers, TF_TString_* are inline, so there this compares two implementations.
static void strings(void) {
  TF_TString string;
  TF_StringInit(&string);
  EXPECT(sizeof string == 24 && TF_TString_GetSize(&string) == 0);
  for (size_t size = 0; size < sizeof kLong; ++size) {
    TF_StringCopy(&string, kLong, size);
    const char* text = TF_TString_GetDataPointer(&string);
    EXPECT(TF_TString_GetSize(&string) == size && memcmp(text, kLong, size) == 0 && text[size] == '\0');
    EXPECT(TF_StringGetType(&string) == (size <= 22 ? TF_TSTR_SMALL : TF_TSTR_LARGE));
    EXPECT(TF_StringGetCapacity(&string) == (size <= 22 ? 22 : size | 15));
    TF_TString_Dealloc(&string);

    TF_TString_Copy(&string, kLong, size);
    EXPECT(TF_StringGetSize(&string) == size && memcmp(TF_StringGetDataPointer(&string), kLong, size) == 0);
    TF_StringDealloc(&string);
  }
  TF_StringCopy(&string, kLong, 30);
  TF_StringAssignView(&string, kLong, 4);
  EXPECT(TF_TString_GetType(&string) == TF_TSTR_VIEW && TF_TString_GetDataPointer(&string) == kLong);

  const uint32_t offset_form[] = {5 << 2 | TF_TSTR_OFFSET, 100, 1};
  memcpy(&string, offset_form, sizeof offset_form);
  EXPECT(TF_StringGetSize(&string) == 5 &&
         (uintptr_t)TF_StringGetDataPointer(&string) == (uintptr_t)&string + 100);
}

void test_values(void) {
  statuses_and_buffers();
  deleting_null();
  sizes_of_types();
  borrowing();
  allocating();
  bitcasting();
  strings();
}
